package cluster

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
)

// Nothing that this file returns is changed afterwards, so other goroutines may read it.

// summary is the job without its stages.
func (j *job) summary() *api.Job {
	view := proto.CloneOf(j.Summary)
	view.Tasks = &api.Counts{}
	if !j.ended() {
		view.WaitsFor = j.awaits
	}
	for _, s := range j.stages {
		counts := s.Summary.Tasks
		view.Tasks.Pending += counts.Pending
		view.Tasks.Running += counts.Running
		view.Tasks.Succeeded += counts.Succeeded
		view.Tasks.Failed += counts.Failed
		view.Tasks.Cancelled += counts.Cancelled
		view.Usage = api.SumUsage(view.Usage, s.Summary.Usage)
	}
	return view
}

// view is the job with the stages that have changed since a version, or with all for 0.
func (j *job) view(since uint64) *api.Job {
	view := j.summary()
	for _, s := range j.stages {
		if since == 0 || s.version >= since {
			view.Stages = append(view.Stages, proto.CloneOf(s.Summary))
		}
	}
	return view
}

// Job returns an unfinished job, or nil, with the stages that changed since a version that it returned before.
func (c *Cluster) Job(id, since uint64) (view *api.Job, version uint64) {
	if j := c.job(id); j != nil {
		return j.view(since), j.version + 1
	}
	return nil, 0
}

// Summary returns an unfinished job without its stages or counts, or nil.
func (c *Cluster) Summary(id uint64) *api.Job {
	if j := c.job(id); j != nil {
		return proto.CloneOf(j.Summary)
	}
	return nil
}

// Spec returns an unfinished job's spec, or nil.
func (c *Cluster) Spec(id uint64) *api.JobSpec {
	if j := c.job(id); j != nil {
		return j.spec
	}
	return nil
}

// Term names this spell of leadership.
func (c *Cluster) Term() *api.Term { return &api.Term{Cluster: c.identity.Cluster, Epoch: c.epoch} }

// LastRetry gives the request that last reopened an unfinished job, or says that the RM revived it.
func (c *Cluster) LastRetry(id uint64) (requestID string, revived bool) {
	if j := c.job(id); j != nil {
		return j.RetryId, j.Revived
	}
	return "", false
}

// Jobs returns the newest unfinished jobs below a number that keep accepts. keep sees them without their counts.
func (c *Cluster) Jobs(before uint64, limit int, outlines bool, keep func(*api.Job) bool) []*api.Job {
	var found []*api.Job
	c.jobs.DescendLessOrEqual(&job{id: before - 1}, func(j *job) bool {
		if keep(j.Summary) {
			view := j.summary()
			if outlines {
				view.Outline = j.outline()
			}
			found = append(found, view)
		}
		return len(found) < limit
	})
	return found
}

// view leaves out the result of a stranded attempt, which is not final. Callers see each attempt end once.
func (t *task) view() *api.Task {
	view := proto.CloneOf(t.Summary)
	if t.Stranded != 0 {
		view.Attempts[len(view.Attempts)-1].Result = nil
	}
	return view
}

// StageView is a stage with those of its tasks that are not in history, by index.
type StageView struct {
	User  string
	Stage *record.Stage
	Tasks []*api.Task
}

// Stage returns a stage of an unfinished job, with at most limit of its tasks from an index on. Any states choose among them.
func (c *Cluster) Stage(id uint64, name string, from uint32, limit int, states ...api.State) (view StageView, found bool, err error) {
	j := c.job(id)
	if j == nil {
		return view, false, nil
	}
	s := j.byName[name]
	if s == nil {
		return view, false, NoStage(id, name)
	}
	view = StageView{User: j.Summary.User, Stage: proto.CloneOf(s.Stage)}
	if from >= s.Next {
		return view, true, nil
	}
	var indexes []uint32
	for index, t := range s.tasks {
		if index >= from && (len(states) == 0 || slices.Contains(states, t.Summary.State)) {
			indexes = append(indexes, index)
		}
	}
	slices.Sort(indexes)
	for _, index := range indexes[:min(len(indexes), limit)] {
		view.Tasks = append(view.Tasks, s.tasks[index].view())
	}
	return view, true, nil
}

// Task returns a task that is not in history, or nil.
func (c *Cluster) Task(id *api.AttemptID) *api.Task {
	if j := c.job(id.GetJob()); j != nil && int(id.GetStage()) < len(j.stages) {
		if t := j.stages[id.GetStage()].tasks[id.GetIndex()]; t != nil {
			return t.view()
		}
	}
	return nil
}

// Grant is what a node may fetch and store for an attempt.
type Grant struct {
	User  string
	Files []*api.File
	Stage *api.StageSpec
	// Cleanup is set for a job's cleanup, which runs with whatever inputs exist.
	Cleanup bool
	// Previous is the earlier attempt whose files this one may read, or nil.
	Previous *api.AttemptID
	// Stopping says that the RM has asked the attempt to stop.
	Stopping, WantsFailedFiles bool
}

// Grant returns what a node may do for an attempt, if it holds it.
func (c *Cluster) Grant(node string, id *api.AttemptID) (Grant, error) {
	t := c.holding(id)
	if n := c.nodes[node]; t == nil && n != nil && n.link == nil {
		// It has yet to notice that it was lost, and may take the attempt up again when it has.
		return Grant{}, errs.Unavailable.Errorf("node %q must link to the RM first", node)
	}
	if t == nil || t.node.name != node {
		return Grant{}, errs.Precondition.Errorf("node %q does not hold attempt %s", node, id.Key())
	}
	j := t.stage.job
	return Grant{
		User: j.Summary.User, Files: j.spec.Files, Stage: t.stage.spec, Cleanup: t.stage == j.cleanup,
		Previous: t.Summary.FailedFiles, Stopping: t.Stopping != "", WantsFailedFiles: t.wantsFailedFiles(),
	}, nil
}
