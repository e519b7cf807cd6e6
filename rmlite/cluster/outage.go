package cluster

import (
	"fmt"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
)

// What the RM does about silent nodes:
//
//   - A node is lost after NodeExpiry of silence. If most nodes fall silent together, the fault is more likely the RM's
//     own, and none is lost before the lease has passed.
//   - A lost node's attempt is given up at once, or after the lease if it has a writable mount or cannot run again.
//   - While the RM hears no node at all it gives up nothing, since nothing could run anywhere else.
//   - A node that returns takes up each attempt whose task has not been given to another node.

// hearing is when the RM last had reason to doubt its own network. A doubt lasts one NodeExpiry longer, because
// nodes do not all come back in the same instant.
type hearing struct {
	mostSilent, allSilent time.Time
	// alerted is set once admins have been told of the present doubt.
	alerted bool
}

// mostNodes is the subject of alerts about such a doubt. No node can have this name.
const mostNodes = "most nodes"

func (c *Cluster) recently(at time.Time) bool { return c.now.Sub(at) <= c.config.NodeExpiry }

func (c *Cluster) suspectsItself() bool { return c.recently(c.hearing.mostSilent) }

// seemsCutOff reports whether the present tick found that the RM cannot hear the others.
func (c *Cluster) seemsCutOff() bool {
	return c.hearing.mostSilent.Equal(c.now) || (len(c.nodes) > 1 && c.hearing.allSilent.Equal(c.now))
}

func (c *Cluster) silence(n *node) time.Duration { return c.now.Sub(n.heard) }

func (c *Cluster) expired(n *node) bool { return c.silence(n) > c.config.NodeExpiry }

// checkNodes is the tick's round of the nodes. deaf is how long the RM could not listen.
func (c *Cluster) checkNodes(deaf time.Duration) {
	due := map[string]*node{}
	var live, quiet int
	for name, n := range c.nodes {
		n.heard = n.heard.Add(deaf)
		if n.heard.After(c.now) {
			n.heard = c.now
		}
		if !n.Lost {
			live++
			// Half the expiry, so that nodes whose last heartbeats were a little apart count together.
			if c.silence(n) > c.config.NodeExpiry/2 {
				quiet++
			}
		}
		busy := len(n.tasks) > 0
		if (c.expired(n) && (busy || !n.Lost)) || (busy && c.pastDeadline(n)) || c.drainsAreDue(n) || n.needsRenewal() {
			due[name] = n
		}
	}
	if quiet > 1 && 2*quiet > live {
		c.hearing.mostSilent = c.now
	}
	if quiet == live && len(c.nodes) > 0 {
		c.hearing.allSilent = c.now
	}
	if c.hearing.alerted && !c.suspectsItself() && !c.recently(c.hearing.allSilent) {
		c.hearing.alerted = false
		c.alert(&record.Alert{Subject: mostNodes, State: "ready", Text: "the RM hears nodes again, and no longer suspects its own network"})
	}
	for _, name := range sortedKeys(due) {
		n := due[name]
		if c.expired(n) {
			c.miss(n)
		}
		if c.drainsAreDue(n) {
			c.drainsChanged(n)
		} else if c.pastDeadline(n) {
			c.evict(n)
		}
		c.renewLeases(n)
	}
}

// miss deals with a node that has been silent for longer than the expiry.
func (c *Cluster) miss(n *node) {
	c.dropLink(n)
	if !n.Lost && c.suspectsItself() && c.silence(n) <= c.leaseLength() {
		c.alertOfDoubt()
		return
	}
	reason := fmt.Sprintf("node %s was silent for %s", n.name, c.silence(n).Truncate(time.Second))
	if !n.Lost {
		n.Lost = true
		c.save(n)
		c.publish(n)
		c.alert(&record.Alert{Subject: n.name, State: "lost", Text: reason + " and is lost; check the host and its agent"})
	}
	for _, t := range n.heldTasks() {
		if !c.awaits(t) && !c.keepsWhileAlone(t) {
			c.giveUp(t, reason)
		}
	}
}

func (c *Cluster) alertOfDoubt() {
	if !c.hearing.alerted {
		c.hearing.alerted = true
		c.alert(&record.Alert{Subject: mostNodes, State: "silent", Text: c.doubtText()})
	}
}

func (c *Cluster) doubtText() string {
	return fmt.Sprintf("most nodes fell silent together, so the RM declares none lost for up to %s; check the RM's network", c.leaseLength())
}

// patience is how long a node must be silent before its attempt of a task is given up.
func (c *Cluster) patience(t *task) time.Duration {
	switch spec := t.stage.spec; {
	case t.Lease != nil:
		return outlast(t.Lease.AsDuration())
	case spec.NoRerun, spec.NeedsLease(): // An attempt that the first release assigned has no lease, and gets the time all the same.
		return c.leaseLength()
	case c.gangNeedsNode(t):
		return c.leaseLength()
	default:
		return c.config.NodeExpiry
	}
}

// gangNeedsNode reports whether a task is of a gang that the other nodes could not hold. To stop it would gain nothing.
func (c *Cluster) gangNeedsNode(t *task) bool {
	return t.stage.kind.isGang() && t.Stopping == "" && !c.sched.CouldHoldGang(t.stage.demand)
}

// awaits reports whether it is too early to give up a task's attempt.
func (c *Cluster) awaits(t *task) bool { return !t.node.Lost || c.silence(t.node) <= c.patience(t) }

// keepsWhileAlone reports whether an attempt stays its node's because the RM hears no node, or the first has only just
// returned. One that was told to stop stays only in the second case, or its job could never be cancelled. The silence of
// a cluster's only node says nothing about the RM, so there a task that may not run again does fail.
func (c *Cluster) keepsWhileAlone(t *task) bool {
	nodesReturn := c.hearing.allSilent.Before(c.now)
	return c.recently(c.hearing.allSilent) && (t.Stopping == "" || nodesReturn) && (len(c.nodes) > 1 || !t.stage.spec.NoRerun)
}

// giveUp ends the attempt of a lost node. A gang starts again as a whole, and the master of an on-demand task is told
// of its end, so neither can be taken up later.
func (c *Cluster) giveUp(t *task, reason string) {
	if t.Stopping == "" && !t.stage.kind.isGang() && t.stage.kind != onDemand {
		t.Stranded = t.attempt().Id.Serial
	}
	c.settle(t, c.resultByRM(api.Cause_CAUSE_LOST, reason))
}

// stranded returns the task of an attempt that was given up and may yet be taken up, or nil.
func (c *Cluster) stranded(id *api.AttemptID) *task {
	if t := c.taskOf(id); t != nil && t.Stranded != 0 && t.Stranded == id.GetSerial() {
		return t
	}
	return nil
}

// takeUp undoes giveUp for an attempt that a returning node still has. It returns nil if it is too late for that.
func (c *Cluster) takeUp(n *node, id *api.AttemptID) *task {
	t := c.stranded(id)
	if t == nil || t.last().Node != n.name {
		return nil
	}
	s, attempt := t.stage, t.last()
	if s.spec.MaxRunning > 0 && s.held >= int(s.spec.MaxRunning) {
		return nil // Another task has its place.
	}
	started := attempt.StartedAt != nil
	t.Stranded, t.queued, attempt.Result = 0, false, nil
	t.Tries.Streak--
	if started {
		t.Tries.Losses--
		c.setState(t, running)
	}
	c.sched.Unqueue(s.demand, int(t.Summary.Index))
	c.readmit(t)
	c.saveTask(t)
	return t
}

// explainSilence says what becomes of a task whose node is not connected.
func (c *Cluster) explainSilence(t *task) string {
	n, left := t.node, max(0, c.patience(t)-c.silence(t.node)).Round(time.Second)
	forget := fmt.Sprintf("if the host is off for good, `rung forget %s` ends the wait", n.name)
	switch {
	case !n.Lost && c.suspectsItself():
		return c.doubtText()
	case n.Lost && !c.awaits(t) && c.keepsWhileAlone(t):
		return "the RM hears no node, so they stay where they are until it does; " + forget
	case t.stage.spec.NoRerun:
		return fmt.Sprintf("they say `rerun: false`, so they fail only if %s stays silent for another %s; %s", n.name, left, forget)
	case t.stage.spec.NeedsLease():
		return fmt.Sprintf("they may still be writing to a mount, so the RM waits another %s for %s, until their lease has ended and paused them; %s",
			left, n.name, forget)
	case c.gangNeedsNode(t):
		return fmt.Sprintf("the other nodes could not hold their gang, so it waits another %s for %s before it is stopped; %s", left, n.name, forget)
	default:
		return fmt.Sprintf("they are lost if %s stays silent for another %s", n.name, left)
	}
}
