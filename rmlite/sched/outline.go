package sched

import "github.com/rung/rung/internal/resource"

// Outline is what a master is told of the cluster.
type Outline struct {
	// Nodes counts those in service. Largest has the most of each resource that any known node offers.
	Nodes   int
	Largest resource.Room
	// Free is what no task holds, within the cap of the master's queue.
	Free resource.Room
}

// Outline describes the cluster to a master in a queue. It goes over the nodes only if one has changed.
func (s *Scheduler) Outline(queue string) Outline {
	if s.outline == nil {
		s.outline = &Outline{}
		for _, n := range s.nodes {
			s.outline.Largest = s.outline.Largest.Max(n.Room)
			if !n.Away {
				s.outline.Nodes++
			}
		}
	}
	outline := *s.outline
	outline.Free = s.total.Sub(s.root.used)
	if q := s.findQueue(queue); q != nil {
		for _, a := range q.caps {
			outline.Free = a.limit.Trim(outline.Free.Add(a.used)).Sub(a.used)
		}
	}
	outline.Free = outline.Free.Max(resource.Room{})
	return outline
}
