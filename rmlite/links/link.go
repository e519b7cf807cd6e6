// Package links is the RM's side of its connections to nodes. It hands their reports to the loop, takes orders to them
// (switchboard.go), and relays streams such as logs between a node and a client (relay.go).
package links

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/flow"
	"github.com/rung/rung/rmlite/loop"
)

// NodeStream is a node's link.
type NodeStream interface {
	Send(*api.Orders) error
	Recv() (*api.Report, error)
}

// Links lasts one term.
type Links struct {
	Options
	// Budget bounds what users' streams have in flight.
	Budget flow.Budget

	board switchboard
	calls pendingCalls
	// taskAccounts are the uids under which nodes on this host run their tasks.
	taskAccounts atomic.Pointer[[]uint32]
}

// Options is what Links uses.
type Options struct {
	Loop *loop.Loop
	// Boot is the boot id of the RM's own host.
	Boot string
	// Rack places a node.
	Rack func(ctx context.Context, name, address string) string
	// Reported takes the number of results in each report.
	Reported func(results int)
}

// New returns the links of a term, before its loop runs.
func New(options Options, loaded *cluster.Cluster) *Links {
	l := &Links{Options: options}
	l.NoteAccounts(loaded)
	return l
}

// Deliver takes orders to their links and ends the dropped ones, without waiting for any.
func (l *Links) Deliver(orders []cluster.LinkOrders, dropped []cluster.LinkID) {
	l.board.deliver(orders, dropped)
}

// TellRMs gives every node the RMs' addresses, if they have changed.
func (l *Links) TellRMs(addresses []string) { l.board.tellRMs(addresses) }

// NoteAccounts is part of every step that adds or removes a node on this host. On other hosts a uid may be another account's.
func (l *Links) NoteAccounts(c *cluster.Cluster) {
	accounts := c.AccountsOn(l.Boot)
	l.taskAccounts.Store(&accounts)
}

// IsTaskAccount reports whether a node on this host runs its tasks under a uid.
func (l *Links) IsTaskAccount(uid uint32) bool { return slices.Contains(*l.taskAccounts.Load(), uid) }

// Serve carries a node's reports to the cluster, and its orders back. The caller must end the stream when it returns.
func (l *Links) Serve(ctx context.Context, who auth.Caller, stream NodeStream) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	hello := first.GetHello()
	if err := checkHello(hello, who); err != nil {
		return err
	}
	line := l.board.open(ctx, stream)
	defer l.board.close(line)
	rack := l.Rack(line.ctx, hello.Node, hello.Address)
	if err := l.Loop.Do(func(c *cluster.Cluster, now time.Time) error {
		if line.ctx.Err() != nil {
			return errLinkDropped // The agent gave up waiting, so it may hold more by now than this hello lists.
		}
		if hello.BootId == l.Boot {
			defer l.NoteAccounts(c)
		}
		return c.Connect(line.id, hello, rack, now)
	}); err != nil {
		return err
	}
	defer l.Loop.Post(func(c *cluster.Cluster, now time.Time) { c.Disconnect(line.id, now) })

	// Only the end of the stream can interrupt a receive, so this goroutine may outlive the call by a moment.
	failed := make(chan error, 1)
	go func() { failed <- l.receiveReports(stream, line.id) }()
	select {
	case err := <-failed:
		return err
	case <-line.ctx.Done():
		return errLinkDropped
	}
}

var errLinkDropped = errs.Unavailable.New("the RM dropped this link: the node was silent, or has linked again")

func (l *Links) receiveReports(stream NodeStream, id cluster.LinkID) error {
	for {
		report, err := stream.Recv()
		if err != nil {
			return err
		}
		if err := checkReport(report); err != nil {
			return err
		}
		l.Reported(len(report.Ended))
		l.Loop.Post(func(c *cluster.Cluster, now time.Time) { c.Report(id, report, now) })
	}
}
