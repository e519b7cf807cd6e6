package rmlite

import (
	"context"
	"math"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
)

// clusterService shows and manages the cluster.
type clusterService struct {
	api.UnimplementedClusterServer
	rm *RM
}

const (
	nodesPage      = 2500
	maxHostsAtOnce = 20_000
	maxDrainReason = 1000
)

// ListNodes returns a page of nodes.
func (clusterService) ListNodes(ctx context.Context, request *api.ListNodesRequest) (*api.ListNodesReply, error) {
	l, _ := callOf(ctx)
	reply := &api.ListNodesReply{}
	err := l.do(func(c *cluster.Cluster, _ time.Time) error {
		reply.Nodes = c.Nodes(request.After, nodesPage)
		return nil
	})
	size := 0
	for i, node := range reply.Nodes {
		if size += proto.Size(node); size > maxPageBytes || i == nodesPage-1 {
			reply.Nodes, reply.Next = reply.Nodes[:i+1], node.Name
			break
		}
	}
	return reply, err
}

// GetNode returns a node with the grounds for its state.
func (clusterService) GetNode(ctx context.Context, ref *api.NodeRef) (detail *api.NodeDetail, err error) {
	l, _ := callOf(ctx)
	err = l.do(func(c *cluster.Cluster, now time.Time) (err error) {
		detail, err = c.Node(ref.Node, now)
		return err
	})
	return detail, err
}

// ListQueues returns the queues and their users' shares.
func (clusterService) ListQueues(ctx context.Context, _ *emptypb.Empty) (*api.ListQueuesReply, error) {
	l, _ := callOf(ctx)
	reply := &api.ListQueuesReply{}
	return reply, l.do(func(c *cluster.Cluster, _ time.Time) error {
		reply.Queues = c.Queues()
		return nil
	})
}

// ResolveRacks gives each host's rack.
func (s clusterService) ResolveRacks(ctx context.Context, request *api.Hosts) (*api.Racks, error) {
	if len(request.Hosts) > maxHostsAtOnce {
		return nil, status.Errorf(codes.InvalidArgument, "ask about at most %d hosts at once", maxHostsAtOnce)
	}
	return &api.Racks{Racks: s.rm.racks.Resolve(ctx, request.Hosts)}, nil
}

// Drain stops new work on a node.
func (clusterService) Drain(ctx context.Context, request *api.DrainRequest) (*emptypb.Empty, error) {
	if len(request.Reason) > maxDrainReason || request.Deadline.AsDuration() < 0 {
		return nil, status.Errorf(codes.InvalidArgument, "a drain's reason is at most %d bytes, and its deadline is not negative", maxDrainReason)
	}
	_, who := callOf(ctx)
	return administer(ctx, func(c *cluster.Cluster, now time.Time) error {
		drain := &api.Drain{By: who.name, Reason: request.Reason}
		if request.Deadline != nil {
			drain.Deadline = timestamppb.New(now.Add(request.Deadline.AsDuration()))
		}
		return c.Drain(request.Node, drain, now)
	})
}

// Resume ends a drain.
func (clusterService) Resume(ctx context.Context, ref *api.NodeRef) (*emptypb.Empty, error) {
	return administer(ctx, func(c *cluster.Cluster, now time.Time) error { return c.Drain(ref.Node, nil, now) })
}

// Pardon clears the evidence against a node.
func (clusterService) Pardon(ctx context.Context, ref *api.NodeRef) (*emptypb.Empty, error) {
	return administer(ctx, func(c *cluster.Cluster, now time.Time) error { return c.Pardon(ref.Node, now) })
}

// Forget removes a retired node, and revokes its certificate.
func (clusterService) Forget(ctx context.Context, ref *api.NodeRef) (*emptypb.Empty, error) {
	l, who := callOf(ctx)
	return administer(ctx, func(c *cluster.Cluster, _ time.Time) error {
		err := c.Forget(ref.Node)
		if err == nil {
			l.revokeForgotten(c, ref.Node, who.name)
			l.noteTaskAccounts(c)
		}
		return err
	})
}

func administer(ctx context.Context, step step) (*emptypb.Empty, error) {
	l, _ := callOf(ctx)
	return &emptypb.Empty{}, l.do(step)
}

// refreshRacks resolves every known node again.
func (l *leader) refreshRacks() {
	var nodes []*api.Node
	if l.do(func(c *cluster.Cluster, _ time.Time) error {
		nodes = c.Nodes("", math.MaxInt)
		return nil
	}) != nil {
		return
	}
	// Asking at once lets the resolver call a script with many hosts.
	var resolving sync.WaitGroup
	for _, node := range nodes {
		resolving.Go(func() {
			if rack := l.racks.Rack(l.ctx, node.Name, node.Address); rack != node.Rack {
				l.post(func(c *cluster.Cluster, _ time.Time) { c.SetRack(node.Name, rack) })
			}
		})
	}
	resolving.Wait()
}
