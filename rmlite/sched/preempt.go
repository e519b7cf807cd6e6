package sched

import (
	"slices"
	"sort"
	"time"

	"github.com/rung/rung/internal/resource"
)

// Cause says why a slot is preempted.
type Cause int

// The causes of preemption.
const (
	// ForGuarantee makes room for a queue that is below its guarantee.
	ForGuarantee Cause = iota + 1
	// ForShare makes room for a user who is below their share.
	ForShare
	// ForMastersTasks stops a master that is in the way of a master's tasks. It is the only cause for which a task
	// that is not Preemptible is stopped.
	ForMastersTasks
)

const (
	// sharesAtLeastEvery is how often users' shares are worked out while tasks wait.
	sharesAtLeastEvery = 5 * time.Second
	// searchAgainAfter is the rest after a search for room that found none, since a search may read every slot.
	searchAgainAfter = 15 * time.Second
	// claimAtOnce bounds the tasks of one claim, unless they are one gang.
	claimAtOnce = 4096
)

// A claim is a right to take room from others, for some tasks of one demand.
type claim struct {
	demand *Demand
	tasks  int
	cause  Cause
	// yields reports whether a slot must give way to the claim, given those that already do.
	yields func(*Slot) bool
	// urgent says that it may also have room that is reserved for another user.
	urgent bool
}

// claimable is the most tasks of a demand, beyond those that have been promised room, that fit a bound and its limits.
func (s *Scheduler) claimable(d *Demand, fits func(more resource.Room) bool) int {
	c, unit, promised := d.class, d.class.unit(), 0
	if c.isPromised() {
		promised = c.reservedFor
	}
	units := min(d.wants-promised, max(unit, claimAtOnce)) / unit
	if c.gang > 0 && promised > 0 {
		return 0
	}
	return unit * sort.Search(units, func(i int) bool {
		tasks := (i + 1) * unit
		return !fits(c.load.Times(tasks)) || !s.mayGrowGivenRoom(c, c.load.Times(promised+tasks)) || !s.withinRations(d.user, c, promised+tasks)
	})
}

// guarantees reports whether the queue's guarantee has a say about tasks of a size, and covers so much in all.
func (q *queue) guarantees(size, all resource.Room) bool {
	return size.ShareOf(q.guarantee) > 0 && q.guarantee.AsLimit().Allows(all)
}

// guarantor returns the class's queue, or else the nearest above it, whose guarantee has room for its next task.
func (s *Scheduler) guarantor(c *class) *queue {
	more := c.load.Times(c.unit())
	for q := c.queue; q != s.root; q = q.parent {
		if q.guarantees(c.load, q.used.Add(more)) && s.mayGrowGivenRoom(c, more) {
			return q
		}
	}
	return nil
}

// guaranteeClaim is what a demand may take for its queue's guarantee, from the queues outside that.
func (s *Scheduler) guaranteeClaim(d *Demand) claim {
	q := s.guarantor(d.class)
	if q == nil {
		return claim{}
	}
	tasks := s.claimable(d, func(more resource.Room) bool { return q.guarantee.AsLimit().Allows(q.used.Add(q.promised).Add(more)) })
	return claim{d, tasks, ForGuarantee, func(slot *Slot) bool { return !q.contains(slot.Demand.user.queue) }, true}
}

// enforceGuarantees runs when nothing more fits. A queue that has had a task waiting within its guarantee for
// PreemptAfter takes room back for it.
func (s *Scheduler) enforceGuarantees(search *victimSearch) {
	for _, q := range s.queues {
		if len(s.guaranteed) == 0 || !q.belowAGuarantee() || !slices.ContainsFunc(q.classes, func(c *class) bool { return s.guarantor(c) != nil }) {
			q.preemptAt = time.Time{}
			continue
		}
		if q.preemptAt.IsZero() {
			q.preemptAt = s.now.Add(s.config.PreemptAfter)
		}
		if s.reached(q.preemptAt) {
			if searched := !search.spent(); s.takeBack(q, search) || !searched {
				q.preemptAt = s.now.Add(reviewEvery)
			} else {
				q.preemptAt = s.now.Add(max(reviewEvery, s.config.PreemptAfter))
			}
		}
		s.wake = earlier(s.wake, q.preemptAt)
	}
}

func (q *queue) belowAGuarantee() bool {
	for ; q != nil; q = q.parent {
		if q.guarantee != (resource.Room{}) && q.guarantee.AsLimit().LeavesRoom(q.used) {
			return true
		}
	}
	return false
}

// takeBack serves a queue's waiting demands in their order, and reports whether any got room. The users who wait in
// one class divide what there is to take.
func (s *Scheduler) takeBack(q *queue, search *victimSearch) (took bool) {
	for _, c := range inOrder(q.classes, (*class).before) {
		for more := true; more && len(c.lines) > 0; {
			claim := s.guaranteeClaim(c.head())
			if c.gang == 0 {
				claim.tasks = (claim.tasks + len(c.lines) - 1) / len(c.lines)
			}
			served := search.take(claim)
			took, more = took || served, served && c.only == nil
		}
	}
	return took
}

// enforceShares runs when nothing more fits. It notes who is below their share, and lets those who have been for
// long enough take room.
func (s *Scheduler) enforceShares(search *victimSearch) {
	if s.root.waiting == 0 {
		return
	}
	if !s.now.Before(s.sharesAt) {
		s.apportion()
		s.sharesAt = s.now.Add(s.sharesEvery)
		var takers []*user
		for _, q := range s.queues {
			for _, u := range q.users {
				if at := s.watchShare(u); s.reached(at) {
					takers = append(takers, u)
				} else {
					s.sharesAt = earlier(s.sharesAt, at)
				}
			}
		}
		for _, u := range inOrder(takers, func(a, b *user) bool { return a.rank.before(b.rank) }) {
			s.takeShare(u, search)
		}
		if s.sharesFound = s.now; search.spent() || s.sharesAt.Sub(s.now) < reviewEvery {
			s.sharesAt = s.now.Add(reviewEvery)
		}
	}
	s.wake = earlier(s.wake, s.sharesAt)
}

// watchShare notes whether the user is below their share, and returns when they may take room, or zero.
func (s *Scheduler) watchShare(u *user) time.Time {
	note := func(since *time.Time, holds bool) {
		if !holds || u.queue.patience == Never {
			*since = time.Time{}
		} else if since.IsZero() {
			*since = later(u.waitingSince, s.sharesFound)
		}
	}
	note(&u.shortSince, slices.ContainsFunc(u.lines, func(l *line) bool {
		c := l.class
		return c.load != resource.Room{} && u.mayHave(c, u.used, c.load.Times(c.unit()))
	}))
	note(&u.starvedSince, !u.shortSince.IsZero() && u.used.ShareOf(u.due) < 0.5)
	if u.shortSince.IsZero() {
		return time.Time{}
	}
	return later(u.takeAt, u.patientUntil(u.shortSince))
}

func (u *user) patientUntil(since time.Time) time.Time {
	return since.Add(time.Duration(u.queue.patience))
}

// mayHave reports whether the user's share has room for more of a class. A first task may be larger than the share.
func (u *user) mayHave(c *class, held, more resource.Room) bool {
	return held.Add(more).Fits(u.due) || held == resource.Room{} && more == c.load.Times(c.unit())
}

// shareClaim is what a demand may take for its user's share, at a time. A user who has been below half of their share
// takes from those above theirs, and any other only from those above twice theirs.
func (s *Scheduler) shareClaim(d *Demand, at time.Time) claim {
	u, c := d.user, d.class
	if c.load == (resource.Room{}) || u.shortSince.IsZero() {
		return claim{}
	}
	held, times := u.used.Add(u.promised), 2
	if !u.starvedSince.IsZero() && !at.Before(u.patientUntil(u.starvedSince)) {
		times = 1
	}
	tasks := s.claimable(d, func(more resource.Room) bool { return u.mayHave(c, held, more) })
	// Two users whose shares are both below one task would otherwise stop each other's tasks in turn, and neither finish.
	sparesLast := !held.Add(c.load.Times(tasks)).Fits(u.due)
	yields := func(slot *Slot) bool {
		owner, staying := slot.Demand.user, slot.Demand.user.staying()
		return owner != u && owner.queue.patience != Never && slot.load().ShareOf(staying.Sub(owner.due.Times(times))) > 0 &&
			!(sparesLast && staying == slot.load().Times(slot.Demand.home.unit()))
	}
	return claim{d, tasks, ForShare, yields, times == 1}
}

// firstTaskClaim is for a user who holds nothing, when what others hold above their shares is too scattered to make room.
// For one task or gang within the user's share, it also takes single tasks of users who keep half of theirs.
func (s *Scheduler) firstTaskClaim(d *Demand, at time.Time) claim {
	u, c, wider := d.user, d.class, s.shareClaim(d, at)
	if !wider.urgent || u.used.Add(u.promised) != (resource.Room{}) || !c.load.Times(c.unit()).Fits(u.due) {
		return claim{}
	}
	aboveShare := wider.yields
	wider.tasks = min(wider.tasks, c.unit())
	wider.yields = func(slot *Slot) bool {
		owner, ask := slot.Demand.user, &slot.Demand.ask
		return aboveShare(slot) ||
			owner.queue.patience != Never && ask.Gang == 0 && !ask.Master && owner.staying().Sub(slot.load()).ShareOf(owner.due) >= 0.5
	}
	return wider
}

func (s *Scheduler) takeShare(u *user, search *victimSearch) {
	if search.spent() {
		return
	}
	took := false
	for _, l := range inOrder(u.lines, (*line).precedes) {
		for more := true; more && l.state == listed; {
			d := l.demands[0]
			served := search.take(s.shareClaim(d, s.now)) || search.take(s.firstTaskClaim(d, s.now))
			took, more = took || served, served && l.class.only == nil
		}
	}
	if !took {
		u.takeAt = s.now.Add(min(searchAgainAfter, time.Duration(u.queue.patience)))
	}
}

func (s *Scheduler) preempt(slot *Slot, cause Cause) {
	if slot.Cause = cause; !slot.preempted {
		slot.countPreempted(1)
	}
	s.plan.Preempt = append(s.plan.Preempt, slot)
}
