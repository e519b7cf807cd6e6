package rpc

import (
	"context"
	"io"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/backup"
	"github.com/rung/rung/rmlite/election"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/nodes"
)

// clusterService serves one call that shows or manages the cluster.
type clusterService struct {
	api.UnimplementedClusterServer
	election  election.Election
	awaitLead func(context.Context, *api.Term) (*api.Term, error)
	// nodes and backup are nil on a standby.
	nodes  *nodes.Nodes
	backup *backup.Source
	who    auth.Caller
}

func (s clusterService) GetOverview(_ context.Context, _ *emptypb.Empty) (*api.Overview, error) {
	return s.nodes.Overview(s.who)
}

func (s clusterService) ListNodes(_ context.Context, request *api.ListNodesRequest) (*api.ListNodesReply, error) {
	return s.nodes.List(request)
}

func (s clusterService) GetNode(_ context.Context, request *api.NodeRef) (*api.NodeDetail, error) {
	return s.nodes.Get(request.Node)
}

func (s clusterService) ListQueues(_ context.Context, _ *emptypb.Empty) (*api.ListQueuesReply, error) {
	return s.nodes.Queues()
}

func (s clusterService) ResolveRacks(ctx context.Context, request *api.Hosts) (*api.Racks, error) {
	return s.nodes.ResolveRacks(ctx, request)
}

func (s clusterService) Drain(_ context.Context, request *api.DrainRequest) (*api.DrainReply, error) {
	return s.nodes.Drain(s.who, request)
}

func (s clusterService) Resume(_ context.Context, request *api.NodeRef) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.nodes.Resume(&api.ResumeRequest{Nodes: []string{request.Node}})
}

func (s clusterService) ResumeNodes(_ context.Context, request *api.ResumeRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.nodes.Resume(request)
}

func (s clusterService) Pardon(_ context.Context, request *api.NodeRef) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.nodes.Pardon(request.Node)
}

func (s clusterService) Forget(_ context.Context, request *api.NodeRef) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, s.nodes.Forget(s.who, request.Node)
}

func (s clusterService) ListRMs(ctx context.Context, _ *emptypb.Empty) (*api.ListRMsReply, error) {
	members, err := s.election.Members(ctx)
	reply := &api.ListRMsReply{}
	for _, m := range members {
		reply.Rms = append(reply.Rms, &api.RM{Name: m.Name, Address: m.Address, Leader: m.Leader, Epoch: m.Epoch})
	}
	return reply, errs.Storage(err)
}

func (s clusterService) AwaitLead(ctx context.Context, request *api.Term) (*api.Term, error) {
	return s.awaitLead(ctx, request)
}

func (s clusterService) Failover(ctx context.Context, request *api.FailoverRequest) (*emptypb.Empty, error) {
	if err := s.election.Failover(ctx, request.To); err != nil {
		return nil, errs.Precondition.Errorf("%w", err)
	}
	return &emptypb.Empty{}, nil
}

func (s clusterService) Backup(_ *emptypb.Empty, stream api.Cluster_BackupServer) error {
	return sendChunks(stream, false, func(to io.Writer) error { return s.backup.Write(stream.Context(), to) })
}
