package sched

import "slices"

// Unqueue undoes a Requeue, if the index still waits.
func (s *Scheduler) Unqueue(d *Demand, index int) {
	if at := slices.IndexFunc(d.retries, func(r retry) bool { return r.index == index }); at >= 0 {
		d.dropRetry(at)
		s.addWaiting(d, -1)
		s.refresh(d)
	}
}

// CouldHoldGang reports whether the nodes that take work now would hold a demand's gang if the work on them ended.
func (s *Scheduler) CouldHoldGang(d *Demand) bool {
	places := 0
	for _, n := range s.nodes {
		if s.couldRun(d.home, n) && !d.barred(n) {
			if places += d.home.heldBy(n.Room); places >= d.ask.Gang {
				return true
			}
		}
	}
	return false
}
