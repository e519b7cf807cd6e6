package failover

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/rmconn"
	"github.com/rung/rung/internal/testenv"
)

func submit(b *testing.B, rm *client.Client, jobs uint32, spec *api.JobSpec) {
	b.Helper()
	check(b, client.NewSubmission(spec).Check())
	var group errgroup.Group
	group.SetLimit(256)
	for i := range jobs {
		group.Go(func() error {
			_, err := rm.JobsClient.Submit(b.Context(), &api.SubmitRequest{RequestId: fmt.Sprint(i), Spec: spec})
			return err
		})
	}
	check(b, group.Wait())
}

// fleet is nodes that speak the real protocol and run nothing. One task on each ends during every failover.
type fleet struct {
	b       *testing.B
	nodes   []*node
	running atomic.Int64
}

type node struct {
	*fleet
	hello *api.Hello
	slots int
	held  []*api.Held
	// given is the latest epoch in which it was assigned a task.
	given atomic.Uint64
}

func startFleet(b *testing.B, addresses string, nodes, slots int) *fleet {
	b.Helper()
	f := &fleet{b: b}
	var linked sync.WaitGroup
	b.Cleanup(linked.Wait)
	for i := range nodes {
		name := fmt.Sprint("node", i)
		n := &node{fleet: f, slots: slots, hello: &api.Hello{
			Node: name, Instance: name, BootId: name, Process: name, AccountUid: 65534,
			Offer: &api.Offer{Room: &api.Room{Millicores: int64(slots) * 1000, MemoryBytes: int64(slots) << 30}},
		}}
		f.nodes = append(f.nodes, n)
		conn, err := rmconn.Dial(addresses, nil, api.NodeKey, name)
		check(b, err)
		linked.Go(func() {
			defer conn.Close()
			var backoff rmconn.Backoff
			for backoff.Wait(b.Context()) == nil {
				if n.link(b.Context(), conn) {
					backoff = rmconn.Backoff{}
				}
			}
		})
	}
	return f
}

func (f *fleet) allStartedAfter(epoch uint64) time.Time {
	testenv.Eventually(f.b, "every node to be given a task", func() bool {
		return !slices.ContainsFunc(f.nodes, func(n *node) bool { return n.given.Load() <= epoch })
	})
	return time.Now()
}

// link serves one control stream, and reports whether it was welcomed.
func (n *node) link(ctx context.Context, conn *rmconn.Conn) (welcomed bool) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := api.NewNodesClient(conn).Link(ctx)
	if err != nil {
		return false
	}
	var sending sync.Mutex
	send := func(report *api.Report) {
		sending.Lock()
		defer sending.Unlock()
		_ = stream.Send(report) // Recv fails too.
	}
	n.hello.Held = n.held
	send(&api.Report{Hello: n.hello})
	for epoch := uint64(0); ; {
		orders, err := stream.Recv()
		if err != nil {
			if ctx.Err() == nil && (!rmconn.Unavailable(err) || strings.Contains(err.Error(), "dropped this link")) {
				n.b.Errorf("%s: %v", n.hello.Node, err)
			}
			return epoch > 0
		}
		if welcome := orders.Welcome; welcome != nil {
			epoch = welcome.Epoch
			go beat(ctx, welcome.Heartbeat.AsDuration(), send)
		}
		if report := n.obey(orders, epoch); len(report.Started)+len(report.Ended) > 0 {
			send(report)
		}
	}
}

func beat(ctx context.Context, every time.Duration, send func(*api.Report)) {
	for {
		select {
		case <-time.After(every):
			send(&api.Report{})
		case <-ctx.Done():
			return
		}
	}
}

func (n *node) obey(orders *api.Orders, epoch uint64) *api.Report {
	report, now := &api.Report{}, timestamppb.Now()
	if len(orders.Kill)+len(orders.Stop) > 0 {
		n.b.Errorf("%s was told to end tasks: %v", n.hello.Node, orders)
	}
	if orders.Welcome != nil && len(n.held) > 0 {
		report.Ended = []*api.Ended{{Id: n.held[0].Id, StartedAt: n.held[0].StartedAt, Result: &api.Result{Cause: api.Cause_CAUSE_EXITED, EndedAt: now}}}
		n.held = n.held[1:]
		n.running.Add(-1)
	}
	for _, id := range orders.Recall {
		if at := slices.IndexFunc(n.held, func(h *api.Held) bool { return h.Id.Serial == id.Serial && h.StartedAt == nil }); at >= 0 {
			n.held = slices.Delete(n.held, at, at+1)
			report.Ended = append(report.Ended, &api.Ended{Id: id, Result: &api.Result{Cause: api.Cause_CAUSE_NOT_STARTED}})
		}
	}
	for _, assignment := range orders.Assignments {
		for _, order := range assignment.Attempts {
			n.held = append(n.held, &api.Held{Id: order.Id})
			n.given.Store(epoch)
		}
	}
	for _, held := range n.held[:min(len(n.held), n.slots)] {
		if held.StartedAt == nil {
			held.StartedAt, report.Started = now, append(report.Started, held)
			n.running.Add(1)
		}
	}
	return report
}
