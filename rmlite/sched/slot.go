package sched

import (
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// Slot is one task's place on a node, from its placement until it is released.
type Slot struct {
	Demand *Demand
	Index  int
	Node   string
	Ports  []uint32
	// Reserved is set for a slot in the cleanup reserve.
	Reserved bool
	// Backlog is set while the slot waits on its node for room.
	Backlog bool
	// Cause is set once the slot is preempted.
	Cause Cause

	started, brief, recalled, preempted, released bool

	node     *node
	host     *host // of its ports
	rack     string
	turn     uint64
	placedAt time.Time
	since    time.Time // when it started, or else when it got its room
	at       int       // its position in node.slots
	recallAt int       // its position in its class's recallable slots, or -1
}

func (slot *Slot) size() resource.Room { return slot.Demand.ask.Size }

func (slot *Slot) load() resource.Room { return slot.Demand.home.load }

// Adopt records a task that was placed before the RM restarted. Its index must not be waiting.
func (s *Scheduler) Adopt(d *Demand, index int, node string, placedAt time.Time, started bool) *Slot {
	n := s.node(node)
	slot := &Slot{Demand: d, Index: index, started: started, placedAt: placedAt}
	slot.Backlog = !started && d.ask.Lane == lane.Work && d.ask.Gang == 0 && !d.ask.NoBacklog && !d.ask.Size.Fits(n.free())
	s.occupy(slot, n)
	s.refresh(d)
	s.changed = true
	return slot
}

// Started records when the slot's task began to run, which also answers a recall.
func (s *Scheduler) Started(slot *Slot, at time.Time) {
	if slot.released || slot.started {
		return
	}
	s.endRecall(slot)
	slot.countUnlaunched(-1)
	if slot.started = true; at.After(slot.since) {
		slot.since = at
	}
}

// Judged records whether a slot's task failed. A node whose last task did gets no backlog, or one that fails
// in milliseconds would be handed the queue before the blacklist could know. Call it before Release.
func (s *Scheduler) Judged(slot *Slot, failed bool) { slot.node.failing = failed }

// Release frees the slot's room, and learns from it how long the demand's tasks run.
func (s *Scheduler) Release(slot *Slot, now time.Time) {
	if slot.released {
		return
	}
	s.now, slot.released = now, true
	d, n := slot.Demand, slot.node
	ran := !slot.recalled && !slot.preempted && (slot.started || !slot.Backlog)
	if ran {
		d.learn(max(0, now.Sub(slot.since)))
	}
	if slot.preempted {
		slot.countPreempted(-1)
	}
	if d.ask.Spread {
		d.perRack[slot.rack]--
	}
	if s.masterOf[d.ask.Job] == slot {
		delete(s.masterOf, d.ask.Job)
	}
	s.endRecall(slot)
	slot.countUnlaunched(-1)
	n.vacate(slot)
	if !slot.Reserved {
		s.countOverflow(d.home, -1, 0)
	}
	s.freePorts(slot)
	if d.ask.Master && !n.hasMasters() {
		s.rewindMasters()
	}
	s.promote(n)
	if ran {
		s.offerBacklog(n)
	}
	if n.reservation != nil {
		n.reservation.ready = time.Time{}
	}
	s.touch(n)
	s.charge(d, -1)
	s.refresh(d)
	d.user.forgetIfIdle()
}

// place gives the demand's next task to the node. The caller refreshes the demand.
func (s *Scheduler) place(d *Demand, n *node, backlog bool) {
	slot := &Slot{Demand: d, Index: d.take(n, s.now), Backlog: backlog, brief: d.short(), placedAt: s.now}
	s.fillWindow(d)
	s.addWaiting(d, -1)
	d.servedAt = s.now
	s.occupy(slot, n)
	s.allotPorts(slot)
	s.plan.Place = append(s.plan.Place, slot)
	if backlog {
		return
	}
	if d.ask.OnDemand {
		for _, ahead := range n.backlog {
			s.recall(ahead)
		}
	}
	if r := n.reservationFor(d.class); r != nil && !slot.Reserved && d.ask.Gang == 0 {
		s.shrink(r, 1)
	}
	s.offerBacklog(n)
	if slot.Reserved || d.ask.Size.Fits(n.free()) {
		s.touch(n) // so that the next task goes to another node
	}
}

func (s *Scheduler) occupy(slot *Slot, n *node) {
	d := slot.Demand
	s.turn++
	slot.node, slot.Node, slot.rack = n, n.Name, n.Rack
	slot.turn, slot.since, slot.recallAt = s.turn, slot.placedAt, -1
	slot.Reserved = d.home.fitsReserve(n)
	slot.countUnlaunched(1)
	switch {
	case slot.Reserved:
		n.inReserve = append(n.inReserve, slot)
	case slot.Backlog:
		s.addToBacklog(slot)
	default:
		n.admit(slot)
		s.countOverflow(d.home, 1, 0)
	}
	if d.ask.Spread {
		d.perRack[slot.rack]++
	}
	if d.ask.Master {
		s.masterOf[d.ask.Job] = slot
	}
	s.charge(d, 1)
}

func (slot *Slot) countUnlaunched(count int) {
	if slot.Demand.ask.OnDemand && !slot.started {
		slot.node.unlaunched += count
	}
}

// admit gives a slot ordinary room.
func (n *node) admit(slot *Slot) {
	slot.at = len(n.slots)
	n.slots = append(n.slots, slot)
	n.tally(slot, slot.size())
}

func (n *node) vacate(slot *Slot) {
	switch {
	case slot.Reserved:
		n.inReserve = without(n.inReserve, slot)
	case slot.Backlog:
		n.backlog = without(n.backlog, slot)
		slot.countBacklog(-1)
	default:
		n.slots = swapOut(n.slots, slot.at, func(moved *Slot) { moved.at = slot.at })
		n.tally(slot, slot.size().Times(-1))
	}
}

func (n *node) tally(slot *Slot, room resource.Room) {
	n.used = n.used.Add(room)
	if slot.brief {
		n.brief = n.brief.Add(room)
	}
	if slot.Demand.ask.Master {
		n.masters = n.masters.Add(room)
	}
}

// swapOut removes the element at i by moving the last one there.
func swapOut[T Slot | reservation | line](list []*T, i int, moved func(*T)) []*T {
	last := len(list) - 1
	list[i] = list[last]
	moved(list[i])
	list[last] = nil
	return list[:last]
}
