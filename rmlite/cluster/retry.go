package cluster

import (
	"cmp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
)

// Redo says whether a retry runs a stage of a finished job, and if so whether all its tasks, or only those that did not
// succeed or whose outputs are damaged.
func Redo(parts *record.Parts, number int, spec *api.StageSpec) (all, some bool) {
	all, some = redoForItself(parts, number, spec)
	// What a master added is its own to ask for again.
	if spec.JobDirBytes > 0 && parts.Stages[number].Summary.Kind != api.StageKind_STAGE_KIND_ADDED && refillsJobDirs(parts) {
		return true, true
	}
	return all, some
}

func redoForItself(parts *record.Parts, number int, spec *api.StageSpec) (all, some bool) {
	stage := parts.Stages[number]
	kind := kindOf(parts.Spec, stage.Summary.Kind, spec)
	whole := kind.keepsTasks()
	switch stage.Summary.Kind {
	case api.StageKind_STAGE_KIND_CLEANUP:
		return true, true
	case api.StageKind_STAGE_KIND_SETUP:
		undone := parts.Spec.Cleanup != nil && (parts.Job.Outcome != succeeded || workIsDamaged(parts))
		return true, undone || lacking(parts, stage) || addedDamaged(parts, stage)
	case api.StageKind_STAGE_KIND_ADDED:
		// An on-demand stage is its master's to add again.
		parent := parts.Stages[stage.Parent]
		return whole, kind != onDemand && lacking(parts, stage) && (lacking(parts, parent) || addedDamaged(parts, parent))
	default:
		// An added stage runs only while the stage that added it does.
		again := addedDamaged(parts, stage)
		return whole || again, lacking(parts, stage) || again
	}
}

// lacking reports whether some of a stage's results are not there.
func lacking(parts *record.Parts, s *record.Stage) bool {
	return s.Summary.State != succeeded || len(parts.Damaged[s.Summary.Number]) > 0
}

func workIsDamaged(parts *record.Parts) bool {
	for number := range parts.Damaged {
		if parts.Stages[number].Summary.Kind != api.StageKind_STAGE_KIND_CLEANUP {
			return true
		}
	}
	return false
}

// addedDamaged reports whether a stage added one that has damaged outputs.
func addedDamaged(parts *record.Parts, parent *record.Stage) bool {
	for number := range parts.Damaged {
		if s := parts.Stages[number]; s.Summary.Kind == api.StageKind_STAGE_KIND_ADDED && s.Parent == parent.Summary.Number {
			return true
		}
	}
	return false
}

// Amend changes a finished job as a request for its retry asks. It touches only parts.
func (c *Cluster) Amend(parts *record.Parts, request *api.RetryRequest) error {
	job := parts.Spec
	for _, file := range request.Files {
		job.Files = append(slices.DeleteFunc(job.Files, func(old *api.File) bool { return old.Name == file.GetName() }), file)
	}
	if err := c.amendSecrets(parts, request); err != nil {
		return err
	}
	limits := &api.StageSpec{Size: request.Size, DiskBytes: request.DiskBytes, Pids: request.Pids}
	number := slices.IndexFunc(parts.Stages, func(s *record.Stage) bool {
		return s.Summary.State != succeeded && s.Summary.Kind != api.StageKind_STAGE_KIND_ADDED
	})
	if number < 0 || proto.Size(limits) == 0 && request.TimeLimit == nil {
		return jobspec.Normalize(job)
	}
	spec, summary := parts.Specs()[number], parts.Stages[number].Summary
	proto.Merge(spec, limits)
	spec.TimeLimit = cmp.Or(request.TimeLimit, spec.TimeLimit)
	if err := jobspec.Normalize(job); err != nil {
		return err
	}
	if saved := parts.Stages[number]; !proto.Equal(summary.Size, spec.Size) {
		saved.EarlierSizes = append(saved.EarlierSizes, &record.EarlierSize{Serial: c.counters.Serial, Size: summary.Size})
	}
	summary.Size = spec.Size
	return c.checkFit(job, summary.Kind, spec, parts.Job.Summary.User, parts.Job.Summary.Queue, nil)
}

// Retry reopens a job that failed, was cancelled or has damaged outputs. parts.Tasks has the stored tasks that Redo
// calls for, and ended the finished jobs among its WaitsFor.
func (c *Cluster) Retry(parts *record.Parts, requestID string, ended map[uint64]Ended, now time.Time) error {
	c.now = now
	saved := parts.Job
	summary := saved.Summary
	if summary.State == succeeded && len(parts.Damaged) == 0 {
		return errs.Precondition.Errorf("job %d succeeded, so there is nothing to retry; submit it again to repeat it", summary.Id)
	}
	if kindOf(parts.Spec, api.StageKind_STAGE_KIND_WORK, parts.Spec.Stages[0]) == remoteMaster {
		return errs.Precondition.Errorf("job %d was driven by a program outside the cluster; run that program again", summary.Id)
	}
	if err := cmp.Or(checkRefill(parts), c.checkOpens(parts), c.reenterQueue(parts), c.checkUser(summary.User, parts.Spec)); err != nil {
		return err
	}
	if err := c.checkAwaited(parts, ended); err != nil {
		return err
	}
	c.write(record.Delete(record.JobKey(summary.Id)))
	for _, key := range record.IndexKeys(summary) {
		c.write(record.Delete(key))
	}
	var reopened []int
	for number, spec := range parts.Specs() {
		if _, some := Redo(parts, number, spec); some {
			reopened = append(reopened, number)
		}
	}
	for _, number := range reopened {
		reopen(parts.Stages[number], parts.Tasks[uint32(number)])
	}
	saved.Retries++
	saved.RetryId, saved.Current, saved.Outcome, summary.CancelledBy = requestID, 0, undecided, 0
	summary.State, summary.Reason, summary.EndedAt, summary.Tasks, summary.Usage = pending, "", nil, nil, nil
	parts.Spec.Attached = false

	j := c.admit(parts)
	for _, s := range j.stages {
		for _, index := range sortedKeys(s.tasks) {
			c.write(record.Delete(record.StageTasks(j.id, s.Summary.Number) + record.Index(index)))
			c.save(s.tasks[index])
		}
	}
	c.start(j, ended)
	return nil
}

// reenterQueue holds the stages that a retry runs to the present terms of their queue.
func (c *Cluster) reenterQueue(parts *record.Parts) error {
	job := parts.Job.Summary
	queue, err := c.sched.QueueAgain(job.User, c.groupsOf(job.User), job.Queue)
	if err != nil {
		return errs.Precondition.Errorf("job %d cannot be retried in its queue, so submit it again: %w", job.Id, err)
	}
	for number, spec := range parts.Specs() {
		if _, some := Redo(parts, number, spec); !some {
			continue
		}
		part := parts.Stages[number].Summary.Kind
		if err := c.limitTime(parts.Spec, part, spec, queue, nil); err != nil {
			return err
		}
		if queue != job.Queue {
			if err := c.checkFit(parts.Spec, part, spec, job.User, queue, nil); err != nil {
				return err
			}
		}
	}
	job.Queue = queue
	return nil
}

func reopen(s *record.Stage, tasks []*record.Task) {
	s.Begun, s.Stopping, s.Regrouping, s.Tries, s.Failed, s.Dropped = false, undecided, false, nil, nil, nil
	summary := s.Summary
	summary.State, summary.EndedAt, summary.Failures = pending, nil, nil
	counts := &api.Counts{Pending: summary.Count - min(s.Next, summary.Count), Succeeded: s.Next - uint32(len(tasks))}
	for _, t := range tasks {
		t.Tries, t.Cancelled = nil, false
		if t.Summary.Index < summary.Count {
			t.Summary.State = pending
			counts.Pending++
		} else {
			t.Summary.State = cancelled // scaled away
			counts.Cancelled++
		}
	}
	summary.Tasks = counts
}
