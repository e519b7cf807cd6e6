package sched

import (
	"time"

	"github.com/rung/rung/internal/lane"
)

// Transfer gives a slot to another demand of the same size and lane, as when its job has been changed.
// The slot then counts in that demand's queue, against its MaxRunning, and with its time limit.
func (s *Scheduler) Transfer(slot *Slot, to *Demand) {
	from, recalled, preempted, listed := slot.Demand, slot.recalled, slot.preempted, slot.recallAt >= 0
	if to.ended == 0 {
		to.ended, to.mean, to.longest = from.ended, from.mean, from.longest
	}
	s.endRecall(slot)
	if preempted {
		from.user.queue.preempted = from.user.queue.preempted.Sub(slot.size())
		to.user.queue.preempted = to.user.queue.preempted.Add(slot.size())
	}
	if from.ask.Spread {
		from.perRack[slot.rack]--
		to.perRack[slot.rack]++
	}
	s.charge(from, -1)
	slot.Demand = to
	s.charge(to, 1)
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
		if !s.mayGrow(there.home, 1) {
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

// Overtook reports whether the slot's task started ahead of one for which its room is now being gathered.
func (s *Scheduler) Overtook(slot *Slot) bool {
	h := slot.node.hold
	return h != nil && h.class != slot.Demand.home && h.class.lane != lane.Cleanup && slot.placedAt.After(h.since)
}
