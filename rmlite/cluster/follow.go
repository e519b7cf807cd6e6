package cluster

import (
	"fmt"
	"slices"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/indexes"
	"github.com/rung/rung/rmlite/record"
)

// A job follows another if each task of its first stage waits for its counterpart, the task with the same index in the
// other's last stage. Which of them wait is read off the other job, and is not stored. One whose counterpart ends
// without success is cancelled.

func isTaskByTask(d *api.Dependency) bool { return d.Kind == api.Dependency_KIND_TASK }

// follows returns the jobs that it still waits for task by task.
func (j *job) follows() (ids []uint64) {
	for _, d := range j.awaits {
		if isTaskByTask(d) {
			ids = append(ids, d.Job)
		}
	}
	return ids
}

// following reports whether the stage's tasks have counterparts.
func (s *stage) following() bool {
	return slices.ContainsFunc(s.job.awaits, isTaskByTask) && s == s.job.work()[0]
}

// unmatched returns the tasks of a stage whose counterparts have yet to succeed.
func (c *Cluster) unmatched(s *stage) indexes.Set {
	if !s.following() {
		return nil
	}
	var ranges []*api.IndexRange
	for _, id := range s.job.follows() {
		if other := c.job(id); other != nil {
			ranges = append(ranges, neverAssigned(other.last().Stage)...)
			for index := range other.last().tasks {
				ranges = append(ranges, one(index))
			}
		}
	}
	return indexes.Of(ranges...)
}

// isUnmatched is unmatched for one task.
func (c *Cluster) isUnmatched(s *stage, index uint32) bool {
	return slices.ContainsFunc(s.job.awaits, func(d *api.Dependency) bool {
		other := c.job(d.Job)
		return isTaskByTask(d) && other != nil && (index >= other.last().Next || other.last().tasks[index] != nil || other.last().dropped().Has(index))
	})
}

func one(index uint32) *api.IndexRange { return &api.IndexRange{First: index, Last: index} }

func neverAssigned(s *record.Stage) []*api.IndexRange {
	if s.Next >= s.Summary.Count {
		return s.Dropped
	}
	return append(slices.Clone(s.Dropped), &api.IndexRange{First: s.Next, Last: s.Summary.Count - 1})
}

// tellFollowers is called when a task has ended for good. It offers or cancels the tasks that wait for this one.
func (c *Cluster) tellFollowers(t *task) {
	other, index := t.stage.job, t.Summary.Index
	if t.stage != other.last() {
		return
	}
	for _, follower := range c.dependents.following(other.id) {
		j := follower.job
		switch s := j.work()[0]; {
		case j.ended() || index >= s.spec.Count:
		case t.Summary.State != succeeded:
			c.dropFollowing(j, other.id, one(index))
		case s.demand == nil || s.onHold() || s.dropped().Has(index) || c.isUnmatched(s, index):
		case index >= s.Next:
			c.sched.Offer(s.demand, int(index), int(index)+1, c.now)
		case s.tasks[index] != nil && s.tasks[index].attempt() == nil: // It was passed over.
			s.tasks[index].queued = false
			c.requeue(s.tasks[index])
		}
	}
}

// catchUp cancels the tasks of a job that has just become hot whose counterparts have already ended without success.
func (c *Cluster) catchUp(j *job, id uint64, last *record.Stage) {
	lost, counts := last.Dropped, last.Summary.Tasks
	if last.Stopping != undecided || last.Summary.State.Ended() {
		lost = neverAssigned(last)
	}
	for _, index := range last.Failed {
		lost = append(slices.Clip(lost), one(index))
	}
	if indexes.Of(lost...).CountFrom(0) < counts.Failed+counts.Cancelled {
		// Only history knows which tasks those are, so the whole job is cancelled.
		c.cancelFor(j, id, fmt.Sprintf("%d tasks of job %d, which it waited for task by task, had failed or were cancelled", counts.Failed+counts.Cancelled, id))
		return
	}
	c.dropFollowing(j, id, lost...)
}

func (c *Cluster) dropFollowing(j *job, other uint64, ranges ...*api.IndexRange) {
	if len(ranges) == 0 || j.Outcome != undecided {
		return
	}
	j.reviveWith(other)
	c.save(j)
	reason := fmt.Sprintf("the task of job %d that it waited for did not succeed", other)
	if err := c.cancelTasks(j.work()[0], indexes.Of(ranges...), reason); err != nil {
		c.cancel(j, fmt.Sprintf("too many of the tasks of job %d that it waited for did not succeed", other))
	}
}

// countUnmatched is how many of a stage's pending tasks wait for their counterparts.
func (c *Cluster) countUnmatched(s *stage) uint32 {
	if !s.following() {
		return 0
	}
	return indexes.Of(slices.Concat(c.unmatched(s), s.dropped())...).CountFrom(0) - s.dropped().CountFrom(0)
}
