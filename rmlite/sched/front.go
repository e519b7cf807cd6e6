package sched

// A job that an admin has moved to the front has classes of its own. They stand in their queue like any other, and
// also in the scheduler's short list of fronts, which is served before the queues are.

// firstFront returns the first class at the front that suits and goes before best. Failing that it returns best.
func (s *Scheduler) firstFront(best *class, suits func(*class) bool) *class {
	for _, c := range s.fronts {
		if (best == nil || c.before(best)) && suits(c) {
			best = c
		}
	}
	return best
}

// listFront follows a change in whether the class wants room.
func (s *Scheduler) listFront(c *class, wants bool) {
	if c.front == 0 {
		return
	}
	if s.fronts = without(s.fronts, c); wants {
		s.fronts = append(s.fronts, c)
	}
}
