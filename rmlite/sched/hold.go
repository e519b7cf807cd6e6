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

// hold keeps room on one node for tasks of one class as it comes free. A node has at most one.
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

// mayUse reports whether a task of the class may go into held room: it is held for it, or the task's lane goes
// first, or the task's time limit ends it before the room is needed.
func (s *Scheduler) mayUse(c *class, h *hold) bool {
	switch {
	case c == h.class:
		return true
	case c.lane < h.class.lane && (!h.firm || c.lane == lane.Cleanup):
		return true
	case h.firm || c.timeLimit <= 0 || h.class.lane == lane.Cleanup:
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
	n.hold, h.at = h, len(c.holds)
	c.holds = append(c.holds, h)
	s.holds++
	c.heldFor += h.tasks
	c.holdInQueue(h.tasks)
	for _, slot := range n.backlog {
		s.recall(slot)
	}
	s.reviewBy(c, s.now.Add(reviewEvery))
}

func (c *class) holdInQueue(tasks int) {
	if c.lane != lane.Cleanup {
		c.queue.held = c.queue.held.Add(c.size.Times(tasks))
	}
}

// shrink gives up the hold's room for some of its tasks.
func (s *Scheduler) shrink(h *hold, tasks int) {
	c := h.class
	h.tasks -= tasks
	c.heldFor -= tasks
	c.holdInQueue(-tasks)
	if h.tasks == 0 {
		h.node.hold = nil
		s.holds--
		c.holds = swapOut(c.holds, h.at, func(moved *hold) { moved.at = h.at })
	}
	s.touch(h.node)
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

// holdable reports whether room on the node may be held for the class at all.
func (s *Scheduler) holdable(c *class, n *node) bool {
	return s.couldRun(c, n) && (n.Limit == 0 || c.lane == lane.Cleanup) && !c.head().barred(n) && !s.overruns(c.head(), n)
}

// canHold reports whether the hold can still be expected to come free and be used.
func (s *Scheduler) canHold(h *hold) bool {
	c, n := h.class, h.node
	if !s.holdable(c, n) || !s.mayGrow(c, c.unit()) {
		return false
	}
	if h.firm {
		return n.freeAfterPreemption().Holds(c.size) >= h.tasks
	}
	return s.gatherable(c, n, h.since, h.tasks) == h.tasks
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
