package cluster

import (
	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
)

// A task keeps the files of one attempt that did not succeed: the latest that left any. They go when the task succeeds.

// setFailedFiles names that attempt, which may be nil, and has the files of the one before removed.
func (c *Cluster) setFailedFiles(t *task, id *api.AttemptID) {
	if old := t.Summary.FailedFiles; old != nil {
		c.write(record.UndecidedMark(old))
	}
	t.Summary.FailedFiles = id
}

// wantsFailedFiles is false once the task has been cancelled, since a cleanup must not wait for them.
// A gang that one member has failed keeps the others', which may hold the checkpoint for a retry.
func (t *task) wantsFailedFiles() bool {
	s := t.stage
	switch {
	case s.kind == onDemand:
		return t.Stopping == ""
	case t.Cancelled || t.Summary.Index >= s.spec.Count:
		return false
	default:
		return s.Stopping == undecided || s.kind.isGang() && s.Summary.Tasks.GetFailed() > 0
	}
}

// FailedFiles returns, by index, the attempts whose files are kept for those tasks of a stage that are not in history.
func (c *Cluster) FailedFiles(job uint64, stage uint32) map[uint32]*api.AttemptID {
	kept := map[uint32]*api.AttemptID{}
	if j := c.job(job); j != nil && int(stage) < len(j.stages) {
		for index, t := range j.stages[stage].tasks {
			if id := t.Summary.FailedFiles; id != nil {
				kept[index] = id
			}
		}
	}
	return kept
}
