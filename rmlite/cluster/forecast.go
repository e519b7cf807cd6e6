package cluster

import (
	"maps"
	"slices"
	"time"

	"github.com/rung/rung/rmlite/forecast"
)

// mostForecast bounds the stages in a scene, which is gathered in the loop.
const mostForecast = 50_000

// WaitsForRoom reports whether the scheduler has a task of the job that is not its cleanup.
func (c *Cluster) WaitsForRoom(id uint64) bool {
	j := c.job(id)
	return j != nil && slices.ContainsFunc(j.stages, func(s *stage) bool {
		if s.onDemand != nil {
			return slices.ContainsFunc(slices.Collect(maps.Values(s.onDemand.wants)), func(w *want) bool { return w.demand.Waiting() > 0 })
		}
		return s != j.cleanup && s.demand != nil && s.demand.Waiting() > 0
	})
}

// Scene returns what a forecast starts from, unless there is too much of it.
func (c *Cluster) Scene(now time.Time) (scene forecast.Scene, ok bool) {
	c.now = now
	if len(c.demands) > mostForecast {
		return scene, false
	}
	scene = forecast.Scene{
		Now: now, Scheduler: c.sched.Snapshot(slices.Collect(maps.Keys(c.demands)), now),
		Stages: map[forecast.StageID]forecast.Stage{}, Recent: c.recent.Clone(),
	}
	for _, s := range c.demands {
		c.describeFrom(s, scene.Stages)
	}
	for _, n := range c.nodes {
		if !n.drainsChangeAt.IsZero() {
			scene.Changes = append(scene.Changes, c.plannedChanges(n)...)
		}
	}
	return scene, true
}

// noteBegun lets forecasts expect more stages like this one.
func (c *Cluster) noteBegun(s *stage) {
	if s.demand != nil && s != s.job.cleanup && !s.kind.isService() {
		c.recent.Began(s.demand.Ask(), s.demand.Waiting(), c.now)
	}
}

// noteFinished lets forecasts learn how much of their time limits tasks use. A cleanup's is seldom its user's choice.
func (c *Cluster) noteFinished(t *task) {
	if s := t.stage; s.spec.TimeLimit != nil && s != s.job.cleanup && t.Summary.State != cancelled {
		if ran := t.last().GetResult().GetUsage().GetWallTime().AsDuration(); ran > 0 {
			c.recent.Ended(int(t.Summary.Index), ran, s.spec.TimeLimit.AsDuration())
		}
	}
}

// describeFrom notes what is known of a stage and of those that follow it.
func (c *Cluster) describeFrom(s *stage, into map[forecast.StageID]forecast.Stage) {
	for s != nil {
		known, next := forecast.Stage{Endless: s.kind.isService()}, s.next()
		if counts := s.Summary.Tasks; counts.Succeeded > 0 {
			known.Usual = s.Summary.Usage.GetWallTime().AsDuration() / time.Duration(counts.Succeeded+counts.Failed)
		}
		if next != nil {
			known.Next, known.NextTasks = new(c.ask(next, next.spec).Detached()), int(next.Summary.Tasks.Pending)
		}
		if known != (forecast.Stage{}) {
			into[forecast.StageID{Job: s.job.id, Stage: int(s.Summary.Number)}] = known
		}
		s = next
	}
}

// next is the stage whose tasks will wait for room once this one has succeeded, or nil.
func (s *stage) next() *stage {
	j := s.job
	for number := s.Summary.Number + 1; number < j.ordered && j.Summary.Hold == nil && j.Outcome == undecided; number++ {
		if next := j.stages[number]; !next.ended() && next.Summary.Tasks.Pending > 0 {
			return next
		}
	}
	return nil
}

// plannedChanges tells how the node will look to the scheduler after each start, deadline and end among its drains.
func (c *Cluster) plannedChanges(n *node) (changes []forecast.NodeChange) {
	defer func(now time.Time) { c.now = now }(c.now)
	for at := n.drainsChangeAt; !at.IsZero(); at = c.nextDrainChange(n) {
		c.now = at
		changes = append(changes, forecast.NodeChange{At: at, Node: c.describe(n), Evicts: c.pastDeadline(n)})
	}
	return changes
}
