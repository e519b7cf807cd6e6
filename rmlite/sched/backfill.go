package sched

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// expectedLeft is how much longer the slot's task is expected to run. Reservations and backfill both go by it.
// A task takes as long as its siblings did. Once it has outlasted them all, it is expected to run twice as long again
// as it has overrun, so the estimate for a service grows faster than any wait.
func (slot *Slot) expectedLeft(now time.Time) time.Duration {
	d, age := slot.Demand, now.Sub(slot.since)
	if d.ask.Master {
		return math.MaxInt64 // It may be waiting for the very tasks that a reservation keeps out.
	}
	left := max(d.mean-age, 2*(age-d.longest))
	if d.ask.TimeLimit > 0 {
		left = min(left, d.ask.TimeLimit-age)
	}
	return max(0, left)
}

// keptFrom is the room on the node, with ports, that a task of the class may not have.
func (s *Scheduler) keptFrom(c *class, n *node) (kept resource.Room) {
	if n.reservation != nil && !s.mayUse(c, n.reservation) {
		kept = n.reservation.room()
	}
	for _, r := range n.promises {
		if r.class == c || c.lane == lane.Cleanup {
			break
		}
		kept = kept.Add(r.room())
	}
	return kept
}

// mayUse reports whether a task of the class may go into reserved room: it is reserved for it, or the task is more
// urgent, or it can be backfilled.
func (s *Scheduler) mayUse(c *class, r *reservation) bool {
	switch {
	case c == r.class:
		return true
	case r.class.lane == lane.Cleanup:
		return false
	case c.lane == lane.Cleanup || c.isPromised() || c.front > r.class.front:
		return true
	case c.timeLimit <= 0:
		return false
	}
	endsFirst := func(r *reservation) bool { return c.timeLimit <= s.readyAt(r).Sub(s.now) }
	return endsFirst(r) || r.class.gang > 0 && slices.ContainsFunc(r.class.reservations, endsFirst)
}

// readyAt is when the reservation's room is expected to be free.
func (s *Scheduler) readyAt(r *reservation) time.Time {
	if r.ready.IsZero() {
		r.ready = s.now
		free, wanted := r.node.free(), r.class.size.Times(r.tasks)
		byEnd := func(a, b *Slot) int { return cmp.Compare(a.expectedLeft(s.now), b.expectedLeft(s.now)) }
		for _, slot := range slices.SortedFunc(slices.Values(r.node.slots), byEnd) {
			if !wanted.Fits(free) {
				free, r.ready = free.Add(slot.size()), s.now.Add(slot.expectedLeft(s.now))
			}
		}
	}
	return r.ready
}
