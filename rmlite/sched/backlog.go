package sched

import (
	"slices"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

const (
	// A demand's tasks are short once shortAfter of them have ended, and of late in under shortTask.
	shortAfter = 3
	shortTask  = 250 * time.Millisecond
	// backlogCovers is how long a backlog should keep a node busy: several round trips, each with a commit.
	backlogCovers = 50 * time.Millisecond
	// backlogStale is how long a slot stays in a backlog behind tasks that were not short after all.
	backlogStale = time.Second
)

func (d *Demand) short() bool {
	return d.ended >= shortAfter && d.mean < shortTask && d.ask.Lane == lane.Work && d.ask.Gang == 0 && !d.ask.Master && !d.ask.NoBacklog
}

// offerBacklog notes that the node may have space in its backlog.
func (s *Scheduler) offerBacklog(n *node) {
	if !n.hungry && n.runsShortTasks() {
		n.hungry = true
		s.hungry = append(s.hungry, n)
	}
}

func (n *node) runsShortTasks() bool { return n.brief != resource.Room{} }

// fillBacklogs runs after all that fits has been placed. The nodes take turns, a task at a time.
func (s *Scheduler) fillBacklogs(most int) {
	for len(s.hungry) > 0 && len(s.plan.Place) < most {
		s.hungry = slices.DeleteFunc(s.hungry, func(n *node) bool {
			n.hungry = len(s.plan.Place) >= most || s.extendBacklog(n)
			return !n.hungry
		})
	}
}

// extendBacklog adds one task if the very next in turn for this node is short. If it is not, the backlog runs
// dry, and that task gets the room. A node would run a backlog in room that a master holds, since it knows nothing of that.
func (s *Scheduler) extendBacklog(n *node) bool {
	if len(n.backlog) >= s.config.Backlog || n.isReserved() || n.unlaunched > 0 || n.Limit > 0 || n.failing || !n.runsShortTasks() {
		return false
	}
	eligible := func(c *class) bool {
		return s.couldRun(c, n) && s.portsFor(c, n) > 0 && s.mayGrow(c, c.unit()) && s.welcome(c.only, n)
	}
	next := s.firstWanting(nil, eligible)
	if next == nil {
		return false
	}
	d := next.head()
	if !d.short() || !s.welcome(d, n) || len(n.backlog) >= d.depthOn(n) {
		return false
	}
	for _, l := range d.user.lines {
		if c := l.class; c.lane == lane.Work && s.overdue(c, next) && eligible(c) {
			return false
		}
	}
	s.place(d, n, true)
	s.refresh(d)
	return true
}

// depthOn is how many of the demand's tasks the node gets through in backlogCovers.
func (d *Demand) depthOn(n *node) int {
	abreast := min(n.brief.Add(n.free()).Holds(d.ask.Size), maxBacklog)
	each := max(d.mean, time.Microsecond)
	return int((time.Duration(abreast)*backlogCovers + each - 1) / each)
}

func (s *Scheduler) addToBacklog(slot *Slot) {
	slot.node.backlog = append(slot.node.backlog, slot)
	slot.countBacklog(1)
	s.listRecallable(slot)
}

func (s *Scheduler) listRecallable(slot *Slot) {
	c := slot.Demand.home
	slot.recallAt = len(c.recallable)
	c.recallable = append(c.recallable, slot)
	if len(c.recallable) == 1 && !slices.Contains(s.backlogged, c) {
		s.backlogged = append(s.backlogged, c)
	}
	s.reviewBy(c, slot.placedAt.Add(backlogStale))
}

// promote gives room to the backlog in order, as the node's launcher does.
func (s *Scheduler) promote(n *node) {
	for len(n.backlog) > 0 && n.backlog[0].size().Fits(n.free()) {
		slot := n.backlog[0]
		n.backlog = slices.Delete(n.backlog, 0, 1)
		slot.Backlog = false
		slot.countBacklog(-1)
		if !slot.started {
			slot.since = s.now
		}
		slot.unlist()
		n.admit(slot)
	}
}

// unlist makes the slot one that cannot be recalled.
func (slot *Slot) unlist() {
	if c, at := slot.Demand.home, slot.recallAt; at >= 0 {
		c.recallable = swapOut(c.recallable, at, func(moved *Slot) { moved.recallAt = at })
		slot.recallAt = -1
	}
}

func (s *Scheduler) recall(slot *Slot) {
	if slot.recallAt >= 0 {
		slot.unlist()
		slot.recalled = true
		slot.Demand.home.recalling++
		s.plan.Recall = append(s.plan.Recall, slot)
	}
}

func (s *Scheduler) endRecall(slot *Slot) {
	slot.unlist()
	if slot.recalled {
		slot.recalled = false
		slot.Demand.home.recalling--
		s.changed = true
	}
}

// recallToFreeNodes takes back as many slots as could start elsewhere now, those placed last first.
func (s *Scheduler) recallToFreeNodes() {
	s.backlogged = slices.DeleteFunc(s.backlogged, func(c *class) bool {
		if len(c.recallable) > 0 && s.hasPlace(c) {
			s.recallSome(c)
		}
		return len(c.recallable) == 0
	})
}

func (s *Scheduler) recallSome(c *class) {
	for len(c.recallable) > 0 {
		d := c.recallable[len(c.recallable)-1].Demand
		free := s.countPlaces(c, d, c.recalling+len(c.recallable))
		if free <= c.recalling {
			return
		}
		for last := len(c.recallable) - 1; last >= 0 && c.recallable[last].Demand == d && c.recalling < free; last-- {
			s.recall(c.recallable[last])
		}
	}
}

func (s *Scheduler) recallStale(c *class) {
	for i := len(c.recallable) - 1; i >= 0; i-- {
		slot := c.recallable[i]
		if stale := slot.placedAt.Add(backlogStale); s.reached(stale) {
			s.recall(slot)
		} else {
			s.reviewBy(c, stale)
		}
	}
}
