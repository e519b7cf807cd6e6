package sched

import (
	"cmp"
	"slices"

	"github.com/rung/rung/internal/resource"
)

// Masters wait for their tasks, so they must never hold the room that those need. They keep to a share of the cluster,
// of a queue's cap and of each node, they keep together on few nodes, and they leave the last whole node alone.

// mastersFit holds masters to their share of whole. A lone master may be larger, if it leaves anything at all.
func (s *Scheduler) mastersFit(masters, more resource.Room, whole resource.Limit) bool {
	whole = whole.Basic() // A master's tasks may need none of its GPUs or counts.
	if masters == (resource.Room{}) {
		return whole.LeavesRoom(more)
	}
	return whole.Part(s.config.MasterShare).Allows(masters.Add(more))
}

func (n *node) hasMasters() bool { return n.masters != resource.Room{} }

// admitsMaster reports whether the node may have one more master of the class.
func (s *Scheduler) admitsMaster(c *class, n *node) bool {
	if n.hasMasters() {
		return s.mastersFit(n.masters, c.size, n.Room.AsLimit())
	}
	// The wait is for another master's end at worst, since the other node would then admit this one.
	return !s.lastWhole(n) || !slices.ContainsFunc(s.nodes, func(other *node) bool {
		return other.hasMasters() && other.Accepts == AcceptsAll && c.size.Fits(other.Room) && c.metBy(other)
	})
}

// lastWhole reports whether the node is larger than every other that takes work and has no master.
func (s *Scheduler) lastWhole(n *node) bool {
	return !slices.ContainsFunc(s.nodes, func(other *node) bool {
		larger := cmp.Or(cmp.Compare(other.Room.Memory, n.Room.Memory), cmp.Compare(other.Room.CPU, n.Room.CPU))
		return larger >= 0 && other != n && other.Accepts == AcceptsAll && !other.hasMasters()
	})
}

func (s *Scheduler) costOfMaster(n *node) int64 {
	switch {
	case n.hasMasters():
		return 0
	case s.lastWhole(n):
		return costLastWhole
	}
	return costOrdinary
}

// rewindMasters has masters look again at every node, since what one admits depends on the others.
func (s *Scheduler) rewindMasters() {
	for _, c := range s.classes {
		if c.master {
			c.rewind()
		}
	}
}
