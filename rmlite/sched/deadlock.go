package sched

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// The size of a master's tasks is unknown until it adds them, so masters can always come to block each other. A master
// is blocked when masters alone have kept its tasks waiting for GatherAfter. The newest blocked masters are then
// preempted until the oldest one's tasks fit.

// A clearing keeps masters off some nodes, and off enough of a cap, until a blocked master's tasks have started.
type clearing struct {
	demand *Demand
	nodes  []*node
}

func (d *Demand) unitSize() resource.Room { return d.ask.Size.Times(d.home.unit()) }

// capIsKept reports whether so much more of masters would take what a clearing keeps of a cap.
func (s *Scheduler) capIsKept(a *allowance, more resource.Room) bool {
	return slices.ContainsFunc(s.clearings, func(k clearing) bool {
		return a.covers(k.demand.user) && !a.limit.Allows(a.masters.Add(more).Add(k.demand.unitSize()))
	})
}

// reviewMasters ends the clearings that have served, and unblocks one master.
func (s *Scheduler) reviewMasters() {
	if len(s.clearings) == 0 && (len(s.masterOf) == 0 || s.waiting[lane.Work] == 0) {
		return
	}
	if !s.now.Before(s.reviewMastersAt) {
		s.reviewMastersAt = s.now.Add(reviewEvery)
		s.endClearings()
		if way := s.bestWayOut(s.blocked()); way != nil {
			s.unblock(way)
		}
	}
	s.wake = earlier(s.wake, s.reviewMastersAt)
}

// endClearings ends those whose tasks have all started, or can no longer be expected to start there.
func (s *Scheduler) endClearings() {
	masters := crowdOf(maps.Values(s.masterOf))
	for i, k := range slices.Backward(s.clearings) {
		d := k.demand
		room := func(n *node) resource.Room { return s.expectedRoom(d, n) }
		if d.wants > 0 && (d.running > 0 || masters.fit(d, k.nodes, room) != nil) {
			continue
		}
		s.clearings = slices.Delete(s.clearings, i, i+1)
		for _, n := range k.nodes {
			n.clearings--
			s.touch(n)
		}
		s.applyRations(d.user)
	}
}

// blocked returns the waiting demands of blocked masters, the oldest job's first.
func (s *Scheduler) blocked() (blocked []*Demand) {
	users, masters := map[*user]bool{}, crowdOf(maps.Values(s.masterOf))
	for _, master := range s.masterOf {
		users[master.Demand.user] = true
	}
	for u := range users {
		for _, l := range slices.Concat(u.lines, u.capped) {
			seen := map[uint64]bool{}
			for _, d := range l.demands {
				master := s.masterOf[d.ask.Job]
				if master == nil || master.preempted || l.class.lane != lane.Work || seen[d.ask.Job] || s.now.Sub(d.servedAt) < s.config.GatherAfter {
					continue
				}
				seen[d.ask.Job] = true
				if !slices.ContainsFunc(s.clearings, func(k clearing) bool { return k.demand == d }) && s.crowdedOut(d, masters) {
					blocked = append(blocked, d)
				}
			}
		}
	}
	slices.SortFunc(blocked, func(a, b *Demand) int {
		return cmp.Or(cmp.Compare(a.ask.Job, b.ask.Job), cmp.Compare(a.serial, b.serial))
	})
	return blocked
}

// stoppable returns the blocked masters that may be stopped, in the order in which they are spared. One that cannot
// run again fails if it is stopped, so it is listed only if no other end to its wait is possible.
func (s *Scheduler) stoppable(blocked []*Demand) []*Slot {
	var fixed, movable []*Demand
	for _, d := range blocked {
		if s.masterOf[d.ask.Job].Demand.ask.Preemptible {
			movable = append(movable, d)
		} else {
			fixed = append(fixed, d)
		}
	}
	return s.mastersOf(append(s.deadlocked(s.idle(fixed)), movable...))
}

// idle returns the demands whose jobs run nothing but their masters. Any other master may end when its tasks do.
func (s *Scheduler) idle(demands []*Demand) []*Demand {
	if len(demands) == 0 {
		return nil
	}
	busy := map[uint64]bool{}
	for _, n := range s.nodes {
		for _, slot := range n.slots {
			if ask := &slot.Demand.ask; !ask.Master {
				busy[ask.Job] = true
			}
		}
	}
	return slices.DeleteFunc(demands, func(d *Demand) bool { return busy[d.ask.Job] })
}

// deadlocked returns the demands that would not fit even if all ended but their own masters, and all nodes that are not
// lost took work. A master whose tasks would fit will end too, so it looks again without that one.
func (s *Scheduler) deadlocked(demands []*Demand) []*Demand {
	masters, fits := crowdOf(slices.Values(s.mastersOf(demands))), map[*line]bool{}
	room := func(n *node) resource.Room { return n.counted().Add(n.pooled) }
	left := slices.DeleteFunc(slices.Clone(demands), func(d *Demand) bool {
		if _, known := fits[d.line]; !known {
			fits[d.line] = masters.fit(d, s.nodes, room) != nil
		}
		return fits[d.line]
	})
	if len(left) < len(demands) {
		return s.deadlocked(left)
	}
	return left
}

// mastersOf takes demands in which those of a job are adjacent.
func (s *Scheduler) mastersOf(demands []*Demand) (masters []*Slot) {
	for _, d := range demands {
		masters = append(masters, s.masterOf[d.ask.Job])
	}
	return slices.Compact(masters)
}

// A wayOut is the masters to stop so that a demand can start, and the room that it then has.
type wayOut struct {
	clearing
	stops []*Slot
	fails int // how many of those may not run again
}

// bestWayOut returns the way that fails the fewest jobs, and of those the oldest job's. It is nil if there is none.
func (s *Scheduler) bestWayOut(blocked []*Demand) (best *wayOut) {
	stoppable := s.stoppable(blocked)
	for _, d := range blocked[:min(len(blocked), lookahead)] {
		if way := s.wayOutFor(d, stoppable); way != nil && (best == nil || way.fails < best.fails) {
			best = way
		}
		if best != nil && best.fails == 0 {
			break
		}
	}
	return best
}

// wayOutFor stops as few masters as let the demand start. It is nil if all would not be enough.
func (s *Scheduler) wayOutFor(d *Demand, stoppable []*Slot) *wayOut {
	if own := s.masterOf[d.ask.Job]; !own.Demand.ask.Preemptible {
		stoppable = without(slices.Clone(stoppable), own)
	}
	rooms, masters := map[*node]resource.Room{}, crowdOf(maps.Values(s.masterOf))
	for _, n := range s.nodes {
		rooms[n] = s.expectedRoom(d, n)
	}
	fit := func() []*node { return masters.fit(d, s.nodes, func(n *node) resource.Room { return rooms[n] }) }
	for _, master := range stoppable {
		masters.add(master, -1)
	}
	if fit() == nil {
		return nil
	}
	way := &wayOut{}
	for _, master := range stoppable {
		masters.add(master, 1)
		if fit() != nil {
			continue
		}
		masters.add(master, -1)
		way.stops = append(way.stops, master)
		if !master.Demand.ask.Preemptible {
			way.fails++
		}
	}
	way.clearing = clearing{d, fit()}
	return way
}

func (s *Scheduler) unblock(way *wayOut) {
	for _, master := range way.stops {
		s.preempt(master, ForMastersTasks)
	}
	for _, n := range way.nodes {
		n.clearings++
	}
	s.clearings = append(s.clearings, way.clearing)
	s.applyRations(way.demand.user)
}
