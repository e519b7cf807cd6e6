package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

const (
	pending   = api.State_STATE_PENDING
	running   = api.State_STATE_RUNNING
	succeeded = api.State_STATE_SUCCEEDED
	failed    = api.State_STATE_FAILED
	cancelled = api.State_STATE_CANCELLED
	undecided = api.State_STATE_UNSPECIFIED
)

// job is an unfinished job.
type job struct {
	*record.Job
	id   uint64
	spec *api.JobSpec
	// locked says that no key opens its secrets.
	locked bool
	stages []*stage
	// ordered is how many of the stages run one after another: the setup and the work.
	ordered uint32
	cleanup *stage
	byName  map[string]*stage
	// openAdded is how many added stages have begun and not ended.
	openAdded int
	// These totals are checked against limits when a job or a stage is added.
	taskCount             uint64
	specBytes, addedBytes int
	// jobDirBytes is the most that any of its stages lets its directory hold.
	jobDirBytes int64
	// awaits has its unmet dependencies, of which WaitsFor stores the jobs. Views share the slice, so it is replaced
	// and never changed.
	awaits []*api.Dependency

	specStored bool
	// version counts changes of progress, so that a watcher can ask for what is new.
	version   uint64
	changed   bool
	watchers  int
	unwatched time.Time
}

func (j *job) ended() bool { return j.Summary.State.Ended() }
func (j *job) hot() bool   { return !j.ended() }

// added returns the stages that a master added.
func (j *job) added() []*stage {
	if j.cleanup != nil {
		return j.stages[j.ordered+1:]
	}
	return j.stages[j.ordered:]
}

// admit makes a job hot, which means that it is in memory. The job may be new, loaded or reopened.
func (c *Cluster) admit(parts *record.Parts) *job {
	c.sealSecrets(parts)
	j := &job{Job: parts.Job, id: parts.Job.Summary.Id, spec: parts.Spec, byName: map[string]*stage{}, unwatched: c.now}
	for number, spec := range parts.Specs() {
		s := j.addStage(parts.Stages[number], spec)
		for _, saved := range parts.Tasks[uint32(number)] {
			s.tasks[saved.Summary.Index] = &task{Task: saved, stage: s, due: c.now}
		}
	}
	c.jobs.ReplaceOrInsert(j)
	c.byID[j.id] = j
	owner := c.users[j.Summary.User]
	if owner == nil {
		owner = &user{names: map[string]int{}}
		c.users[j.Summary.User] = owner
	}
	owner.jobs++
	j.specBytes = proto.Size(j.spec)
	owner.specBytes += j.specBytes + j.addedBytes
	owner.names[j.Summary.Name]++
	j.awaits = Awaiting(j.Job, j.spec)
	for _, d := range j.awaits {
		c.dependents.add(j, d)
	}
	c.holdIfAsked(j)
	j.Summary.Priority = j.spec.Priority
	if j.spec.Attached {
		c.attached[j.id] = j
	}
	return j
}

func (j *job) addStage(saved *record.Stage, spec *api.StageSpec) *stage {
	s := &stage{Stage: saved, job: j, spec: spec, kind: kindOf(j.spec, saved.Summary.Kind, spec), tasks: map[uint32]*task{}}
	if s.kind != onDemand {
		s.spec = withCount(spec, saved.Summary.Count) // A service may have been scaled.
	}
	s.Summary.TimeLimit = spec.TimeLimit
	j.stages = append(j.stages, s)
	j.byName[spec.Name] = s
	j.taskCount += uint64(spec.Count)
	j.jobDirBytes = max(j.jobDirBytes, spec.JobDirBytes)
	switch saved.Summary.Kind {
	case api.StageKind_STAGE_KIND_SETUP, api.StageKind_STAGE_KIND_WORK:
		j.ordered++
	case api.StageKind_STAGE_KIND_CLEANUP:
		j.cleanup = s
	case api.StageKind_STAGE_KIND_ADDED:
		j.addedBytes += proto.Size(spec)
		if s.Begun && !s.ended() {
			j.openAdded++
		}
	}
	return s
}

// advance moves a job on as far as it can go: through its stages in order, then its cleanup, then its end.
func (c *Cluster) advance(j *job) {
	if j.ended() || j.mustWait() {
		return
	}
	for ; j.Current < j.ordered; j.Current++ {
		if !c.finishStage(j.stages[j.Current]) {
			return
		}
		c.save(j)
	}
	if j.Outcome == undecided {
		j.Outcome = succeeded
	}
	j.Summary.Hold, j.Summary.FrontAt = nil, nil // Neither applies to a cleanup.
	if j.cleanup != nil && !j.Dispatched {
		c.stopStage(j.cleanup, cancelled, "")
	}
	if j.cleanup != nil && !j.cleanup.ended() {
		c.begin(j.cleanup)
		return
	}
	c.end(j)
}

// finishStage takes an ordered stage as far as it can go, and reports whether nothing of it is left.
func (c *Cluster) finishStage(s *stage) bool {
	j := s.job
	if j.Outcome != undecided {
		c.stopStage(s, cancelled, j.Summary.Reason)
	}
	c.begin(s)
	if !s.ended() {
		return false
	}
	if s.Summary.State == failed && j.Outcome == undecided {
		j.Outcome, j.Summary.Reason = failed, s.failure()
		c.save(j)
	}
	if s.Summary.State == cancelled && j.Outcome == undecided {
		j.Outcome, j.Summary.Reason = cancelled, s.cancelledTasks()
		c.save(j)
	}
	if !s.swept {
		s.swept = true
		for _, child := range j.added() {
			if child.Parent == s.Summary.Number {
				c.stopStage(child, cancelled, fmt.Sprintf("stage %q, which added it, ended", s.spec.Name))
			}
		}
	}
	return j.openAdded == 0
}

func (c *Cluster) cancel(j *job, reason string) { c.abort(j, cancelled, reason) }

// abort stops a job's work, unless it is already known how that ends.
func (c *Cluster) abort(j *job, outcome api.State, reason string) {
	if j.Outcome != undecided {
		return
	}
	j.Outcome, j.Summary.Reason = outcome, reason
	c.save(j)
	for _, s := range j.added() {
		c.stopStage(s, cancelled, reason)
	}
	c.advance(j)
}

// end moves a job to history.
func (c *Cluster) end(j *job) {
	j.Summary.State, j.Summary.EndedAt = j.Outcome, timestamppb.New(c.now)
	if j.cleanup != nil && j.Dispatched && j.cleanup.Summary.State != succeeded {
		j.Summary.State = failed
		if j.Summary.Reason != "" {
			j.Summary.Reason += "; then "
		}
		j.Summary.Reason += j.cleanup.failure()
	}
	if j.Summary.State == succeeded {
		j.SealedLogins = nil // Only a retry would need them.
	}
	if j.Summary.State != cancelled {
		j.Summary.CancelledBy = 0
	}
	view := j.view(0)
	j.Summary.Tasks, j.Summary.Usage = view.Tasks, view.Usage
	c.out.Ended = append(c.out.Ended, view)
	c.save(j)
	for _, s := range j.stages {
		c.save(s)
	}
	c.forget(j)
	c.removeJobDirs(j)
	if j.spec.Notify && j.Summary.State == failed {
		c.alert(&record.Alert{
			Subject: fmt.Sprint(j.id), User: j.Summary.User, State: failed.Word(),
			Text: fmt.Sprintf("%s's job %d (%s) failed: %s", j.Summary.User, j.id, j.Summary.Name, j.Summary.Reason),
		})
	}
	c.tellDependents(j)
}

func (c *Cluster) forget(j *job) {
	c.jobs.Delete(j)
	delete(c.byID, j.id)
	delete(c.attached, j.id)
	for _, d := range j.awaits {
		c.dependents.remove(j, d)
	}
	c.blacklist.JobEnded(j.id)
	owner := c.users[j.Summary.User]
	owner.names[j.Summary.Name]--
	if owner.names[j.Summary.Name] == 0 {
		delete(owner.names, j.Summary.Name)
	}
	owner.specBytes -= j.specBytes + j.addedBytes
	owner.jobs--
	if owner.jobs == 0 {
		delete(c.users, j.Summary.User)
	}
}

func (j *job) appendOps(ops []store.Op) []store.Op {
	hot := record.HotJob(j.id)
	if !j.ended() {
		if !j.specStored {
			j.specStored = true
			ops = append(ops, record.Put(hot+record.PartSpec, j.spec))
		}
		return append(ops, record.Put(hot+record.PartJob, j.Job))
	}
	for _, key := range record.IndexKeys(j.Summary) {
		ops = append(ops, record.Mark(key))
	}
	return append(ops, record.Delete(hot+record.PartJob), record.Delete(hot+record.PartSpec),
		record.Put(record.JobKey(j.id), j.Job), record.Put(record.OldJob(j.id)+record.PartSpec, j.spec))
}

// sortedKeys gives a map's keys in order, so that the same events always have the same effects.
func sortedKeys[K cmp.Ordered, V comparable](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }
