package sched

import (
	"fmt"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// pool is the counted resources of the whole cluster, such as licences. It is the cap of the root queue, so shares and
// preemption treat it like any cap. Every node seems to have all of it, unless it has a count of that name itself.
type pool struct {
	counts resource.Counts
	// awaited is the class for which counts are kept as they come free, since smaller tasks would take each at once.
	awaited  *class
	reviewAt time.Time
}

func (p *pool) room() resource.Room { return resource.Room{Counts: p.counts} }

// part is what some room has of the pool's resources.
func (p *pool) part(room resource.Room) resource.Room {
	return resource.Room{Counts: room.Counts.Among(p.counts)}
}

// Pool returns the cluster's own counted resources, and how many of them tasks hold.
func (s *Scheduler) Pool() (room, used resource.Room) { return s.pool.room(), s.pool.part(s.root.used) }

// configurePool follows plantQueues.
func (s *Scheduler) configurePool() {
	before := s.pool.room()
	s.pool = pool{counts: s.config.Resources}
	if now := s.pool.room(); now != (resource.Room{}) {
		s.root.cap = allowance{limit: now.AsLimit(), tally: &s.root.tally, queue: s.root}
		s.root.caps = []*allowance{&s.root.cap}
	}
	change := s.pool.room().Sub(before)
	s.total, s.capacity, s.resized = s.total.Add(change), s.capacity.Add(change), true
}

// lendPool shows the nodes a pool that has changed.
func (s *Scheduler) lendPool() {
	for _, n := range s.nodes {
		if to := n.Node; n.Room != n.own.Or(s.pool.room()) || n.pooled != s.pool.part(n.Room) {
			to.Room = n.own
			s.SetNode(to)
		}
	}
}

// fitsPool says why the pool could never serve the ask.
func (s *Scheduler) fitsPool(ask Ask) error {
	wanted := s.pool.part(ask.Size)
	switch {
	case wanted == resource.Room{}:
		return nil
	case ask.Lane == lane.Cleanup:
		return fmt.Errorf("asks for the cluster's %s, but a cleanup must never wait for other jobs' work; move that step to a stage", wanted.AsLimit())
	case s.pool.room().Holds(wanted) >= max(1, ask.Gang):
		return nil
	case ask.Gang > 1:
		return fmt.Errorf("is a gang of %d tasks with %s each; the cluster has %s", ask.Gang, wanted.AsLimit(), s.pool.room().AsLimit())
	}
	return fmt.Errorf("asks for %s; the cluster has %s", wanted.AsLimit(), s.pool.room().AsLimit())
}

// explainPool words the counts of the pool that are too few for more.
func (s *Scheduler) explainPool(more resource.Room) string {
	room, used := s.Pool()
	short := s.pool.part(more).Beyond(room.Sub(used).Sub(s.root.promised))
	if len(short) == 0 {
		return fmt.Sprintf("it needs %s, and those that are free are kept for a larger task that has waited longer", s.pool.part(more).AsLimit())
	}
	d := short[0]
	return fmt.Sprintf("it needs %s, and %d of the cluster's %d are in use", d.Words(more.Amount(d)), used.Amount(d), room.Amount(d))
}

// poolIsKept reports whether more for the class would take counts that are kept for another.
func (s *Scheduler) poolIsKept(c *class, more resource.Room) bool {
	k := s.pool.awaited
	if k == nil || k == c || len(k.lines) == 0 || len(c.lines) == 0 || c.isPromised() {
		return false
	}
	kept := k.load.Times(k.unit())
	contested := resource.Room{Counts: more.Counts.Among(kept.Counts)}
	return !s.root.cap.limit.Admits(s.root.used.Add(kept), contested) && s.outranks(k, c)
}

// reviewPool chooses the awaited class: the one that has lacked nothing but counts for longest, if the tasks that
// have them are expected to end in time.
func (s *Scheduler) reviewPool() {
	if s.pool.counts.IsZero() || s.root.waiting == 0 {
		return
	}
	if !s.now.Before(s.pool.reviewAt) {
		before := s.pool.awaited
		s.pool.awaited, s.pool.reviewAt = nil, s.now.Add(reviewEvery)
		var oldest *class
		for _, c := range s.classes {
			if s.awaitsPool(c) && (oldest == nil || c.head().servedAt.Before(oldest.head().servedAt)) {
				oldest = c
			}
		}
		if oldest != nil && s.pool.part(oldest.load.Times(oldest.unit())).Fits(s.poolComingFree(oldest)) {
			s.pool.awaited = oldest
		}
		s.changed = s.changed || s.pool.awaited != before
	}
	s.wake = earlier(s.wake, s.pool.reviewAt)
}

func (s *Scheduler) awaitsPool(c *class) bool {
	if len(c.lines) == 0 || c.load.Counts.IsZero() || s.now.Sub(c.head().servedAt) < s.config.GatherAfter {
		return false
	}
	more := c.load.Times(c.unit())
	for _, a := range c.queue.caps {
		if a.hasRoom(c, more) == a.isPool() {
			return false
		}
	}
	return s.mayGrowGivenRoom(c, more) && s.CouldFit(c.head().ask) == nil
}

// poolComingFree is the pool less what is held by tasks that the class should not wait for.
func (s *Scheduler) poolComingFree(c *class) resource.Room {
	room, patience := s.pool.room(), s.patience(c, c.head().servedAt)
	for _, n := range s.nodes {
		if n.used.Counts.IsZero() {
			continue
		}
		for _, slot := range n.slots {
			if slot.expectedLeft(s.now) > patience {
				room = room.Sub(s.pool.part(slot.size()))
			}
		}
	}
	return room
}
