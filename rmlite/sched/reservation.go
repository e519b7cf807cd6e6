package sched

import (
	"slices"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// A reservation keeps room on one node for tasks of one class as it comes free. A node has at most one that waits for
// tasks to end by themselves, and any number of firm ones, which wait for preempted tasks and are called promises.
type reservation struct {
	class *class
	node  *node
	tasks int
	at    int // its position in class.reservations
	firm  bool
	since time.Time // when the class began to wait
	ready time.Time // when the room is expected to be free; zero until someone asks
}

func (r *reservation) room() resource.Room {
	return withPorts(r.class.size, r.class.ports).Times(r.tasks)
}

func (c *class) isPromised() bool { return len(c.reservations) > 0 && c.reservations[0].firm }

func (n *node) isReserved() bool { return n.reservation != nil || len(n.promises) > 0 }

// reservations returns a new list of the node's reservations, firm or not.
func (n *node) reservations() []*reservation {
	all := slices.Clone(n.promises)
	if n.reservation != nil {
		all = append(all, n.reservation)
	}
	return all
}

// reservationFor returns the node's first reservation for the class, or nil.
func (n *node) reservationFor(c *class) *reservation {
	if n.reservation != nil && n.reservation.class == c {
		return n.reservation
	}
	for _, r := range n.promises {
		if r.class == c {
			return r
		}
	}
	return nil
}

func (s *Scheduler) addReservation(r *reservation) {
	c, n := r.class, r.node
	if n.reservation != nil {
		s.cancel(n.reservation)
	}
	if r.firm {
		n.promises = append(n.promises, r)
	} else {
		n.reservation = r
		s.reservations++
	}
	r.at, c.reservations = len(c.reservations), append(c.reservations, r)
	s.countReserved(r, r.tasks)
	for _, slot := range n.backlog {
		s.recall(slot)
	}
	s.reviewBy(c, s.now.Add(reviewEvery))
}

// countReserved enters room for so many more tasks of the reservation in the books.
func (s *Scheduler) countReserved(r *reservation, tasks int) {
	c, room := r.class, r.class.load.Times(tasks)
	c.reservedFor += tasks
	s.countOverflow(c, 0, tasks)
	for q := c.queue; q != nil; q = q.parent {
		q.reserved = q.reserved.Add(room)
	}
	if r.firm {
		r.node.promised = r.node.promised.Add(room)
		for _, book := range c.only.user.books {
			book.promised = book.promised.Add(room)
		}
	}
}

// shrink gives up the reservation's room for some of its tasks.
func (s *Scheduler) shrink(r *reservation, tasks int) {
	c, n := r.class, r.node
	s.countReserved(r, -tasks)
	if r.tasks -= tasks; r.tasks == 0 {
		c.reservations = swapOut(c.reservations, r.at, func(moved *reservation) { moved.at = r.at })
		if r.firm {
			n.promises = without(n.promises, r)
		} else {
			n.reservation = nil
			s.reservations--
		}
	}
	if s.touch(n); c.ports > 0 {
		s.touchHost(n.host)
	}
}

// cancel ends a reservation. A gang reserves all of its room or none, which is why two gangs cannot deadlock.
func (s *Scheduler) cancel(r *reservation) {
	if r.class.gang > 0 {
		s.cancelReservations(r.class)
	} else {
		s.shrink(r, r.tasks)
	}
}

func (s *Scheduler) cancelReservations(c *class) {
	for len(c.reservations) > 0 {
		s.shrink(c.reservations[0], c.reservations[0].tasks)
	}
}

// trimReservations gives up the room for which the class no longer has tasks.
func (s *Scheduler) trimReservations(c *class) {
	for c.reservedFor > c.mostReserved() {
		if last := c.reservations[len(c.reservations)-1]; c.gang > 0 {
			s.cancel(last)
		} else {
			s.shrink(last, min(last.tasks, c.reservedFor-c.mostReserved()))
		}
	}
}

// suits reports whether room on the node may be reserved for the demand at all.
func (s *Scheduler) suits(d *Demand, n *node) bool {
	return s.couldRun(d.class, n) && (n.Limit == 0 || d.ask.Lane == lane.Cleanup) && !d.barred(n) && !s.overruns(d, n)
}

// lapsed reports whether the reservation's room can no longer be expected to come free and be used.
func (s *Scheduler) lapsed(r *reservation) bool {
	c, n := r.class, r.node
	if !r.firm {
		return !s.mayGrow(c, c.unit()) || s.reservable(c, n, r.since) < r.tasks
	}
	next := c.load.Times(c.unit())
	return !s.suits(c.only, n) || !s.mayGrowGivenRoom(c, next) || !c.size.Times(r.tasks).Fits(n.unpromised().Add(r.room())) ||
		c.ports > 0 && s.unpromisedPorts(n.host) < 0 ||
		slices.ContainsFunc(c.queue.caps, func(a *allowance) bool { return !a.limit.Admits(a.staying(), next) })
}

func (s *Scheduler) cancelLapsed(list []*reservation) {
	for _, r := range list {
		if r.tasks > 0 && s.lapsed(r) {
			s.cancel(r)
		}
	}
}

func (s *Scheduler) reviewReservations(c *class) {
	s.cancelLapsed(slices.Clone(c.reservations))
	for _, r := range c.reservations {
		r.ready = time.Time{}
		s.touch(r.node)
		s.reviewBy(c, s.now.Add(reviewEvery))
	}
}
