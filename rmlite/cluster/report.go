package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/blacklist"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
)

// LinkID names one control stream. The caller numbers them in the order that they open.
type LinkID uint64

// link is a node's present control stream. Orders are addressed to it and not to the node,
// so that an assignment made before a reconnect can never arrive after it.
type link struct {
	since  time.Time
	id     LinkID
	node   *node
	orders *api.Orders
	// uptime is the node's uptime in its last report. renewedFrom is the uptime from which its leases now count.
	uptime, renewedFrom int64
	// spoke is when the node last sent a report, and restrictions are those that it was last sent.
	spoke        time.Time
	restrictions []*api.Condition
}

// Connect opens a link for a node's hello, and agrees with the node on what it holds.
func (c *Cluster) Connect(id LinkID, hello *api.Hello, rack string, now time.Time) error {
	c.now = now
	held, offer, damaged, uptime := hello.Held, hello.Offer, hello.RecordsDamaged, hello.Uptime
	hello.Held, hello.Offer, hello.RecordsDamaged, hello.Uptime = nil, nil, false, 0
	n := c.nodes[hello.Node]
	if n == nil {
		n = c.addNode(&record.Node{Hello: hello})
		c.save(n)
	} else if n.link != nil && id < n.link.id {
		// Its list of attempts is out of date, and would void some that are running.
		return errs.Unavailable.Errorf("node %q has linked again since this hello", n.name)
	} else if err := c.checkClaim(n, hello); err != nil {
		return err
	}
	doubt := doubt(n.Hello, hello, damaged)
	c.fixLimits(n, hello)
	c.greet(n, hello)
	c.takeOffer(n, offer)
	c.dropLink(n)
	n.link, n.rack, n.heard = &link{id: id, node: n, uptime: uptime, since: now, spoke: now}, rack, now
	if n.LastHeard != nil {
		n.LastHeard = nil
		c.save(n)
	}
	c.links[id] = n.link
	c.orders(n.link).Welcome = &api.Welcome{Cluster: c.identity.Cluster, Epoch: c.epoch, Heartbeat: durationpb.New(c.heartbeat())}
	c.reconcile(n, held, doubt)
	c.reviewJobDirs(n)
	c.renewLeases(n)
	c.publish(n)
	return nil
}

// checkClaim refuses a second agent that takes a node's name. An agent on a copy of another's directory has the same
// instance. It is told apart by its process, while the first agent is still heard from.
func (c *Cluster) checkClaim(n *node, hello *api.Hello) error {
	speaking := n.link != nil && c.now.Sub(n.heard) < 2*c.heartbeat()
	switch other := hello.Instance != n.Hello.Instance; {
	case speaking && (other || hello.Process != n.Hello.Process):
		return errs.AlreadyExists.Errorf("an agent at %s is connected as node %q; give this one another --name", n.Hello.Address, n.name)
	case other && slices.ContainsFunc(n.heldTasks(), c.awaits):
		return errs.AlreadyExists.Errorf(
			"node %q may still be running %d attempts under an agent with another directory; give this one another --name, "+
				"or wait until the RM has given them up, which `rung forget %[1]s` hastens",
			n.name, len(n.tasks))
	}
	return nil
}

// doubt says why an attempt that a node does not report may have started. If it is empty, none did.
func doubt(before, hello *api.Hello, damaged bool) string {
	switch {
	case hello.Instance != before.Instance:
		return fmt.Sprintf("node %s came back with another directory", hello.Node)
	case hello.BootId != before.BootId:
		return fmt.Sprintf("node %s rebooted", hello.Node)
	case damaged:
		return fmt.Sprintf("node %s lost its record of the attempt", hello.Node)
	}
	return ""
}

func (c *Cluster) greet(n *node, hello *api.Hello) {
	if n.Lost {
		n.Lost = false
		c.save(n)
		back := &record.Alert{Subject: n.name, State: "ready", Text: fmt.Sprintf("node %s is back", n.name)}
		if n.verdict.State == blacklist.Barred {
			back.State, back.Text = "blacklisted", fmt.Sprintf("node %s is back, and is blacklisted; see `rung why %[1]s`", n.name)
		}
		c.alert(back)
	}
	if hello.Process != n.Hello.Process {
		c.blacklist.Restarted(n.name, c.now)
	}
	if !proto.Equal(n.Hello, hello) {
		c.dropAccount(n)
		c.accounts[hello.AccountUid]++
		n.Hello = hello
		c.save(n)
	}
}

// reconcile compares the attempts that a node says it holds with those that the RM gave it. It has the node kill those
// that the RM no longer wants, and settles those that the node lacks.
func (c *Cluster) reconcile(n *node, held []*api.Held, doubt string) {
	orders, reported := c.orders(n.link), make(map[*task]bool, len(held))
	for _, h := range held {
		t := c.heldBy(n, h.GetId())
		if t == nil {
			t = c.takeUp(n, h.GetId())
		}
		if t == nil {
			orders.Kill = append(orders.Kill, h.GetId())
			continue
		}
		reported[t], t.recalled = true, false
		c.started(t, h.StartedAt)
		if t.Stopping != "" {
			t.orderStop(orders)
		}
		if t.stage.givesUpRoom() {
			c.recall(t)
		}
		if t.stage.Retimed {
			t.orderTimeLimit(orders)
		}
	}
	for _, t := range n.heldTasks() {
		switch {
		case reported[t], t.Unlaunched:
		case doubt != "":
			c.settle(t, c.resultByRM(api.Cause_CAUSE_LOST, doubt))
		case t.attempt().StartedAt != nil:
			c.settle(t, c.resultByRM(api.Cause_CAUSE_LOST, fmt.Sprintf("node %s no longer has the attempt", n.name)))
		default:
			c.settle(t, c.resultByRM(api.Cause_CAUSE_NOT_STARTED, ""))
		}
	}
}

func (c *Cluster) heldBy(n *node, id *api.AttemptID) *task {
	if id.GetCluster() != c.identity.Cluster {
		return nil
	}
	return n.tasks[id.GetSerial()]
}

// Report takes what a node says on a link. One on a link that was replaced is ignored.
func (c *Cluster) Report(id LinkID, report *api.Report, now time.Time) {
	l := c.links[id]
	if l == nil {
		return
	}
	n := l.node
	c.now, n.heard, l.spoke, l.uptime = now, now, now, report.Uptime
	if report.Offer != nil {
		c.takeOffer(n, report.Offer)
		c.reviewJobDirs(n)
		c.publish(n)
	}
	for _, h := range report.Started {
		if t := c.heldBy(n, h.GetId()); t != nil {
			c.started(t, h.StartedAt)
		}
	}
	for _, id := range report.Stuck {
		if t := c.heldBy(n, id); t != nil {
			t.attempt().Stuck = true
			c.settle(t, c.resultByRM(api.Cause_CAUSE_NODE_FAULT,
				fmt.Sprintf("it is stuck: it survived SIGKILL for a minute, as on a dead mount, and keeps its room on node %s until it ends", n.name)))
		}
	}
	if len(report.Started) == 0 || len(report.Ended) > 0 {
		c.takeResults(n, report.Ended)
	}
}

// takeResults acknowledges every result, also one that came too late to count. With none, it answers a heartbeat.
func (c *Cluster) takeResults(n *node, results []*api.Ended) {
	orders := c.orders(n.link)
	for _, ended := range results {
		orders.Acknowledged = append(orders.Acknowledged, ended.GetId())
		if t := c.heldBy(n, ended.GetId()); t != nil {
			c.started(t, ended.StartedAt)
			if ended.Result.Cause == api.Cause_CAUSE_NOT_STARTED && t.attempt().StartedAt != nil {
				ended.Result.Cause = api.Cause_CAUSE_LOST
			}
			c.settle(t, ended.Result)
		}
	}
}

// Disconnect notes that a link has ended. Its node keeps its attempts until it is lost.
func (c *Cluster) Disconnect(id LinkID, now time.Time) {
	c.now = now
	if l := c.links[id]; l != nil {
		c.dropLink(l.node)
	}
}

func (c *Cluster) dropLink(n *node) {
	if n.link == nil {
		return
	}
	c.out.Dropped = append(c.out.Dropped, n.link.id)
	delete(c.links, n.link.id)
	n.link, n.LastHeard = nil, n.lastHeard()
	c.save(n)
	c.publish(n)
}

// Call asks a node to open a stream for a client, and returns the link on which it was asked.
// The call follows the assignments made before it.
func (c *Cluster) Call(name string, call *api.Call) (LinkID, error) {
	n := c.nodes[name]
	logs := cmp.Or(call.GetLog(), call.GetAttach())
	held := c.holding(logs.GetAttempt())
	switch {
	case held != nil && held.Unlaunched && logs.GetFollow():
		return 0, errs.Unavailable.New("the task holds room, and its master has yet to give it a command")
	case logs.GetFollow() && (c.stranded(logs.GetAttempt()) != nil || (held != nil && held.node.Lost)):
		// Its follower keeps asking, until it has gone on or been replaced.
		return 0, errs.Unavailable.Errorf("node %s fell silent, and the attempt may yet go on", name)
	case n == nil || n.Lost:
		return 0, errs.Precondition.Errorf("node %s, which has this attempt's streams, is lost; try again when it returns", name)
	case n.link == nil:
		return 0, errs.Unavailable.Errorf("node %s is not connected just now", name)
	}
	orders := c.orders(n.link)
	orders.Calls = append(orders.Calls, call)
	return n.link.id, nil
}
