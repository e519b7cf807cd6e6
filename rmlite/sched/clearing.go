package sched

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// The size of a master's tasks is unknown until it adds them, so no rule for placing masters always leaves enough: the
// tasks may be a gang, or need labels or most of a cap. Masters that would wait for such tasks for ever are moved.

// A clearing keeps masters off some nodes, and off enough of a queue's cap, while a master's tasks wait for them.
type clearing struct {
	demand *Demand
	nodes  []*node
}

// CouldFitBeside says why an ask that could fit could not while its master runs, wherever that were put.
func (s *Scheduler) CouldFitBeside(ask, master Ask) error {
	members := max(1, ask.Gang)
	for _, a := range s.capsOn(ask) {
		if !a.limit.Allows(ask.Size.Times(members).Add(master.Size)) {
			return fmt.Errorf("does not fit beside its master's %s under %s; ask for less", master.Size, &a)
		}
	}
	wanted, home := s.needsOf(ask), s.needsOf(master)
	places, lost := 0, math.MaxInt
	for _, n := range s.nodes {
		all, beside := 0, 0
		if wanted.metBy(n) {
			all, beside = n.Room.Holds(ask.Size), n.Room.Sub(master.Size).Holds(ask.Size)
		}
		if places += all; home.metBy(n) && master.Size.Fits(n.Room) {
			lost = min(lost, all-beside)
		}
		if places-lost >= members {
			return nil
		}
	}
	if lost == math.MaxInt {
		return nil // The master's node has left, and another may come.
	}
	return fmt.Errorf("does not fit in the cluster beside its master, which holds %s; ask for less", master.Size)
}

// crowdedOut reports whether masters alone keep the demand's next task or gang from starting.
func (s *Scheduler) crowdedOut(d *Demand) bool {
	c := d.home
	all, beside := 0, 0
	for i := 0; i < len(s.nodes) && beside < c.unit(); i++ {
		if n := s.nodes[i]; s.couldRun(c, n) && !d.barred(n) {
			all, beside = all+n.Room.Holds(c.size), beside+n.Room.Sub(n.masters).Holds(c.size)
		}
	}
	crowded := beside < c.unit()
	for _, a := range d.user.allowances() {
		if !a.limit.Allows(d.unitSize()) {
			return false
		}
		crowded = crowded || !a.limit.Allows(d.unitSize().Add(a.masters))
	}
	return all >= c.unit() && crowded
}

func (d *Demand) unitSize() resource.Room { return d.ask.Size.Times(d.home.unit()) }

// capIsKept reports whether so much more of masters would take what a clearing keeps of a cap.
func (s *Scheduler) capIsKept(a *allowance, more resource.Room) bool {
	return slices.ContainsFunc(s.clearings, func(k clearing) bool {
		return a.covers(k.demand.user) && !a.limit.Allows(a.masters.Add(more).Add(k.demand.unitSize()))
	})
}

// reviewMasters ends the clearings that have served, and makes one for the oldest job that masters have stuck.
// Only masters whose own tasks are stuck are moved: any other is working, and will end like any task.
func (s *Scheduler) reviewMasters() {
	if len(s.clearings) == 0 && (len(s.masterOf) == 0 || s.waiting[lane.Work] == 0) {
		return
	}
	if !s.now.Before(s.reviewMastersAt) {
		s.reviewMastersAt = s.now.Add(reviewEvery)
		ended := slices.Clone(s.clearings)
		s.clearings = slices.DeleteFunc(s.clearings, s.endIfServed)
		for _, k := range ended {
			s.applyRations(k.demand.user)
		}
		stuck := s.stuck()
		var movable []*Slot
		for _, d := range slices.Backward(stuck) {
			if master := s.masterOf[d.ask.Job]; master.Demand.ask.Preemptible && !slices.Contains(movable, master) {
				movable = append(movable, master)
			}
		}
		for _, d := range stuck[:min(len(stuck), lookahead)] {
			if s.clear(d, movable) {
				break
			}
		}
	}
	s.wake = earlier(s.wake, s.reviewMastersAt)
}

func (s *Scheduler) endIfServed(k clearing) bool {
	d, places := k.demand, 0
	for _, n := range k.nodes {
		places += s.comingFree(d, n).Holds(d.ask.Size)
	}
	if d.wants > 0 && (d.running > 0 || places >= d.home.unit()) {
		return false
	}
	for _, n := range k.nodes {
		n.clearings--
		s.touch(n)
	}
	return true
}

// stuck returns demands of running masters that have been crowded out, the oldest job's first.
func (s *Scheduler) stuck() (stuck []*Demand) {
	var users []*user
	for _, master := range s.masterOf {
		users = append(users, master.Demand.user)
	}
	for _, u := range slices.Compact(inOrder(users, func(a, b *user) bool { return a.rank.serial < b.rank.serial })) {
		for _, l := range slices.Concat(u.lines, u.capped) {
			seen := map[uint64]bool{}
			for _, d := range l.demands {
				master := s.masterOf[d.ask.Job]
				if master == nil || master.preempted || l.class.lane != lane.Work || seen[d.ask.Job] || s.now.Sub(d.servedAt) < s.config.GatherAfter {
					continue
				}
				if seen[d.ask.Job] = true; !s.hasClearing(d) && s.crowdedOut(d) {
					stuck = append(stuck, d)
				}
			}
		}
	}
	slices.SortFunc(stuck, func(a, b *Demand) int {
		return cmp.Or(cmp.Compare(a.ask.Job, b.ask.Job), cmp.Compare(a.serial, b.serial))
	})
	return stuck
}

func (s *Scheduler) hasClearing(d *Demand) bool {
	return slices.ContainsFunc(s.clearings, func(k clearing) bool { return k.demand == d })
}

// comingFree is the room that the demand can expect on the node, if no master is moved.
func (s *Scheduler) comingFree(d *Demand, n *node) resource.Room {
	if !s.couldRun(d.home, n) || d.barred(n) {
		return resource.Room{}
	}
	room, patience := n.free(), s.patience(d.home, d.servedAt)
	for _, slot := range n.slots {
		if slot.preempted || !slot.outlasts(patience, s.now) {
			room = room.Add(slot.size())
		}
	}
	return room
}

// clear moves as many masters as let the demand start, in their order. If all would not be enough, it moves none.
func (s *Scheduler) clear(d *Demand, movable []*Slot) bool {
	size := d.ask.Size
	var nodes []*node
	var victims []*Slot
	rooms, left := map[*node]resource.Room{}, d.home.unit()
	gain := func(n *node, more resource.Room) bool {
		places := rooms[n].Add(more).Holds(size) - rooms[n].Holds(size)
		if places > 0 && rooms[n].Holds(size) == 0 {
			nodes = append(nodes, n)
		}
		rooms[n], left = rooms[n].Add(more), left-places
		return places > 0
	}
	for i := 0; i < len(s.nodes) && left > 0; i++ {
		gain(s.nodes[i], s.comingFree(d, s.nodes[i]))
	}
	tried := map[*node][]*Slot{}
	for _, master := range movable {
		if n := master.node; left > 0 && s.couldRun(d.home, n) && !d.barred(n) {
			if tried[n] = append(tried[n], master); gain(n, master.size()) {
				victims, tried[n] = append(victims, tried[n]...), nil
			}
		}
	}
	for _, a := range d.user.allowances() {
		var enough bool
		if victims, enough = clearCap(a, d, victims, movable); !enough {
			return false
		}
	}
	if left > 0 {
		return false
	}
	for _, n := range nodes {
		n.clearings++
	}
	s.clearings = append(s.clearings, clearing{d, nodes})
	for _, master := range victims {
		s.preempt(master, ForMastersTasks)
	}
	s.applyRations(d.user)
	return true
}

// clearCap adds to victims until the masters that remain leave the demand enough of a cap.
func clearCap(a *allowance, d *Demand, victims, movable []*Slot) (_ []*Slot, enough bool) {
	needed := a.masters.Add(d.unitSize())
	for _, master := range victims {
		if a.covers(master.Demand.user) {
			needed = needed.Sub(master.size())
		}
	}
	for _, master := range movable {
		if !a.limit.Allows(needed) && a.covers(master.Demand.user) && !slices.Contains(victims, master) {
			victims, needed = append(victims, master), needed.Sub(master.size())
		}
	}
	return victims, a.limit.Allows(needed)
}
