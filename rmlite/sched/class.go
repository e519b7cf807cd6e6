package sched

import (
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// shape is all that decides whether a node has room for a demand's task.
type shape struct {
	size        resource.Room
	load        resource.Room // what a task adds to a share: its size and its ports, or nothing for a cleanup
	queue       *queue
	lane        lane.Lane
	gang        int
	apart       bool
	ports       int
	master      bool
	fixed       bool // it may not be preempted
	front       int64
	timeLimit   time.Duration
	cleanupUser string // the reserve is rationed by user
	constraints string
}

// class is the demands of one shape, in fair order.
type class struct {
	shape
	needs
	cursor  int // no node before this position in the log can start one of its tasks
	vacancy *vacancy

	at      int // its position among those that want room
	lines   ranking[*line]
	wants   int     // of its lines together
	demands int     // that are open and have it as their home
	only    *Demand // for the class of a demand that is set aside, or is promised room
	due     time.Time

	// A gang lacked room for at least `lacked` members when the log was `counted` long.
	lacked, counted int

	reservations []*reservation
	reservedFor  int // tasks
	replanAt     time.Time

	recallable []*Slot
	recalling  int
}

// A vacancy has two cursors that the classes of one size share. No node before the first in the log has that much
// free, and none before the second has that much beside what is reserved.
type vacancy struct{ free, unreserved int }

func (c *class) position() *int { return &c.at }

func (c *class) head() *Demand { return c.lines[0].demands[0] }

// sameUser reports whether one user is first in both classes.
func (c *class) sameUser(other *class) bool {
	return c.lines[0].rank.serial == other.lines[0].rank.serial
}

// unit is the number of tasks that start at once.
func (c *class) unit() int { return max(1, c.gang) }

// heldBy is how many tasks of the shape some room on one node holds.
func (s *shape) heldBy(room resource.Room) int {
	if s.apart {
		return min(1, room.Holds(s.size))
	}
	return room.Holds(s.size)
}

func (c *class) rewind() { c.cursor, c.lacked = 0, 0 }

// before is the whole order of service, for two classes that both want room.
func (c *class) before(other *class) bool {
	switch {
	case c.lane == lane.Cleanup || other.lane == lane.Cleanup:
	case c.front != other.front:
		return c.front > other.front
	case c.queue != other.queue:
		own, others := rivals(c.queue, other.queue)
		return own.before(others)
	case c.lines[0].rank != other.lines[0].rank:
		return c.lines[0].before(other.lines[0])
	}
	return c.head().before(other.head())
}

func (s *Scheduler) classFor(d *Demand) *class {
	ask := &d.ask
	key := shape{size: ask.Size, queue: d.user.queue, lane: ask.Lane, gang: ask.Gang, apart: ask.Apart, ports: ask.Ports, master: ask.Master}
	if ask.Lane == lane.Cleanup {
		key.timeLimit, key.cleanupUser = ask.TimeLimit, ask.User
	} else {
		key.front = ask.Front
		key.timeLimit, key.fixed, key.load = roundUp(ask.TimeLimit), !ask.Preemptible, withPorts(ask.Size, ask.Ports)
	}
	if ask.Node != "" || len(ask.Labels)+len(ask.Mounts)+len(ask.Features)+len(ask.Avoid) > 0 {
		key.constraints = fmt.Sprintf("%q%q%q%q%q", ask.Node, ask.Labels, ask.Mounts, ask.Features, ask.Avoid)
	}
	c := s.shared[key]
	if c == nil {
		c = &class{shape: key, needs: s.needsOf(*ask)}
		s.addClass(c)
		s.shared[key] = c
	}
	return c
}

// roundUp adds less than a quarter to a time limit, so that similar limits share a class.
func roundUp(limit time.Duration) time.Duration {
	step := time.Duration(1) << max(0, bits.Len64(uint64(max(limit, 0)))-3)
	return max(limit, (limit + step - 1).Truncate(step))
}

// addClass also drops unused classes now and then. They are not dropped at once, because a class that is used
// again soon has a cursor worth keeping.
func (s *Scheduler) addClass(c *class) {
	if len(s.classes) >= s.sweepAt {
		s.classes = slices.DeleteFunc(s.classes, func(old *class) bool {
			unused := old.demands == 0 && (old.only == nil || old.only.class != old) && len(old.recallable) == 0
			if unused && old.only == nil {
				delete(s.shared, old.shape)
			}
			return unused
		})
		s.sweepAt = 2*len(s.classes) + 64
		clear(s.vacancies)
		for _, kept := range s.classes {
			s.vacancies[kept.size] = kept.vacancy
		}
	}
	if c.vacancy = s.vacancies[c.size]; c.vacancy == nil {
		c.vacancy = &vacancy{}
		s.vacancies[c.size] = c.vacancy
	}
	s.classes = append(s.classes, c)
}

// listOf is the list in which the class stands while it wants room.
func (s *Scheduler) listOf(c *class) *ranking[*class] {
	if c.lane == lane.Cleanup {
		return &s.cleanups
	}
	return &c.queue.classes
}

// firstWanting returns the first class that wants room, suits, and goes before best. Failing that it returns best,
// which may be nil.
func (s *Scheduler) firstWanting(best *class, suits func(*class) bool) *class {
	best = s.cleanups.first(best, suits)
	if best = s.firstFront(best, suits); best != nil && (best.lane == lane.Cleanup || best.front != 0) {
		return best
	}
	return s.root.first(best, suits)
}

func (s *Scheduler) move(d *Demand, to *class) {
	if wants := d.wants; d.class != to {
		s.setWants(d, 0)
		d.class = to
		s.setWants(d, wants)
	}
}

// setAside gives a demand that declined every node with room a class of its own, so that those behind it go on.
func (s *Scheduler) setAside(d *Demand) {
	if d.declinedAt.IsZero() {
		d.declinedAt = s.now
	}
	c := s.classOfOne(d)
	s.move(d, c)
	s.reviewBy(c, s.relentsAt(d))
}

func (s *Scheduler) classOfOne(d *Demand) *class {
	c := &class{shape: d.home.shape, needs: d.home.needs, cursor: d.home.cursor, only: d}
	s.addClass(c)
	return c
}

// reconsider has a demand that was set aside look again at the nodes that it declined. It stays aside only to
// keep room that is reserved for it.
func (s *Scheduler) reconsider(d *Demand) {
	if len(d.class.reservations) == 0 {
		s.move(d, d.home)
	} else if d.class != d.home {
		d.class.rewind()
		s.reviewBy(d.class, s.relentsAt(d))
	}
}
