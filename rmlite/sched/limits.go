package sched

import (
	"fmt"
	"slices"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// An allowance is a cap, with what counts against it. It is a queue's, or it is a ration: one user's beneath a queue.
type allowance struct {
	limit resource.Limit
	*tally
	queue    *queue
	isRation bool
	// users has a ration's user once for each leaf in which they have a job.
	users []*user
}

func (a *allowance) covers(u *user) bool { return slices.Contains(u.books, a.tally) }

// isPool reports whether it is the cluster's own counted resources.
func (a *allowance) isPool() bool { return a.queue.parent == nil }

// String names the allowance within a sentence.
func (a *allowance) String() string {
	if a.isRation {
		return fmt.Sprintf("queue %q's cap of %s for each user", a.queue.Name, a.limit)
	}
	return fmt.Sprintf("queue %q's cap of %s", a.queue.Name, a.limit)
}

// sentence states the allowance.
func (a *allowance) sentence() string {
	if a.isRation {
		return fmt.Sprintf("queue %q caps each user at %s", a.queue.Name, a.limit)
	}
	return fmt.Sprintf("queue %q is capped at %s", a.queue.Name, a.limit)
}

// allowances lists all that bound the user.
func (u *user) allowances() []*allowance { return slices.Concat(u.queue.caps, u.rations) }

// hasRoom reports whether the allowance has more for the class. What preemption frees under a queue's cap is kept
// for the classes that it is promised to.
func (a *allowance) hasRoom(c *class, more resource.Room) bool {
	if a.isRation || c.isPromised() {
		return a.limit.Admits(a.used, more)
	}
	return a.limit.Admits(a.used.Add(a.promised), more)
}

func (s *Scheduler) admits(a *allowance, c *class, more resource.Room) bool {
	return a.hasRoom(c, more) && (!c.master || s.admitsMasters(a, more))
}

func (s *Scheduler) admitsMasters(a *allowance, more resource.Room) bool {
	return s.mastersFit(a.masters, more, a.limit.Basic()) && !s.capIsKept(a, more)
}

// mayGrow reports whether the terms of the class's queue, and the limit on masters, allow it so many more tasks.
// The caps on users are not its concern: see fitRations.
func (s *Scheduler) mayGrow(c *class, tasks int) bool {
	if c.lane == lane.Cleanup {
		return true
	}
	more := c.load.Times(tasks)
	for _, a := range c.queue.caps {
		if !a.hasRoom(c, more) {
			return false
		}
	}
	return s.mayGrowGivenRoom(c, more) && !s.poolIsKept(c, more)
}

// mayGrowGivenRoom is the part of mayGrow that preemption does nothing about.
func (s *Scheduler) mayGrowGivenRoom(c *class, more resource.Room) bool {
	if c.queue.paused || c.fixed && s.borrowsGuarantee(c.queue, more) {
		return false
	}
	return !c.master || s.mastersFit(s.root.masters, more, s.total.AsLimit()) &&
		!slices.ContainsFunc(c.queue.caps, func(a *allowance) bool { return !s.admitsMasters(a, more) })
}

// borrowsGuarantee reports whether more work that cannot be preempted, in a leaf, would leave too little of the
// cluster or of a parent's cap for the guarantees of the other queues.
func (s *Scheduler) borrowsGuarantee(leaf *queue, more resource.Room) bool {
	for _, d := range s.guaranteed {
		rise := more.Amount(d)
		for q := leaf; q != nil && rise > 0; q = q.parent {
			spokenFor := q.spokenFor.Amount(d) + rise
			if q == s.root && spokenFor > s.inService(d) || !q.limit.Allows(resource.Room{}.With(d, spokenFor)) {
				return true
			}
			rise = min(rise, spokenFor-q.guarantee.Amount(d))
		}
	}
	return false
}

// speakFor adds to spokenFor in a leaf, or takes from it. The parent feels only what lies beyond the guarantee.
func (q *queue) speakFor(room resource.Room) {
	for ; q != nil; q = q.parent {
		before := q.spokenFor.Max(q.guarantee)
		q.spokenFor = q.spokenFor.Add(room)
		room = q.spokenFor.Max(q.guarantee).Sub(before)
	}
}

// withinRations reports whether the caps on the user allow so many more tasks of the class.
func (s *Scheduler) withinRations(u *user, c *class, tasks int) bool {
	for _, ration := range u.rations {
		if c.lane != lane.Cleanup && !s.admits(ration, c, c.load.Times(tasks)) {
			return false
		}
	}
	return true
}

// applyRations follows a change in what the user holds. The last ration is the widest, and has all who share one.
func (s *Scheduler) applyRations(u *user) {
	if len(u.rations) > 0 {
		for _, same := range u.rations[len(u.rations)-1].users {
			s.fitRations(same)
		}
	}
}
