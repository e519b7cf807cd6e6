package cluster

import (
	"fmt"
	"slices"
	"time"

	"github.com/rung/rung/internal/indexes"
	"github.com/rung/rung/rmlite/errs"
)

// maxCancelledRanges bounds a stage's record.
const maxCancelledRanges = 5000

// CancelTasks ends some tasks of an array. It is no error that they have ended. Those that were never assigned get no
// record: they become ranges in their stage's, which Next passes over.
func (c *Cluster) CancelTasks(id uint64, stageName string, chosen indexes.Set, by string, now time.Time) error {
	c.now = now
	j := c.job(id)
	if j == nil {
		return nil
	}
	s, err := j.arrayNamed(stageName)
	if err != nil {
		return err
	}
	if beyond, found := chosen.NextInside(s.spec.Count); found {
		return errs.NotFound.Errorf("stage %q of job %d has no task %d; its tasks are 0 to %d", s.spec.Name, id, beyond, s.spec.Count-1)
	}
	return c.cancelTasks(s, chosen, "cancelled by "+by)
}

func (c *Cluster) cancelTasks(s *stage, chosen indexes.Set, reason string) error {
	if s.ended() || s.Stopping != undecided {
		return nil
	}
	dropped := indexes.Of(slices.Concat(s.dropped(), chosen.From(s.Next))...)
	if len(dropped) > maxCancelledRanges {
		return errs.Exhausted.Errorf("the cancelled tasks of a stage may make at most %d separate ranges; cancel whole ranges, or the job", maxCancelledRanges)
	}
	more := dropped.CountFrom(s.Next) - s.dropped().CountFrom(s.Next)
	s.Dropped = dropped
	*s.count(pending) -= more
	*s.count(cancelled) += more
	for _, index := range sortedKeys(s.tasks) {
		switch t := s.tasks[index]; {
		case !chosen.Has(index):
		case t.attempt() != nil:
			t.Cancelled = true
			c.save(t)
			c.stop(t, reason)
		default:
			c.finish(t, cancelled)
		}
	}
	c.saveStage(s)
	if s.Begun {
		c.offer(s)
		c.closeIfDone(s)
		c.advance(s.job)
	}
	return nil
}

// arrayNamed returns the stage of that name, or with none the job's only one, if its tasks can end one by one.
func (j *job) arrayNamed(name string) (*stage, error) {
	s := j.byName[name]
	if work := j.work(); name == "" && len(work) > 1 {
		return nil, errs.Invalid.Errorf("job %d has %d stages; name the task as STAGE/INDEX, such as %s/0", j.id, len(work), work[0].spec.Name)
	} else if name == "" {
		s = work[0]
	}
	switch {
	case s == nil:
		return nil, NoStage(j.id, name)
	case s.kind == service:
		return nil, errs.Precondition.Errorf("stage %q is a service, whose tasks would start again; use `rung scale %d`", s.spec.Name, j.id)
	case s.kind != array && s.kind != attachedTask, s == j.cleanup:
		return nil, errs.Precondition.Errorf("stage %q is not an array, so its tasks cannot be cancelled one by one; cancel job %d instead", s.spec.Name, j.id)
	}
	return s, nil
}

func (s *stage) dropped() indexes.Set { return s.Dropped }

// lacksCancelledTasks reports whether the stage cannot succeed, because some of its tasks were cancelled by themselves.
func (s *stage) lacksCancelledTasks() bool {
	return !s.kind.keepsTasks() && s.Summary.Tasks.Cancelled > 0
}

func (s *stage) cancelledTasks() string {
	return fmt.Sprintf("%d of %d tasks of %s were cancelled; `rung retry %d` runs them", s.Summary.Tasks.Cancelled, s.spec.Count, s.spec.Name, s.job.id)
}

// passOver gives a record to each task that the scheduler has passed over for a nearer one, since every task below
// Next has one unless it was dropped.
func (c *Cluster) passOver(s *stage, upTo uint32) {
	for from, to := range s.dropped().Gaps(s.Next, upTo) {
		for index := from; index < to; index++ {
			c.save(s.newTask(index))
		}
	}
}
