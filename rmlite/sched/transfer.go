package sched

import (
	"slices"
	"time"

	"github.com/rung/rung/internal/lane"
)

// Transfer gives a slot to another demand of the same size and lane, as when its job has been changed.
// The slot then counts in that demand's queue, against its MaxRunning, and with its time limit.
func (s *Scheduler) Transfer(slot *Slot, to *Demand) {
	from, recalled, listed := slot.Demand, slot.recalled, slot.recallAt >= 0
	if to.ended == 0 {
		to.ended, to.mean, to.longest = from.ended, from.mean, from.longest
	}
	s.endRecall(slot)
	if from.ask.Spread {
		from.perRack[slot.rack]--
		to.perRack[slot.rack]++
	}
	preempted := slot.preempted
	count := func(tasks int) {
		if preempted {
			slot.countPreempted(tasks)
		}
		if slot.Backlog {
			slot.countBacklog(tasks)
		}
		s.charge(slot.Demand, tasks)
	}
	count(-1)
	slot.Demand = to
	count(1)
	if recalled {
		slot.recalled = true
		to.home.recalling++
	} else if listed {
		s.listRecallable(slot)
	}
	s.refresh(from)
	s.refresh(to)
	from.user.forgetIfIdle()
	s.changed = true
}

// CouldTransfer reports whether the limits of a queue would let it take over the slots.
func (s *Scheduler) CouldTransfer(slots []*Slot, queue string, now time.Time) bool {
	for _, slot := range slots {
		s.charge(slot.Demand, -1)
	}
	var taken []*Demand
	for _, slot := range slots {
		ask := slot.Demand.ask
		ask.Queue = queue
		there := s.Open(ask, now)
		if !s.withinTerms(there) {
			s.Close(there)
			break
		}
		s.charge(there, 1)
		taken = append(taken, there)
	}
	for _, there := range taken {
		s.charge(there, -1)
		s.Close(there)
	}
	for _, slot := range slots {
		s.charge(slot.Demand, 1)
	}
	return len(taken) == len(slots)
}

// withinTerms reports whether the caps and guarantees allow the demand one more task, whether or not its queue is paused.
func (s *Scheduler) withinTerms(d *Demand) bool {
	c := d.home
	return !(c.fixed && s.borrowsGuarantee(c.queue, c.load)) &&
		!slices.ContainsFunc(d.user.allowances(), func(a *allowance) bool { return c.lane != lane.Cleanup && !s.admits(a, c, c.load) })
}

// Overtook reports whether the slot's task started ahead of one for which its room is now reserved.
func (s *Scheduler) Overtook(slot *Slot) bool {
	r := slot.node.reservation
	return r != nil && r.class != slot.Demand.home && r.class.lane != lane.Cleanup && slot.placedAt.After(r.since)
}
