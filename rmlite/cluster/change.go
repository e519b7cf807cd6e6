package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/errs"
)

// Cancel stops a job, or one of its added stages, or its cleanup. It is no error that they have ended.
// A client that is its job's master cancels that stage to say that it is done.
func (c *Cluster) Cancel(id uint64, stageName, by string, now time.Time) error {
	c.now = now
	j, reason := c.job(id), "cancelled by "+by
	if j == nil {
		return nil
	}
	if stageName == "" {
		j.Summary.CancelledBy = 0 // It is no longer wanted.
		c.cancel(j, reason)
		return nil
	}
	switch s := j.byName[stageName]; {
	case s == nil:
		return NoStage(id, stageName)
	case s.kind == remoteMaster:
		c.stopStage(s, succeeded, reason)
		c.advance(j)
		return nil
	case s.Summary.Kind == api.StageKind_STAGE_KIND_ADDED, s == j.cleanup && s.Begun:
		c.stopStage(s, cancelled, reason)
		c.advance(j)
		return nil
	default:
		return errs.Precondition.Errorf(
			"only an added stage, or a cleanup that is due, can be cancelled alone; cancel job %d instead", id)
	}
}

// Abort stops a job with a reason of the caller's. It ends as failed or as cancelled. It is no error that it has ended.
func (c *Cluster) Abort(id uint64, outcome api.State, reason string, now time.Time) {
	c.now = now
	if j := c.job(id); j != nil {
		c.abort(j, outcome, reason)
	}
}

// NoStage is the error for a stage that a job does not have.
func NoStage(job uint64, name string) error {
	return errs.NotFound.Errorf("job %d has no stage %q; `rung status %[1]d` lists them", job, name)
}

func ending(job uint64) error {
	return errs.Precondition.Errorf("job %d is not running, so it cannot be changed", job)
}

// AddStage adds a normalized stage, which lasts no longer than the stage that runs now.
func (c *Cluster) AddStage(id uint64, spec *api.StageSpec, now time.Time) (*api.Stage, error) {
	c.now = now
	j := c.job(id)
	if j == nil || j.Outcome != undecided || !j.stages[j.Current].Begun || j.stages[j.Current].ended() {
		return nil, ending(id)
	}
	if s := j.byName[spec.Name]; s != nil {
		if s.Summary.Kind != api.StageKind_STAGE_KIND_ADDED {
			return nil, &jobspec.Fault{Path: []string{"name"}, Message: fmt.Sprintf("job %d was submitted with a stage %q; choose another name", id, spec.Name)}
		}
		return proto.CloneOf(s.Summary), nil
	}
	owner := c.users[j.Summary.User]
	if err := cmp.Or(j.checkGrowth(spec), c.checkAddedAsUser(j, spec), owner.checkSpecBytes(j.Summary.User, spec)); err != nil {
		return nil, err
	}
	if err := c.limitTime(j.spec, api.StageKind_STAGE_KIND_ADDED, spec, j.Summary.Queue, nil); err != nil {
		return nil, err
	}
	if kindOf(j.spec, api.StageKind_STAGE_KIND_ADDED, spec) != onDemand { // Its wants are checked as they come.
		if err := c.checkAddedFit(j, spec); err != nil {
			return nil, err
		}
	}
	s := j.addStage(newStage(len(j.stages), api.StageKind_STAGE_KIND_ADDED, spec), spec)
	s.Parent = j.Current
	owner.specBytes += proto.Size(spec)
	c.begin(s)
	return proto.CloneOf(s.Summary), nil
}

// checkAddedFit refuses tasks that could never run beside the master that adds them.
func (c *Cluster) checkAddedFit(j *job, spec *api.StageSpec) error {
	const added = api.StageKind_STAGE_KIND_ADDED
	if err := c.checkFit(j.spec, added, spec, j.Summary.User, j.Summary.Queue, nil); err != nil {
		return err
	}
	if parent := j.stages[j.Current]; parent.kind == master {
		ask := askOf(added, kindOf(j.spec, added, spec), spec)
		ask.Queue, ask.Mounts = j.Summary.Queue, slices.DeleteFunc(ask.Mounts, c.mountIsFailing)
		if err := c.sched.CouldFitBeside(ask, c.ask(parent, parent.spec)); err != nil {
			return &jobspec.Fault{Message: fmt.Sprintf("stage %q %v", spec.Name, err)}
		}
	}
	return nil
}

// maxAddedBytes bounds the memory that a master can make the RM hold.
const maxAddedBytes = 32 << 20

func (j *job) checkGrowth(spec *api.StageSpec) error {
	var problem string
	switch {
	case len(j.added()) >= jobspec.MaxAddedStages:
		problem = fmt.Sprintf("%d added stages", jobspec.MaxAddedStages)
	case j.taskCount+uint64(spec.Count) > jobspec.MaxTasks:
		problem = fmt.Sprintf("%d tasks", jobspec.MaxTasks)
	case j.addedBytes+proto.Size(spec) > maxAddedBytes:
		problem = fmt.Sprintf("%dMiB of commands and environment in added stages", maxAddedBytes>>20)
	default:
		return nil
	}
	return errs.Exhausted.Errorf("a job may have at most %s; add tasks as arrays, or use several jobs", problem)
}

// Scale resizes a service. The tasks with the highest indexes go first.
func (c *Cluster) Scale(id uint64, stageName string, count uint32, now time.Time) error {
	c.now = now
	s, err := c.service(id, stageName)
	if err != nil {
		return err
	}
	if count > jobspec.MaxMembers {
		return errs.Invalid.Errorf("a service may have at most %d tasks", jobspec.MaxMembers)
	}
	*s.count(pending) -= s.unassigned()
	s.spec, s.Summary.Count = withCount(s.spec, count), count
	*s.count(pending) += s.unassigned()
	for _, index := range sortedKeys(s.tasks) {
		switch t := s.tasks[index]; {
		case index < count && t.Summary.State == cancelled:
			c.setState(t, pending)
			c.save(t)
		case index >= count && t.attempt() != nil:
			c.stop(t, fmt.Sprintf("the service was scaled to %d", count))
		case index >= count && t.Summary.State == pending:
			c.finish(t, cancelled)
		}
	}
	c.saveStage(s)
	if s.Begun {
		c.offer(s)
	}
	return nil
}

func (c *Cluster) service(id uint64, name string) (*stage, error) {
	j := c.job(id)
	if j == nil || j.Outcome != undecided {
		return nil, ending(id)
	}
	var found []*stage
	for _, s := range j.stages {
		if s.kind.isService() && s.Stopping == undecided && !s.ended() && (name == "" || name == s.spec.Name) {
			found = append(found, s)
		}
	}
	switch {
	case len(found) == 0:
		return nil, errs.Precondition.Errorf("job %d has no such service; only a stage with `service: true` can be scaled", id)
	case len(found) > 1:
		return nil, errs.Invalid.Errorf("job %d has %d services; name the stage", id, len(found))
	case found[0].kind.isGang():
		return nil, errs.Precondition.New("a gang's size is fixed; cancel the job and submit it with another count")
	}
	return found[0], nil
}
