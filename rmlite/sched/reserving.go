package sched

import (
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// A task that has waited for GatherAfter reserves a node rather than be overtaken there. The node must be expected to
// have room for it within as long again as it has waited.

// cleanupReservations is how many nodes each waiting cleanup reserves. The first to come free serves.
const cleanupReservations = 8

// reserveInstead is asked before a task of class next is put on a node. If that would overtake a class that has
// waited and finds no room, it reserves room for that class and returns true. So room is only ever reserved at the
// moment when it would otherwise be lost.
func (s *Scheduler) reserveInstead(next *class, n *node) bool {
	if n.reservationFor(next) != nil {
		return false
	}
	reserves := func(c *class) bool { return s.mayReserve(c, next, n) }
	first := s.firstWanting(next, reserves)
	for _, l := range next.head().user.lines { // Only an overdue class reserves from behind.
		if c := l.class; c != next && (first == next || c.before(first)) && reserves(c) {
			first = c
		}
	}
	switch {
	case first == next:
		return false
	case first.gang > 0:
		s.reserveForGang(first)
	default:
		s.addReservation(&reservation{class: first, node: n, tasks: 1, since: first.head().servedAt})
	}
	return true
}

func (s *Scheduler) mayReserve(c, next *class, n *node) bool {
	switch {
	case c.isPromised() || c.lane != lane.Cleanup && c.front == 0 && s.now.Sub(c.head().waitingSince) < s.config.GatherAfter:
		return false
	case c.gang == 0 && !n.openTo(c) || !s.mayReserveMore(c):
		return false
	case !s.outranks(c, next) || s.ready(c) || !s.mayGrow(c, c.reservedFor+c.unit()):
		return false
	case c.gang > 0:
		return s.suits(c.head(), n)
	}
	return s.reservable(c, n, c.head().servedAt) > 0
}

// mostReserved is for how many tasks the class may reserve room.
func (c *class) mostReserved() int {
	if c.lane == lane.Cleanup {
		return cleanupReservations * c.wants
	}
	return c.wants
}

// mayReserveMore keeps reservations, which idle room, to a tenth of a large cluster's nodes. Each class may always
// reserve for one task or gang, so that none starves.
func (s *Scheduler) mayReserveMore(c *class) bool {
	switch {
	case c.gang > 0:
		return len(c.reservations) == 0 && !s.now.Before(c.replanAt)
	case c.lane == lane.Cleanup:
		return c.reservedFor < c.mostReserved() && s.mayReserveOverflow(c)
	}
	return c.reservedFor < c.mostReserved() && (len(c.reservations) == 0 || s.reservations < max(16, len(s.nodes)/10))
}

// openTo reports whether the node has no reservation, or one that the class may replace: the class is a cleanup or
// nearer the front, or it is a gang, which needs many nodes at once, and has waited longer.
func (n *node) openTo(c *class) bool {
	r := n.reservation
	return r == nil || r.class.lane != lane.Cleanup &&
		(c.lane == lane.Cleanup || c.front > r.class.front || c.front == r.class.front && c.gang > 0 && c.head().servedAt.Before(r.since))
}

// outranks reports whether c would still go before next if the room that is already reserved for it had passed from
// next's user or queue to its own. Until the tasks in that room end, it still counts in the share of whoever runs them.
func (s *Scheduler) outranks(c, next *class) bool {
	switch {
	case c.lane == lane.Cleanup || next.lane == lane.Cleanup || c.front != next.front:
		return c.before(next)
	case c.queue != next.queue:
		own, others := rivals(c.queue, next.queue)
		return s.rankWith(own, own.reserved).before(s.rankWith(others, own.reserved.Times(-1)))
	case c.sameUser(next):
		return c.before(next) || s.overdue(c, next)
	case !c.before(next):
		return false
	}
	own, other, reserved := c.head().user, next.head().user, c.load.Times(c.reservedFor/len(c.lines))
	at, others := own.rank, other.rank
	at.share, others.share = s.shareWith(&own.account, reserved), s.shareWith(&other.account, reserved.Times(-1))
	return at.before(others)
}

// overdue reports whether c is a larger task that is only behind its own user's older stream of small ones, and has
// had no turn for GatherAfter. It then gets one.
func (s *Scheduler) overdue(c, next *class) bool {
	return c.sameUser(next) && c.lane == next.lane && c.front == next.front && len(c.reservations) == 0 && !c.size.Times(c.unit()).Fits(next.size) &&
		c.head().ask.Priority >= next.head().ask.Priority && s.now.Sub(c.head().servedAt) >= s.config.GatherAfter
}

// patience is how far ahead a class that has waited since some time may reserve room.
func (s *Scheduler) patience(c *class, since time.Time) time.Duration {
	patience := max(s.now.Sub(since), s.config.GatherAfter, reviewEvery)
	if c.lane == lane.Cleanup {
		return max(patience, lane.ReserveTimeLimit)
	}
	return patience
}

// freeWithin is the room that the node is expected to have free within some time.
func (s *Scheduler) freeWithin(n *node, patience time.Duration) resource.Room {
	room := n.free()
	for _, slot := range n.slots {
		if slot.expectedLeft(s.now) <= patience {
			room = room.Add(slot.size())
		}
	}
	return room
}

// reservable is for how many tasks a class that has waited since some time could reserve room on the node.
func (s *Scheduler) reservable(c *class, n *node, since time.Time) int {
	if !s.suits(c.head(), n) || len(n.promises) > 0 && c.lane != lane.Cleanup {
		return 0
	}
	patience := s.patience(c, since)
	return min(c.heldBy(s.freeWithin(n, patience)), s.reservablePorts(c, n, patience))
}

// reserveForGang reserves room for every member, or for none.
func (s *Scheduler) reserveForGang(c *class) {
	c.replanAt = s.now.Add(reviewEvery)
	var plan []*reservation
	since, left, budget := c.head().servedAt, c.gang, portBudget{}
	for i := 0; i < len(s.nodes) && left > 0; i++ {
		if n := s.nodes[i]; n.openTo(c) {
			tasks := budget.take(n, min(left, s.reservable(c, n, since)), s.reservablePorts(c, n, s.patience(c, since)))
			if tasks > 0 {
				plan, left = append(plan, &reservation{class: c, node: n, tasks: tasks, since: since}), left-tasks
			}
		}
	}
	if left == 0 {
		for _, r := range plan {
			s.addReservation(r)
		}
	}
}
