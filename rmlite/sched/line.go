package sched

import (
	"iter"
	"slices"
	"time"
)

const (
	// kindsInView is how many of a user's lines compete for room at once. It bounds what one user can add to the
	// cost of placing another's task.
	kindsInView = 32
	// In each sweepEvery, the lines beyond those may look at sweepNodes nodes. Each counts as lookCost nodes itself.
	sweepEvery = 100 * time.Millisecond
	sweepNodes = 100_000
	lookCost   = 100
)

// line is one user's demands within a class.
type line struct {
	rank     rank // a copy of the user's, to save a pointer in each comparison
	at       int  // its position in the class's lines, or in the user's later ones
	class    *class
	user     *user
	demands  ranking[*Demand]
	wants    int
	state    lineState
	parkedAt int // its position in the scheduler's parked lines
}

type lineState int

const (
	detached lineState = iota
	// listed stands in its class, and competes for room.
	listed
	// capped is in view, but its user's cap has no room for it.
	capped
	// parked is behind kindsInView other lines of its user. It gets only room that would otherwise idle.
	parked
)

// kinds has a user's lines, by their state.
type kinds struct {
	lines, capped []*line
	later         ranking[*laterLine]
	laterIn       map[*class]*line
}

func (l *line) before(other *line) bool { return l.rank.before(other.rank) }
func (l *line) position() *int          { return &l.at }

// precedes orders the lines of one user.
func (l *line) precedes(other *line) bool { return l.demands[0].before(other.demands[0]) }

// laterLine is a parked line, ordered among its user's.
type laterLine line

func (l *laterLine) before(other *laterLine) bool { return (*line)(l).precedes((*line)(other)) }
func (l *laterLine) position() *int               { return &l.at }

// allLines yields the user's lines in every state.
func (k *kinds) allLines() iter.Seq[*line] {
	return func(yield func(*line) bool) {
		for _, inView := range [][]*line{k.lines, k.capped} {
			for _, l := range inView {
				if !yield(l) {
					return
				}
			}
		}
		for _, l := range k.later {
			if !yield((*line)(l)) {
				return
			}
		}
	}
}

func (k *kinds) lineIn(c *class) *line {
	for _, inView := range [][]*line{k.lines, k.capped} {
		for _, l := range inView {
			if l.class == c {
				return l
			}
		}
	}
	return k.laterIn[c]
}

// setWants says how many of the demand's tasks could start, and so puts it in a line or takes it out.
func (s *Scheduler) setWants(d *Demand, wants int) {
	c, l, more := d.class, d.line, wants-d.wants
	if more == 0 {
		return
	}
	if l == nil {
		if l = d.user.lineIn(c); l == nil {
			l = &line{class: c, user: d.user}
		}
	}
	if d.wants, l.wants = wants, l.wants+more; l.state == listed {
		c.wants += more
	}
	switch {
	case d.line == nil:
		d.line = l
		l.demands.add(d)
		s.reorder(l)
	case wants == 0 && len(l.demands) == 1:
		s.detach(l)
		d.line, l.demands = nil, nil
		s.balance(d.user)
	case wants == 0:
		d.line = nil
		l.demands.remove(d)
		s.reorder(l)
	}
	s.trimReservations(c)
}

// reorder follows a change in which demands a line has.
func (s *Scheduler) reorder(l *line) {
	switch l.state {
	case detached:
		s.show(l)
	case listed:
		s.listOf(l.class).fix(l.class)
	case parked:
		l.user.later.fix((*laterLine)(l))
	case capped:
	}
	s.balance(l.user)
}

// show brings a line into view.
func (s *Scheduler) show(l *line) {
	c, u := l.class, l.user
	s.detach(l)
	if !s.withinRations(u, c, c.unit()) {
		l.state, u.capped = capped, append(u.capped, l)
		return
	}
	l.state, l.rank, u.lines = listed, u.rank, append(u.lines, l)
	c.wants += l.wants
	if c.lines.add(l); len(c.lines) == 1 {
		s.listOf(c).add(c)
		s.listFront(c, true)
		c.queue.relist()
	} else {
		s.listOf(c).fix(c)
	}
	s.changed = true
}

func (s *Scheduler) park(l *line) {
	u := l.user
	s.detach(l)
	if u.laterIn == nil {
		u.laterIn = map[*class]*line{}
	}
	u.later.add((*laterLine)(l))
	l.state, l.parkedAt, u.laterIn[l.class] = parked, len(s.parked), l
	s.parked = append(s.parked, l)
	s.unswept = len(s.parked)
}

// detach takes a line out of every list that it stands in.
func (s *Scheduler) detach(l *line) {
	c, u := l.class, l.user
	switch l.state {
	case listed:
		u.lines = without(u.lines, l)
		c.wants -= l.wants
		if len(c.lines) == 1 {
			s.listOf(c).remove(c)
			s.listFront(c, false)
			c.queue.relist()
		}
		if c.lines.remove(l); len(c.lines) > 0 {
			s.listOf(c).fix(c)
		}
		s.trimReservations(c)
	case capped:
		u.capped = without(u.capped, l)
	case parked:
		u.later.remove((*laterLine)(l))
		delete(u.laterIn, c)
		s.parked = swapOut(s.parked, l.parkedAt, func(moved *line) { moved.parkedAt = l.parkedAt })
		s.unswept = len(s.parked)
	case detached:
	}
	l.state = detached
}

// fitRations lists those of the user's lines in view that the user's caps have room for, and no others.
func (s *Scheduler) fitRations(u *user) {
	for _, inView := range []*[]*line{&u.lines, &u.capped} {
		for i := len(*inView) - 1; i >= 0; i-- {
			if l := (*inView)[i]; s.withinRations(u, l.class, l.class.unit()) != (l.state == listed) {
				s.show(l)
			}
		}
	}
}

// balance keeps the user's first lines in view, and parks the others. One for which tasks are being preempted stays.
func (s *Scheduler) balance(u *user) {
	for len(u.later) > 0 || len(u.lines)+len(u.capped) > kindsInView {
		var last *line
		inView := 0
		for l := range u.allLines() {
			if l.state == parked {
				break
			}
			if !l.class.isPromised() {
				if inView++; last == nil || last.precedes(l) {
					last = l
				}
			}
		}
		switch waiting := len(u.later) > 0; {
		case waiting && inView < kindsInView:
			s.show((*line)(u.later[0]))
		case inView > kindsInView, waiting && (*line)(u.later[0]).precedes(last):
			s.park(last)
		default:
			return
		}
	}
}

// sweepParked runs when nothing in view fits. It goes round the parked lines at a bounded pace, and brings one into
// view that could start a task.
func (s *Scheduler) sweepParked() {
	if s.unswept > 0 && !s.now.Before(s.nextSweep) {
		s.nextSweep, s.sweepBudget = s.now.Add(sweepEvery), sweepNodes
	}
	for ; s.unswept > 0 && s.sweepBudget > 0; s.unswept-- {
		s.swept = (s.swept + 1) % len(s.parked)
		l := s.parked[s.swept]
		c, from := l.class, l.class.cursor
		if s.ready(c) && s.withinRations(l.user, c, c.unit()) {
			s.balance(l.user)
			s.show(l)
			return
		}
		s.sweepBudget -= lookCost + c.cursor - from
	}
	if s.unswept > 0 {
		s.wake = earlier(s.wake, s.nextSweep)
	}
}

// inOrder returns a copy of a list, sorted.
func inOrder[T comparable](list []T, before func(a, b T) bool) []T {
	return slices.SortedFunc(slices.Values(list), func(a, b T) int {
		switch {
		case a == b:
			return 0
		case before(a, b):
			return -1
		}
		return 1
	})
}
