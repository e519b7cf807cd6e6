package rmlite

import (
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/cluster"
)

// nodesService serves agents.
type nodesService struct{ api.UnimplementedNodesServer }

// Link carries a node's reports to the cluster, and its orders back.
func (nodesService) Link(stream api.Nodes_LinkServer) error {
	l, who := callOf(stream.Context())
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	hello := first.GetHello()
	if err := checkHello(hello, who); err != nil {
		return err
	}
	line := l.links.open(stream)
	defer l.links.close(line)
	rack := l.racks.Rack(line.ctx, hello.Node, hello.Address)
	if err := l.do(func(c *cluster.Cluster, now time.Time) error {
		if line.ctx.Err() != nil {
			return errLinkDropped // The agent gave up waiting, so it may hold more by now than this hello lists.
		}
		if hello.BootId == l.boot {
			defer l.noteTaskAccounts(c)
		}
		return c.Connect(line.id, hello, rack, now)
	}); err != nil {
		return err
	}
	defer l.post(func(c *cluster.Cluster, now time.Time) { c.Disconnect(line.id, now) })

	// It ends when this handler returns, which is all that can interrupt a receive or a send.
	failed := make(chan error, 1)
	go func() { failed <- l.receiveReports(stream, line.id) }()
	select {
	case err := <-failed:
		return err
	case <-line.ctx.Done():
		return errLinkDropped
	}
}

var errLinkDropped = status.Error(codes.Unavailable, "the RM dropped this link: the node was silent, or has linked again")

func (l *leader) receiveReports(stream api.Nodes_LinkServer, id cluster.LinkID) error {
	for {
		report, err := stream.Recv()
		if err != nil {
			return err
		}
		if err := checkReport(report); err != nil {
			return err
		}
		l.metrics.results.Add(float64(len(report.Ended)))
		l.post(func(c *cluster.Cluster, now time.Time) { c.Report(id, report, now) })
	}
}

func badNodeName(name string) error {
	return status.Errorf(codes.InvalidArgument, "%.300q cannot be a node's name; use letters, digits, dots, - and _", name)
}

// maxNodeText bounds what a node can make the RM store for itself or for one attempt.
const maxNodeText = 64 * resource.KiB

func checkHello(hello *api.Hello, who caller) error {
	switch {
	case hello == nil || hello.Offer == nil || hello.Instance == "" || hello.BootId == "":
		return status.Error(codes.InvalidArgument, "a link must begin with a whole hello")
	case !api.IsNodeName(hello.Node):
		return badNodeName(hello.Node)
	case !who.mayActAsNode(hello.Node):
		return status.Errorf(codes.PermissionDenied, "this certificate is node %q's, not %q's; use that --name, or join again", who.name, hello.Node)
	case len(hello.Instance)+len(hello.BootId)+len(hello.Process)+len(hello.Version)+len(hello.Address) > int(maxNodeText):
		return status.Error(codes.InvalidArgument, "the hello is too large")
	}
	return checkOffer(hello.Offer)
}

func checkOffer(offer *api.Offer) error {
	most := resource.Room{CPU: jobspec.MaxCPU, Memory: jobspec.MaxMemory}
	for _, room := range []resource.Room{offer.GetRoom().Value(), offer.GetReserve().Value()} {
		if !(resource.Room{}).Fits(room) || !room.Fits(most) {
			return status.Errorf(codes.InvalidArgument, "a node cannot offer %s", room)
		}
	}
	if proto.Size(offer) > int(4*maxNodeText) {
		return status.Error(codes.InvalidArgument, "the node's labels, mounts and checks are too large")
	}
	return nil
}

func checkReport(report *api.Report) error {
	for _, ended := range report.Ended {
		if ended.GetResult().GetCause() == api.Cause_CAUSE_UNSPECIFIED || proto.Size(ended) > int(maxNodeText/4) {
			return status.Errorf(codes.InvalidArgument, "the result of attempt %s has no cause, or is too large", ended.GetId().Key())
		}
	}
	return checkOffer(report.Offer)
}
