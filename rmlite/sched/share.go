package sched

import (
	"maps"
	"slices"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// rank is a place in the fair order: the lowest share first, then the least past use, then whoever was served
// longest ago.
type rank struct {
	share, past float64
	served      uint64
	serial      uint64
}

func (a rank) before(b rank) bool {
	switch {
	case a.share != b.share:
		return a.share < b.share
	case a.past != b.past:
		return a.past < b.past
	case a.served != b.served:
		return a.served < b.served
	}
	return a.serial < b.serial
}

// tally is what some tasks hold and wait for. Cleanups are counted as tasks, but add to no room.
// The rooms include ports.
type tally struct {
	used resource.Room
	// These are parts of used: held by masters, by tasks that may not be preempted, by tasks that are being
	// preempted, and by tasks in backlogs.
	masters, fixed, preempted, ahead resource.Room
	// reserved is kept on nodes for waiting tasks, and promised is the part of that which preemption frees.
	reserved, promised        resource.Room
	running, waiting, backlog int
}

func (t *tally) add(other tally) {
	t.used, t.masters, t.fixed = t.used.Add(other.used), t.masters.Add(other.masters), t.fixed.Add(other.fixed)
	t.preempted, t.ahead = t.preempted.Add(other.preempted), t.ahead.Add(other.ahead)
	t.reserved, t.promised = t.reserved.Add(other.reserved), t.promised.Add(other.promised)
	t.running, t.waiting, t.backlog = t.running+other.running, t.waiting+other.waiting, t.backlog+other.backlog
}

// staying is what will be held once the preempted tasks have stopped.
func (t *tally) staying() resource.Room { return t.used.Sub(t.preempted) }

// account is what a queue or a user has and wants.
type account struct {
	rank rank
	tally
	past *past
	// due is its fair share, as apportion last found it.
	due   resource.Room
	claim portion // scratch for apportion
}

// user is one user within one queue.
type user struct {
	account
	name    string
	queue   *queue
	demands int
	// books has every tally that counts the user's tasks: their own, those of the queues, and those of rations.
	books   []*tally
	rations []*allowance
	kinds

	waitingSince time.Time
	// shortSince is set while a further task would fit in their share, and starvedSince while they hold under half of it.
	shortSince, starvedSince time.Time
	takeAt                   time.Time // a search for room that found none is not repeated before this
}

func (s *Scheduler) user(q *queue, name string) *user {
	u := q.users[name]
	if u == nil {
		u = &user{name: name, queue: q}
		u.rank, u.past = s.newcomer(), q.pastOf(name)
		q.users[name] = u
		u.openBooks()
		s.rankUser(u)
	}
	return u
}

// newcomer stands just before whoever was served last, and so behind all who have waited since before that.
func (s *Scheduler) newcomer() rank {
	s.serial++
	return rank{served: 2 * s.turn, serial: s.serial}
}

// openBooks finds the tallies that count the user's tasks, and enters the user in the rations.
func (u *user) openBooks() {
	u.books, u.rations = append(make([]*tally, 0, 4), &u.tally), nil
	for q := u.queue; q != nil; q = q.parent {
		u.books = append(u.books, &q.tally)
		if q.rations == nil {
			continue
		}
		ration := q.rations[u.name]
		if ration == nil {
			ration = &allowance{limit: q.userLimit, tally: &tally{}, queue: q, isRation: true}
			q.rations[u.name] = ration
		}
		ration.add(u.tally)
		ration.users = append(ration.users, u)
		u.books, u.rations = append(u.books, ration.tally), append(u.rations, ration)
	}
}

func (u *user) forgetIfIdle() {
	if u.demands > 0 || u.running > 0 || u.queue.users[u.name] != u {
		return
	}
	delete(u.queue.users, u.name)
	for _, ration := range u.rations {
		if ration.users = without(ration.users, u); len(ration.users) == 0 {
			delete(ration.queue.rations, u.name)
		}
	}
}

// charge counts a task of the demand for its user and queues (tasks is 1), or no longer (-1).
// The caller refreshes the demand.
func (s *Scheduler) charge(d *Demand, tasks int) {
	u, room := d.user, d.home.load.Times(tasks)
	d.running += tasks
	for _, book := range u.books {
		book.running += tasks
		book.used = book.used.Add(room)
		if d.ask.Master {
			book.masters = book.masters.Add(room)
		}
		if d.home.fixed {
			book.fixed = book.fixed.Add(room)
		}
	}
	if d.ask.Lane == lane.Cleanup {
		return
	}
	if d.home.fixed {
		u.queue.speakFor(room)
	}
	for q := u.queue; q != s.root; q = q.parent {
		if q.unsaved = true; tasks > 0 {
			q.rank.served = 2*s.turn + 1
		}
		s.rankQueue(q)
	}
	if tasks > 0 {
		u.rank.served = 2*s.turn + 1
	}
	s.rankUser(u)
}

// countBacklog counts a slot as one that waits in a backlog (tasks is 1), or no longer (-1).
func (slot *Slot) countBacklog(tasks int) {
	for _, book := range slot.Demand.user.books {
		book.ahead, book.backlog = book.ahead.Add(slot.load().Times(tasks)), book.backlog+tasks
	}
}

// countPreempted counts a slot as one that is being stopped (tasks is 1), or no longer (-1).
func (slot *Slot) countPreempted(tasks int) {
	room := slot.load().Times(tasks)
	slot.preempted, slot.node.leaving = tasks > 0, slot.node.leaving.Add(room)
	for _, book := range slot.Demand.user.books {
		book.preempted = book.preempted.Add(room)
	}
}

// shareWith is the share by which the account would be ordered if it held more. Past use is added to the present
// share, but at most doubles it, so that nobody is kept below half of what others get.
func (s *Scheduler) shareWith(a *account, more resource.Room) float64 {
	share := a.used.Add(more).ShareOf(s.scale)
	return share + min(share, a.past.average)
}

func (s *Scheduler) rankUser(u *user) {
	s.remember(&u.account)
	u.rank.share, u.rank.past = s.shareWith(&u.account, resource.Room{}), u.past.average
	// For a user who is in many of the classes, it is cheaper to order them afresh than to move each.
	afresh := len(u.lines) > 1 && 8*len(u.lines) > len(u.queue.classes)
	for _, l := range u.lines {
		c, led := l.class, l.at == 0
		l.rank = u.rank
		c.lines.fix(l)
		if list := s.listOf(c); (led || l.at == 0) && !(afresh && list == &u.queue.classes) {
			list.fix(c)
		}
	}
	if afresh {
		u.queue.classes.reorder()
	}
}

func (s *Scheduler) rankQueue(q *queue) {
	s.remember(&q.account)
	if q.rank = s.rankWith(q, resource.Room{}); q.listed {
		q.parent.wanting.fix(q)
	}
}

// rankWith is where the queue would stand with more room. Below its guarantee its share is negative, which
// puts it before all queues that have theirs. A guarantee of devices alone does not, or it would put tasks first
// that use none.
func (s *Scheduler) rankWith(q *queue, more resource.Room) rank {
	at, used := q.rank, q.used.Add(more)
	at.past = q.past.average / q.Weight
	if q.floor.Basic() != (resource.Room{}) && q.floor.AsLimit().LeavesRoom(used) {
		at.share = used.ShareOf(q.floor) - 1
	} else {
		at.share = s.shareWith(&q.account, more) / q.Weight
	}
	return at
}

// rescale follows the cluster's size. It has the users ordered anew only once the size has
// moved by 1%. Doing so for every node that joins would cost nodes times users.
func (s *Scheduler) rescale() {
	if s.resized {
		s.resized = false
		if whole := s.withPorts(s.capacity); !whole.Sub(s.scale).Max(s.scale.Sub(whole)).Fits(s.scale.Part(0.01)) {
			s.scale, s.rankAt = whole, time.Time{}
		}
		s.reckon()
		s.rewindCleanups()
	}
}

// rankAll reckons every rank anew. It takes the users in a fixed order, so that equal events give equal plans.
func (s *Scheduler) rankAll() {
	s.rankAt = s.now.Add(s.FadeEvery())
	for _, top := range s.root.children {
		top.each(s.rankQueue)
	}
	for _, q := range s.queues {
		for _, name := range slices.Sorted(maps.Keys(q.users)) {
			u := q.users[name]
			s.rankUser(u)
			s.fitRations(u)
		}
		s.forgetFaded(q)
	}
}
