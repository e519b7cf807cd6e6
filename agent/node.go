package agent

import (
	"context"
	"time"

	"github.com/rung/rung/agent/roster"
	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/uptime"
	"github.com/rung/rung/internal/version"
)

// node is the agent's loop. It gives events to the roster, and passes what that decides to the attempts' goroutines.
// Only the loop touches it, and the loop never waits for a disk or the network.
type node struct {
	*Agent
	roster   *roster.Roster
	attempts map[roster.Key]*attempt
	// silent remembers finished attempts that wrote no log, so that a reader is not told that their logs were pruned.
	silent recent
	// reports is read by the goroutine that sends on the present link.
	reports      chan<- *api.Report
	probeSandbox func()
}

func newNode(a *Agent, workers int) *node {
	return &node{
		Agent: a, attempts: map[roster.Key]*attempt{},
		roster: roster.New(roster.Config{
			Room: a.room, Reserve: a.reserve, Workers: workers, BootID: a.bootID, Cores: a.cores, Lacks: a.missingFeatures(),
		}),
	}
}

// post has the loop call event. It drops the event if the agent has stopped.
func (a *Agent) post(event func(*node)) {
	select {
	case a.events <- event:
	case <-a.ctx.Done():
	}
}

// ask has the loop call event, and waits for that. After an error the caller must not read what event writes.
func (a *Agent) ask(ctx context.Context, event func(*node)) error {
	done := make(chan struct{})
	events := a.events
	for {
		select {
		case events <- func(n *node) { event(n); close(done) }:
			events = nil
		case <-done:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-a.ctx.Done():
			return errStopped
		}
	}
}

// loop handles all waiting events before it sends a report. So a busy node sends fewer and larger reports.
func (n *node) loop() {
	var gathered <-chan time.Time
	var waiting time.Duration
	for {
		if wait, gathering := n.roster.Gathering(); !gathering {
			gathered = nil
		} else if gathered == nil || wait < waiting {
			gathered, waiting = time.After(wait), wait
		}
		var reports chan<- *api.Report
		report := n.roster.Report()
		if report != nil {
			reports = n.reports
		}
		select {
		case event := <-n.events:
			n.take(event)
			for range len(n.events) {
				n.take(<-n.events)
			}
			n.roster.GiveTurns(time.Now(), uptime.Now())
			n.carryOut()
		case reports <- report:
			n.roster.Sent()
		case <-gathered:
			n.roster.StopGathering()
		case <-n.ctx.Done():
			return
		}
	}
}

func (n *node) take(event func(*node)) {
	event(n)
	n.carryOut()
}

func (n *node) hello() *api.Hello {
	hello := n.roster.Hello(uptime.Now())
	hello.Instance, hello.RecordsDamaged = n.identity.introduce()
	hello.Node, hello.Process, hello.Version = n.name, n.process, version.String()
	hello.Address, hello.AccountUid = n.address, n.host.Account().UID
	return hello
}

// obey takes orders from a link, whose sender takes from reports.
func (n *node) obey(orders *api.Orders, reports chan<- *api.Report) {
	n.reports = reports
	n.roster.Obey(orders, time.Now())
	n.carryOut() // A call may be about an attempt that came with it.
	for _, call := range orders.GetCalls() {
		n.takeCall(call)
	}
	for _, id := range orders.GetRemoveJobDirs() {
		n.workers.Go(func() { n.removeJobDir(id) })
	}
}

// configure gives the roster the settings that are in force.
func (n *node) configure() {
	settings := n.settings.Load()
	site := roster.Site{Labels: settings.Labels, Counts: settings.Resources, AsUser: settings.allowed.asUserPaths(), NeedsAccounts: settings.allowed.needAccounts()}
	for _, mount := range settings.allowed.checks() {
		site.Mounts = append(site.Mounts, mount.Path)
	}
	n.roster.Configure(site)
}

// carryOut does what the roster has decided.
func (n *node) carryOut() {
	for _, effect := range n.roster.Effects() {
		key := roster.KeyOf(effect.ID)
		switch t := n.attempts[key]; do := effect.Do.(type) {
		case roster.Begin:
			n.begin(do.Assignment, do.Order)
		case roster.Launch:
			t.turn <- do
			n.metrics.launched(t.note.Lane, do.Waited)
		case roster.Halt:
			t.halt(do)
		case roster.Renew:
			t.leaseFrom.Store(int64(do.From))
			signal(t.renewals)
		case roster.Retime:
			t.timeLimit.Store(int64(do.Limit))
			signal(t.retimes)
		case roster.End:
			n.ended(t, do.Ended)
		case roster.Forget:
			delete(n.attempts, key)
			if !wroteLogs(do.GetResult()) {
				n.silent.add(key)
			}
			close(t.acknowledged)
		}
	}
}

func (n *node) begin(assignment *api.Assignment, order *api.Order) {
	t := n.addAttempt(order.GetId(), noteOf(assignment, n.settings.Load().LogCap))
	t.assignment, t.order = assignment, order
	t.leaseFrom.Store(assignment.GetLease().GetFrom())
	if !t.needsPreparing() {
		n.roster.Prepared(t.id)
	}
	n.workers.Go(func() { n.runAttempt(t) })
}

func (n *node) ended(t *attempt, end *api.Ended) {
	t.abandon()
	n.metrics.ended(end)
	if end.GetResult().GetCause() == api.Cause_CAUSE_NODE_FAULT && n.probeSandbox != nil {
		n.probeSandbox()
	}
}
