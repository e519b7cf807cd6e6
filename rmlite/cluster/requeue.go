package cluster

import (
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
)

// Requeue stops an attempt in order to run its task again. One that has ended is left alone, so a repeat does no harm.
func (c *Cluster) Requeue(id *api.AttemptID, by string, now time.Time) error {
	c.now = now
	t := c.holding(id)
	if t == nil {
		return nil
	}
	s, reason := t.stage, "requeued by "+by
	switch {
	case s.spec.NoRerun:
		return errs.Precondition.Errorf("job %d was submitted never to run twice, so it cannot be requeued; cancel it and submit another", id.Job)
	case !s.movable() || s.kind.isAttached() || s.kind == onDemand:
		return errs.Precondition.New("a cleanup, an attached task and a master's on-demand task cannot be requeued; cancel the job and submit another")
	case s.Stopping != undecided:
	case s.kind.isGang():
		c.regroup(s, reason)
	default:
		t.Requeued = true
		c.save(t)
		c.stop(t, reason)
	}
	return nil
}

// discount makes a stop of any end that a requeued attempt came to by itself. A task that requeues itself exits at
// once, and so before its node has been told.
func (t *task) discount(result *api.Result) {
	if t.Requeued && result.Cause != api.Cause_CAUSE_NOT_STARTED && result.Cause != api.Cause_CAUSE_LOST {
		result.Cause = api.Cause_CAUSE_STOPPED
		result.FailedFilesBytes, result.OutputBytes = result.FailedFilesBytes+result.OutputBytes, 0
	}
	t.Requeued = false
}
