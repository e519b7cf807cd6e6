package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// cleanupHolds is on how many nodes room is held for each waiting cleanup. The first to come free serves.
const cleanupHolds = 8

// hold keeps room on one node for tasks of one class as it comes free. A node has at most one that gathers, and
// any number of firm ones, which are called promises.
type hold struct {
	class *class
	node  *node
	tasks int
	at    int       // its position in class.holds
	firm  bool      // the room is being freed by preemption
	since time.Time // when the wait began that it is to end
	ready time.Time // when the room is expected to be free; zero until someone asks
}

// mayHold is for how many tasks the class may hold room.
func (c *class) mayHold() int {
	if c.lane == lane.Cleanup {
		return cleanupHolds * c.wants
	}
	return c.wants
}

func (h *hold) room() resource.Room { return withPorts(h.class.size, h.class.ports).Times(h.tasks) }

func (c *class) isPromised() bool { return len(c.holds) > 0 && c.holds[0].firm }

func (n *node) isHeld() bool { return n.hold != nil || len(n.promises) > 0 }

// holds returns a new list of the node's holds.
func (n *node) holds() []*hold {
	all := slices.Clone(n.promises)
	if n.hold != nil {
		all = append(all, n.hold)
	}
	return all
}

// heldFor returns the node's first hold for the class, or nil.
func (n *node) heldFor(c *class) *hold {
	if n.hold != nil && n.hold.class == c {
		return n.hold
	}
	for _, h := range n.promises {
		if h.class == c {
			return h
		}
	}
	return nil
}

// keptFrom is the room on the node, with ports, that a task of the class may not have.
func (s *Scheduler) keptFrom(c *class, n *node) (kept resource.Room) {
	if n.hold != nil && !s.mayUse(c, n.hold) {
		kept = n.hold.room()
	}
	for _, h := range n.promises {
		if h.class == c || c.lane == lane.Cleanup {
			break
		}
		kept = kept.Add(h.room())
	}
	return kept
}

// mayUse reports whether a task of the class may go into room that is being gathered: it is gathered for it, or the
// task is a cleanup or has been promised room, or the task's time limit ends it before the room is needed.
func (s *Scheduler) mayUse(c *class, h *hold) bool {
	switch {
	case c == h.class:
		return true
	case h.class.lane == lane.Cleanup:
		return false
	case c.lane == lane.Cleanup || c.isPromised() || c.front > h.class.front:
		return true
	case c.timeLimit <= 0:
		return false
	}
	endsFirst := func(h *hold) bool { return c.timeLimit <= s.readyAt(h).Sub(s.now) }
	return endsFirst(h) || h.class.gang > 0 && slices.ContainsFunc(h.class.holds, endsFirst)
}

func (s *Scheduler) addHold(h *hold) {
	c, n := h.class, h.node
	if n.hold != nil {
		s.abandon(n.hold)
	}
	if h.firm {
		n.promises = append(n.promises, h)
	} else {
		n.hold = h
		s.holds++
	}
	h.at, c.holds = len(c.holds), append(c.holds, h)
	h.count(h.tasks)
	s.countOverflow(c, 0, h.tasks)
	for _, slot := range n.backlog {
		s.recall(slot)
	}
	s.reviewBy(c, s.now.Add(reviewEvery))
}

// count enters room for so many more tasks of the hold in the books.
func (h *hold) count(tasks int) {
	c, room := h.class, h.class.load.Times(tasks)
	c.heldFor += tasks
	for q := c.queue; q != nil; q = q.parent {
		q.held = q.held.Add(room)
	}
	if h.firm {
		h.node.promised = h.node.promised.Add(room)
		for _, book := range c.only.user.books {
			book.promised = book.promised.Add(room)
		}
	}
}

// shrink gives up the hold's room for some of its tasks.
func (s *Scheduler) shrink(h *hold, tasks int) {
	c, n := h.class, h.node
	h.count(-tasks)
	s.countOverflow(c, 0, -tasks)
	if h.tasks -= tasks; h.tasks == 0 {
		c.holds = swapOut(c.holds, h.at, func(moved *hold) { moved.at = h.at })
		if h.firm {
			n.promises = without(n.promises, h)
		} else {
			n.hold = nil
			s.holds--
		}
	}
	if s.touch(n); c.ports > 0 {
		s.touchHost(n.host)
	}
}

// trimHolds ends the holds for which the class no longer has tasks.
func (s *Scheduler) trimHolds(c *class) {
	for c.heldFor > c.mayHold() {
		if last := c.holds[len(c.holds)-1]; c.gang > 0 {
			s.abandon(last)
		} else {
			s.shrink(last, min(last.tasks, c.heldFor-c.mayHold()))
		}
	}
}

// abandon ends a hold. A gang holds all of its room or none, which is why two gangs cannot deadlock.
func (s *Scheduler) abandon(h *hold) {
	if h.class.gang > 0 {
		s.dropHolds(h.class)
	} else {
		s.shrink(h, h.tasks)
	}
}

func (s *Scheduler) dropHolds(c *class) {
	for len(c.holds) > 0 {
		s.shrink(c.holds[0], c.holds[0].tasks)
	}
}

// suits reports whether room on the node may be held for the demand at all.
func (s *Scheduler) suits(d *Demand, n *node) bool {
	return s.couldRun(d.class, n) && (n.Limit == 0 || d.ask.Lane == lane.Cleanup) && !d.barred(n) && !s.overruns(d, n)
}

// holdable reports whether room on the node may be gathered for the class.
func (s *Scheduler) holdable(c *class, n *node) bool {
	return s.suits(c.head(), n) && (len(n.promises) == 0 || c.lane == lane.Cleanup)
}

// canHold reports whether the hold can still be expected to come free and be used.
func (s *Scheduler) canHold(h *hold) bool {
	c, n := h.class, h.node
	if !h.firm {
		return s.holdable(c, n) && s.mayGrow(c, c.unit()) && s.gatherable(c, n, h.since, h.tasks) == h.tasks
	}
	next := c.load.Times(c.unit())
	return s.suits(c.only, n) && s.mayGrowGivenRoom(c, next) && c.size.Times(h.tasks).Fits(n.unpromised().Add(h.room())) &&
		(c.ports == 0 || s.unpromisedPorts(n.host) >= 0) &&
		!slices.ContainsFunc(c.queue.caps, func(a *allowance) bool { return !a.limit.Admits(a.staying(), next) })
}

func (s *Scheduler) reviewHolds(c *class) {
	for _, h := range slices.Clone(c.holds) {
		if h.tasks > 0 && !s.canHold(h) {
			s.abandon(h)
		}
	}
	for _, h := range c.holds {
		h.ready = time.Time{}
		s.touch(h.node)
		s.reviewBy(c, s.now.Add(reviewEvery))
	}
}

// readyAt is when the hold's room is expected to be free, which is how long others may borrow it.
func (s *Scheduler) readyAt(h *hold) time.Time {
	if !h.ready.IsZero() {
		return h.ready
	}
	type ending struct {
		size resource.Room
		left time.Duration
	}
	endings := make([]ending, 0, 64)
	for _, slot := range h.node.slots {
		endings = append(endings, ending{slot.size(), slot.expectedLeft(s.now)})
	}
	slices.SortFunc(endings, func(a, b ending) int { return cmp.Compare(a.left, b.left) })
	h.ready = s.now
	for free := h.node.free(); len(endings) > 0 && !h.class.size.Times(h.tasks).Fits(free); endings = endings[1:] {
		free, h.ready = free.Add(endings[0].size), s.now.Add(endings[0].left)
	}
	return h.ready
}

// expectedLeft is the rest of the slot's time limit. Without one it goes by the task's siblings, and without
// those it supposes that the task is half done.
func (slot *Slot) expectedLeft(now time.Time) time.Duration {
	d, age := slot.Demand, now.Sub(slot.since)
	switch {
	case d.ask.TimeLimit > 0:
		return max(0, d.ask.TimeLimit-age)
	case age < 2*d.longest:
		return max(0, d.mean-age)
	}
	return age
}
