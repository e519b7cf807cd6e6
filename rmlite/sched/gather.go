package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/rung/rung/internal/lane"
)

// gatherInstead is asked before a task of class next is put on a node. If that would overtake a class that has
// waited and finds no room, it holds room for that class and returns true. So room is only ever held back at the
// moment when it would otherwise be lost.
func (s *Scheduler) gatherInstead(next *class, n *node) bool {
	if n.heldFor(next) != nil {
		return false
	}
	gathers := func(c *class) bool { return s.mayGather(c, next, n) }
	first := s.firstWanting(next, gathers)
	for _, l := range next.head().user.lines { // Only an overdue class gathers from behind.
		if c := l.class; c != next && (first == next || c.before(first)) && gathers(c) {
			first = c
		}
	}
	switch {
	case first == next:
		return false
	case first.gang > 0:
		s.gatherForGang(first)
	default:
		s.addHold(&hold{class: first, node: n, tasks: 1, since: first.head().servedAt})
	}
	return true
}

func (s *Scheduler) mayGather(c, next *class, n *node) bool {
	if c.isPromised() || c.lane != lane.Cleanup && c.front == 0 && s.now.Sub(c.head().waitingSince) < s.config.GatherAfter {
		return false
	}
	if c.gang > 0 {
		if len(c.holds) > 0 || s.now.Before(c.replanAt) {
			return false
		}
	} else if n.hold != nil && !n.hold.yieldsTo(c) || !s.mayHoldMore(c) {
		return false
	}
	if !s.outranks(c, next) || s.ready(c) || !s.mayGrow(c, c.heldFor+c.unit()) || !s.holdable(c, n) {
		return false
	}
	return c.gang > 0 || s.gatherable(c, n, c.head().servedAt, 1) > 0
}

// mayHoldMore keeps gathering, which idles room, to a tenth of a large cluster's nodes. Each class may always have
// one, so that none starves.
func (s *Scheduler) mayHoldMore(c *class) bool {
	if c.lane == lane.Cleanup {
		return c.heldFor < c.mayHold() && s.mayGatherOverflow(c)
	}
	return c.heldFor < c.mayHold() && (len(c.holds) == 0 || s.holds < max(16, len(s.nodes)/10))
}

// yieldsTo reports whether the class may take over the node on which the hold gathers: it is a cleanup or nearer the
// front, or it is a gang, which needs many nodes at once, and has waited longer.
func (h *hold) yieldsTo(c *class) bool {
	return h.class.lane != lane.Cleanup &&
		(c.lane == lane.Cleanup || c.front > h.class.front || c.front == h.class.front && c.gang > 0 && c.head().servedAt.Before(h.since))
}

// outranks reports whether c would still go before next if it had the room that is already held for it.
func (s *Scheduler) outranks(c, next *class) bool {
	switch {
	case c.lane == lane.Cleanup || next.lane == lane.Cleanup || c.front != next.front:
		return c.before(next)
	case c.queue != next.queue:
		own, others := rivals(c.queue, next.queue)
		return s.rankWith(own, own.held).before(others.rank)
	case c.sameUser(next):
		return c.before(next) || s.overdue(c, next)
	case !c.before(next):
		return false
	}
	u := c.head().user
	at := u.rank
	at.share = s.shareWith(&u.account, c.load.Times(c.heldFor/len(c.lines)))
	return at.before(next.lines[0].rank)
}

// overdue reports whether c is a larger task that is only behind its own user's older stream of small ones, and has
// had no turn for GatherAfter. It then gets one.
func (s *Scheduler) overdue(c, next *class) bool {
	return c.sameUser(next) && c.lane == next.lane && c.front == next.front && len(c.holds) == 0 && !c.size.Times(c.unit()).Fits(next.size) &&
		c.head().ask.Priority >= next.head().ask.Priority && s.now.Sub(c.head().servedAt) >= s.config.GatherAfter
}

// gatherable is how many tasks, up to most, of a class that has waited since some time would fit on the node once
// all has ended that is worth waiting for.
func (s *Scheduler) gatherable(c *class, n *node, since time.Time, most int) int {
	room, wanted, patience := n.free(), c.size.Times(most), s.patience(c, since)
	for i := 0; i < len(n.slots) && !wanted.Fits(room); i++ {
		if slot := n.slots[i]; !slot.outlasts(patience, s.now) {
			room = room.Add(slot.size())
		}
	}
	return min(most, c.heldBy(room), s.gatherablePorts(c, n, patience))
}

func (s *Scheduler) patience(c *class, since time.Time) time.Duration {
	patience := max(s.now.Sub(since), s.config.GatherAfter, reviewEvery)
	if c.lane == lane.Cleanup {
		return max(patience, lane.ReserveTimeLimit)
	}
	return patience
}

// outlasts reports whether the task is not worth waiting for. Nothing tells a service from a long task, so it is
// judged by its age against the waiting task's patience, which grows as that waits. A service is soon older than
// half of it and stays so; in a stream of tasks that take T, none is once the wait has reached 2T.
func (slot *Slot) outlasts(patience time.Duration, now time.Time) bool {
	d, age := slot.Demand, now.Sub(slot.since)
	switch {
	case d.ask.Master:
		return true // it may be waiting for the very tasks that a hold keeps out
	case age < 2*d.longest, d.ask.TimeLimit > 0 && d.ask.TimeLimit-age <= patience:
		return false
	}
	return 2*age > patience
}

// gatherForGang holds room for every member, on the nodes that have most of it free, or holds none.
func (s *Scheduler) gatherForGang(c *class) {
	c.replanAt = s.now.Add(reviewEvery)
	since := c.head().servedAt
	var holds []*hold
	budget := portBudget{}
	for _, n := range s.nodes {
		if s.holdable(c, n) && (n.hold == nil || n.hold.yieldsTo(c)) {
			if tasks := budget.take(n, s.gatherable(c, n, since, c.gang), s.gatherablePorts(c, n, s.patience(c, since))); tasks > 0 {
				holds = append(holds, &hold{class: c, node: n, tasks: tasks, since: since})
			}
		}
	}
	slices.SortStableFunc(holds, func(a, b *hold) int {
		return cmp.Compare(a.node.used.ShareOf(a.node.Room), b.node.used.ShareOf(b.node.Room))
	})
	left := c.gang
	for i, h := range holds {
		h.tasks = min(h.tasks, left)
		if left -= h.tasks; left == 0 {
			for _, h := range holds[:i+1] {
				s.addHold(h)
			}
			return
		}
	}
}
