// Package sched decides which waiting task runs next, and on which node. It does no I/O and reads no clock: the
// RM tells it of nodes, demands and ended tasks from one goroutine, and carries out the Plan that Schedule returns.
//
// Two structures keep a placement cheap however large the cluster is. Demands that look alike to a node share a
// class, which keeps them in fair order. Nodes stand in a log in the order in which they last changed, and each
// class has a cursor in that log, so it never looks twice at a node that had no room for it.
//
// Who goes first is in queue.go, share.go and line.go; what fits is in fit.go and limits.go; and who takes room from
// whom is in apportion.go, preempt.go and evict.go. Room for large tasks is in reserving.go and backfill.go, and for
// masters' tasks in masters.go and deadlock.go.
package sched

import (
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// reviewEvery is how often decisions that rest on estimates, or on an Ask's Barred, are made again.
const reviewEvery = time.Second

// Scheduler holds the nodes, the waiting tasks and the placed ones. It is not safe for concurrent use.
type Scheduler struct {
	config          Config
	root            *queue
	queues          []*queue             // the leaves
	leaves, parents map[string]*queue    // by full name
	guaranteed      []resource.Dimension // the resources of which any queue has a guarantee

	byName   map[string]*node
	nodes    []*node
	racks    []*rack
	hosts    map[string]*host
	log      []*node       // each node once, at its latest change; nil where it stood before
	total    resource.Room // of the nodes that accept work
	pool     pool
	capacity resource.Room // of the nodes that are not lost
	scale    resource.Room // the capacity by which ranks were last reckoned, with ports
	resized  bool          // the queues' terms have yet to follow the capacity
	rankAt   time.Time     // when all ranks are next reckoned
	outline  *Outline      // nil once a node has changed

	shared     map[shape]*class
	vacancies  map[resource.Room]*vacancy
	classes    []*class
	timed      []*class        // those that have a review due
	sweepAt    int             // the number of classes at which unused ones are dropped
	cleanups   ranking[*class] // those with a cleanup to place; the other lanes' are in their queues
	fronts     []*class        // those at the front that want room
	backlogged []*class        // those that may have a slot to recall
	hungry     []*node         // may have space in their backlogs

	parked         []*line
	swept, unswept int // the position of the sweep among them, and how many it has yet to look at since a change
	sweepBudget    int
	nextSweep      time.Time

	sharesFound, sharesAt time.Time // when users' shares were last worked out, and when they next will be
	sharesEvery           time.Duration

	firstPort uint32
	ports     int // in the range

	overflows map[string]overflow // by user

	masterOf        map[uint64]*Slot // by job
	clearings       []clearing
	reviewMastersAt time.Time

	reservations int
	waiting      [lane.Count]int
	serial       uint64 // orders demands and users by arrival
	turn         uint64 // orders placements

	now     time.Time
	wake    time.Time
	changed bool
	plan    Plan
	pass    uint64 // counts the calls of serve
}

// Plan is what the caller of Schedule must do.
type Plan struct {
	// Place holds new slots to dispatch, in order. A gang's slots are adjacent.
	Place []*Slot
	// Recall holds slots to ask back from a node's backlog. The answer is Release and Requeue, or Started.
	Recall []*Slot
	// Preempt holds slots to stop. Each is named once, and holds its room until it is released.
	Preempt []*Slot
}

// New returns a scheduler with no nodes and no ports. The configuration must be valid.
func New(config Config) *Scheduler {
	s := &Scheduler{
		leaves: map[string]*queue{}, byName: map[string]*node{}, hosts: map[string]*host{},
		shared: map[shape]*class{}, vacancies: map[resource.Room]*vacancy{}, masterOf: map[uint64]*Slot{}, overflows: map[string]overflow{},
	}
	s.Configure(config)
	return s
}

// Schedule places up to `most` tasks, or more to complete a gang. If it stops at `most`, NextWake is now.
func (s *Scheduler) Schedule(now time.Time, most int) Plan {
	s.now = now
	if s.reached(s.wake) {
		s.review()
	}
	if !s.changed {
		return Plan{}
	}
	s.rescale()
	if !now.Before(s.rankAt) {
		s.rankAll()
	}
	// A placement can end a reservation, and so free room for a class whose turn has passed.
	for s.changed && len(s.plan.Place) < most {
		s.changed = false
		s.serveCleanups(most)
		s.serve(most)
		if !s.changed {
			s.sweepParked()
		}
		if !s.changed {
			s.fillBacklogs(most)
		}
	}
	if s.changed = len(s.plan.Place) >= most; !s.changed {
		s.recallToFreeNodes()
		search := victimSearch{s: s}
		s.enforceGuarantees(&search)
		s.enforceShares(&search)
		s.reviewMasters()
		s.reviewPool()
	}
	plan := s.plan
	s.plan = Plan{}
	return plan
}

// NextWake is when Schedule should next be called if nothing else happens. It is zero if only an event can
// change anything, and not in the future if there is more to do now.
func (s *Scheduler) NextWake() time.Time {
	if s.changed {
		return s.now
	}
	return s.wake
}

func (s *Scheduler) serveCleanups(most int) {
	for len(s.plan.Place) < most {
		c := s.cleanups.first(nil, s.ready)
		if c == nil {
			return
		}
		s.placeHead(c)
	}
}

// serve gives each turn to the queue that stands lowest, until none has a task that fits.
func (s *Scheduler) serve(most int) {
	s.pass++
	for len(s.plan.Place) < most {
		c := s.firstFront(nil, s.ready)
		if c == nil {
			c = s.firstReady(s.root)
		}
		if c == nil {
			return
		}
		s.placeHead(c)
	}
}

// placeHead places the next task or gang of a ready class, unless its demand declines the nodes that have room,
// or the room is reserved for a larger task instead.
func (s *Scheduler) placeHead(c *class) {
	d := c.head()
	n := s.choose(d)
	if n == nil || c.gang > 0 && s.lacking(c, d) > 0 {
		s.setAside(d)
		return
	}
	if !c.fitsReserve(n) && s.reserveInstead(c, n) {
		return
	}
	s.place(d, n, false)
	if c.apart {
		d.taken = map[*node]bool{}
	}
	for range c.gang - 1 {
		if c.apart {
			d.taken[n] = true
		}
		n = s.choose(d)
		s.place(d, n, false)
	}
	d.taken = nil
	if c.gang > 0 {
		s.cancelReservations(c) // Until now, they gave its members their rank among the nodes' other reservations.
	}
	s.refresh(d)
	if len(d.window.tasks) > 0 {
		s.reconsider(d) // The task that came into the window may want a node that was declined.
	}
}

// reached reports whether a timer is set and has run out.
func (s *Scheduler) reached(timer time.Time) bool { return !timer.IsZero() && !s.now.Before(timer) }

// earlier returns the earlier of two timers, either of which may be unset.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// later returns the later of two times.
func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// reviewBy has the class reviewed no later than at.
func (s *Scheduler) reviewBy(c *class, at time.Time) {
	if c.due.IsZero() && !at.IsZero() {
		s.timed = append(s.timed, c)
	}
	c.due = earlier(c.due, at)
	s.wake = earlier(s.wake, at)
}

// review makes again the decisions that time alone can change.
func (s *Scheduler) review() {
	timed := s.timed
	s.wake, s.changed, s.timed = time.Time{}, true, nil
	for _, c := range timed {
		due := c.due
		if c.due = (time.Time{}); !s.reached(due) {
			s.reviewBy(c, due)
			continue
		}
		s.reviewReservations(c)
		s.recallStale(c)
		if c.only != nil && c.only.class == c {
			s.reconsider(c.only)
		}
	}
}
