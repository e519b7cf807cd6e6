package cluster

import (
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/blacklist"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/sched"
	"github.com/rung/rung/rmlite/store"
)

// node is a node that the cluster knows, connected or not.
type node struct {
	*record.Node
	name string
	rack string
	link *link
	// heard is when it last spoke, moved on by any time in which the RM could not listen.
	heard   time.Time
	verdict blacklist.Verdict
	// tasks are those whose attempts it holds, by serial.
	tasks map[uint64]*task
	// leases counts those of them that hold one.
	leases int
	// unstored counts, for each stage, those whose outputs wait for the RM's storage.
	unstored  map[*stage]int
	forgotten bool
	// drainsChangeAt is the next start, deadline or end among its drains, or zero.
	drainsChangeAt time.Time
}

func (c *Cluster) addNode(saved *record.Node) *node {
	n := &node{Node: saved, name: saved.Hello.Node, heard: c.now, tasks: map[uint64]*task{}, unstored: map[*stage]int{}}
	c.nodes[n.name] = n
	c.accounts[n.Hello.AccountUid]++
	c.blacklist.AddNode(n.name)
	return n
}

func (c *Cluster) dropAccount(n *node) {
	c.accounts[n.Hello.AccountUid]--
	if c.accounts[n.Hello.AccountUid] == 0 {
		delete(c.accounts, n.Hello.AccountUid)
	}
}

// AccountsOn lists the uids under which the nodes on one host, known by its boot id, run their tasks.
func (c *Cluster) AccountsOn(boot string) (uids []uint32) {
	for _, n := range c.nodes {
		if n.Hello.BootId == boot {
			uids = append(uids, n.Hello.AccountUid)
		}
	}
	return uids
}

// heldTasks lists the tasks whose attempts a node holds, oldest first.
func (n *node) heldTasks() []*task {
	tasks := make([]*task, 0, len(n.tasks))
	for _, serial := range sortedKeys(n.tasks) {
		tasks = append(tasks, n.tasks[serial])
	}
	return tasks
}

func (c *Cluster) accepts(n *node) sched.Accepts {
	switch {
	case n.link == nil, n.verdict.State == blacklist.Barred, n.Offer.GetNoCleanups(), c.forcedEmpty(n):
		return sched.AcceptsNothing
	case c.drainOf(n) != nil, n.Offer.GetUnhealthy() != "", n.verdict.Paused:
		return sched.AcceptsCleanup
	default:
		return sched.AcceptsAll
	}
}

func (c *Cluster) isAway(n *node) bool {
	return n.Lost || c.drainOf(n) != nil || n.Offer.GetUnhealthy() != ""
}

// describe is the node as the scheduler sees it.
func (c *Cluster) describe(n *node) sched.Node {
	return sched.Node{
		Name: n.name, Rack: n.rack, Address: n.Hello.Address, Labels: n.Offer.GetLabels(),
		Mounts: n.Offer.GetMounts(), FailingMounts: n.Offer.GetFailingMounts(),
		Room: n.Offer.GetRoom().Value(), Reserve: n.Offer.GetReserve().Value(), Accepts: c.accepts(n), Limit: n.verdict.Limit,
		Lost: n.Lost, Away: c.isAway(n) || n.verdict.State == blacklist.Barred, Features: n.Hello.Features, ClosesAt: n.closesAt(c.now),
	}
}

// publish tells the scheduler what a node can take now, and takes back the backlog of one that takes no work.
func (c *Cluster) publish(n *node) {
	accepts := c.accepts(n)
	n.drainsChangeAt = c.nextDrainChange(n)
	c.blacklist.SetAway(n.name, c.isAway(n))
	if n.Lost {
		c.lost[n.name] = true
	} else {
		delete(c.lost, n.name)
	}
	c.sched.SetNode(c.describe(n))
	c.tellRestrictions(n)
	if accepts == sched.AcceptsAll || n.link == nil {
		return
	}
	for _, t := range n.heldTasks() {
		if accepts == sched.AcceptsNothing || t.stage != t.stage.job.cleanup {
			c.recall(t)
		}
	}
}

func (c *Cluster) takeOffer(n *node, offer *api.Offer) {
	checks := offer.Checks
	offer.Checks = nil
	if !proto.Equal(n.Offer, offer) || !slices.EqualFunc(n.Checks, checks, func(a, b *api.Check) bool { return proto.Equal(a, b) }) {
		n.Offer, n.Checks = offer, checks
		c.save(n)
	}
}

// applyVerdicts acts on what the blacklist has decided since it was last asked.
func (c *Cluster) applyVerdicts() {
	for _, name := range c.blacklist.Changed() {
		n := c.nodes[name]
		if n == nil {
			continue
		}
		was := n.verdict.State == blacklist.Barred
		n.verdict = c.blacklist.Verdict(name)
		if is := n.verdict.State == blacklist.Barred; is != was && !n.Lost {
			change := &record.Alert{Subject: name, State: "ready", Text: fmt.Sprintf("node %s is no longer blacklisted", name)}
			if is {
				change.State, change.Text = "blacklisted", fmt.Sprintf("node %s is blacklisted: %s; see `rung why %[1]s`", name, n.verdict.Reason)
			}
			c.alert(change)
		}
		n.Blacklist = c.blacklist.Save(name)
		c.save(n)
		c.publish(n)
	}
}

func (n *node) appendOps(ops []store.Op) []store.Op {
	if n.forgotten {
		return append(ops, record.Delete(record.HotNodes+n.name))
	}
	return append(ops, record.Put(record.HotNodes+n.name, n.Node))
}
