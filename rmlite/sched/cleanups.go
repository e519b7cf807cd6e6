package sched

import (
	"fmt"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// Cleanups go first, stand outside the shares and are never preempted. So that nobody can take the cluster by calling
// work a cleanup, each user's are rationed in ordinary room. A cleanup then waits only for its own user's other cleanups.

// overflowShare is the part of the cluster that one user's cleanups may hold outside the reserves.
const overflowShare = 0.05

// overflow is what one user's cleanups have of ordinary room, in all queues together.
type overflow struct {
	used resource.Room
	// reserved counts the places that are reserved for them.
	reserved int
}

// mayOverflow reports whether so many more cleanups of the class may have ordinary room. A user's only one always may.
func (s *Scheduler) mayOverflow(c *class, tasks int) bool {
	return s.overflowAllows(c, s.overflows[c.cleanupUser].used, tasks)
}

func (s *Scheduler) overflowAllows(c *class, used resource.Room, tasks int) bool {
	if used == (resource.Room{}) && tasks == 1 {
		return true
	}
	all := used.Add(withPorts(c.size, c.ports).Times(tasks))
	for q := c.queue; q != nil; q = q.parent {
		if !q.limit.Allows(all) || !q.userLimit.Allows(all) {
			return false
		}
	}
	return all.ShareOf(s.scale) <= overflowShare
}

// mayReserveOverflow reports whether the ration could use one more place that is reserved for a cleanup.
func (s *Scheduler) mayReserveOverflow(c *class) bool {
	return s.mayOverflow(c, 1+s.overflows[c.cleanupUser].reserved/cleanupReservations)
}

// countOverflow enters more cleanups in ordinary room, and more places reserved for them. Either may be negative.
func (s *Scheduler) countOverflow(c *class, tasks, reserved int) {
	if c.lane != lane.Cleanup {
		return
	}
	o := s.overflows[c.cleanupUser]
	o.used, o.reserved = o.used.Add(withPorts(c.size, c.ports).Times(tasks)), o.reserved+reserved
	if s.overflows[c.cleanupUser] = o; o == (overflow{}) {
		delete(s.overflows, c.cleanupUser)
	}
	if tasks == 0 {
		return
	}
	for _, other := range s.classes {
		switch {
		case other.lane != lane.Cleanup || other.cleanupUser != c.cleanupUser:
		case tasks < 0:
			other.rewind() // It passed over nodes that it may now use.
		case !s.mayOverflow(other, 1):
			s.cancelReservations(other)
		}
	}
}

// rewindCleanups follows a change in the cluster's size, which may widen the rations.
func (s *Scheduler) rewindCleanups() {
	for i := 0; i < len(s.classes) && len(s.overflows) > 0; i++ {
		if c := s.classes[i]; c.lane == lane.Cleanup {
			c.rewind()
		}
	}
}

// explainOverflow says why a cleanup may not have ordinary room, or returns "".
func (s *Scheduler) explainOverflow(c *class) string {
	if s.mayOverflow(c, 1) {
		return ""
	}
	return fmt.Sprintf("no reserve admits it now, and its user's other cleanups hold %s outside the reserves, where they may hold %s of the cluster "+
		"within their queue's caps; it starts when one of them ends", s.overflows[c.cleanupUser].used, percent(overflowShare))
}
