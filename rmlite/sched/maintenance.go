package sched

import (
	"time"

	"github.com/rung/rung/internal/lane"
)

// closesWithin reports whether a task with that time limit, started at a time, could still run when the node closes.
func (n *node) closesWithin(limit time.Duration, from time.Time) bool {
	return !n.ClosesAt.IsZero() && (limit <= 0 || n.ClosesAt.Sub(from) < limit)
}

// tooLateFor is true if none of the class's tasks would end before the node closes. Their limits are up to a fifth
// below the class's, so each demand is checked again by overruns.
func (s *Scheduler) tooLateFor(c *class, n *node) bool {
	return c.lane != lane.Cleanup && n.closesWithin(c.timeLimit-c.timeLimit/5, s.now)
}

func (s *Scheduler) overruns(d *Demand, n *node) bool {
	return d.ask.Lane != lane.Cleanup && n.closesWithin(d.ask.TimeLimit, s.now)
}
