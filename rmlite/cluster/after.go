package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/record"
)

// Ended is what a job that has finished means to one that depends on it.
type Ended struct {
	State api.State
	// Last is its last stage. Only a dependency task by task needs it.
	Last *record.Stage
}

// checkAfter refuses a job whose dependencies make no sense. ended has those of their jobs that have finished.
func (c *Cluster) checkAfter(spec *api.JobSpec, dependencies []*api.Dependency, ended map[uint64]Ended) error {
	for _, d := range dependencies {
		other, known := ended[d.Job]
		if hot := c.job(d.Job); hot != nil {
			other = Ended{Last: hot.last().Stage}
		} else if !known {
			return ErrStale
		}
		if d.Kind == api.Dependency_KIND_TASK && other.Last.Summary.Count != spec.Stages[0].Count {
			return afterFault("task:%d pairs tasks by their index, but that job's last stage has %d and this one's first has %d; use `after: %[1]d`",
				d.Job, other.Last.Summary.Count, spec.Stages[0].Count)
		}
	}
	return nil
}

// checkCanBegin refuses a job that waits for the success of one that has ended otherwise.
func (c *Cluster) checkCanBegin(after []uint64, ended map[uint64]Ended) error {
	for _, id := range after {
		if state := ended[id].State; c.job(id) == nil && state != succeeded {
			return afterFault("job %d ended as %s, so this one would never begin; `rung retry %[1]d` first", id, state.Word())
		}
	}
	return nil
}

// Revival stands for the request id of a retry that follows from another job's.
const Revival = "revival"

// checkAwaited checks the dependencies that a finished job has left. A revival is never refused for them: the job is
// cancelled again, and so comes back with the retry of the one that is in its way now.
func (c *Cluster) checkAwaited(parts *record.Parts, requestID string, ended map[uint64]Ended) error {
	awaited := Awaiting(parts.Job, parts.Spec)
	if err := c.checkAfter(parts.Spec, awaited, ended); err != nil || requestID == Revival {
		return err
	}
	return c.checkCanBegin(jobsOf(slices.DeleteFunc(awaited, func(d *api.Dependency) bool { return d.Kind != api.Dependency_KIND_SUCCESS })), ended)
}

// jobsOf names each job once.
func jobsOf(dependencies []*api.Dependency) []uint64 {
	var ids []uint64
	for _, d := range dependencies {
		ids = append(ids, d.Job)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

func afterFault(format string, args ...any) error {
	return &jobspec.Fault{Path: []string{"after"}, Message: fmt.Sprintf(format, args...)}
}

// last is the job's last stage, apart from its cleanup and those that a master added.
func (j *job) last() *stage { return j.stages[j.ordered-1] }

// Awaiting returns those of a job's dependencies that have not been met.
func Awaiting(saved *record.Job, spec *api.JobSpec) []*api.Dependency {
	if len(saved.WaitsFor) == 0 {
		return nil
	}
	waits := make(map[uint64]bool, len(saved.WaitsFor))
	for _, id := range saved.WaitsFor {
		waits[id] = true
	}
	var awaited []*api.Dependency
	for _, d := range spec.Dependencies() {
		if waits[d.Job] {
			awaited, waits[d.Job] = append(awaited, d), false
		}
	}
	return awaited
}

// await has a job that is becoming hot told of those that it waits for.
func (c *Cluster) await(j *job) {
	for _, d := range Awaiting(j.Job, j.spec) {
		c.dependents[d.Job] = append(c.dependents[d.Job], dependent{d, j})
		if d.Kind == api.Dependency_KIND_TASK {
			j.follows, c.followers[d.Job] = append(j.follows, d.Job), append(c.followers[d.Job], j)
		}
	}
}

// mustWait reports whether a dependency keeps the whole job from beginning. One that is task by task does not.
func (j *job) mustWait() bool {
	return j.Outcome == undecided && len(j.WaitsFor) > len(j.follows)
}

// meetDependencies tells a job that has just become hot what has already happened to those that it depends on.
func (c *Cluster) meetDependencies(j *job, ended map[uint64]Ended) {
	for _, d := range Awaiting(j.Job, j.spec) {
		other := ended[d.Job]
		if hot := c.job(d.Job); hot != nil {
			other = Ended{State: hot.Summary.State, Last: hot.last().Stage}
		} else {
			delete(c.dependents, d.Job)
		}
		if d.Kind == api.Dependency_KIND_TASK {
			c.catchUp(j, d.Job, other.Last)
		}
		c.reconsider(j, d, other.State)
	}
	// A retry may have reopened tasks that others follow.
	for _, follower := range c.followers[j.id] {
		if s := follower.work()[0]; s.demand != nil {
			c.offer(s)
		}
	}
}

// tellDependents follows the start or the end of a job.
func (c *Cluster) tellDependents(other *job) {
	waiting := c.dependents[other.id]
	if other.ended() {
		delete(c.dependents, other.id)
	}
	for _, dependent := range waiting {
		if j := dependent.job; !j.ended() {
			if dependent.Kind == api.Dependency_KIND_TASK && other.ended() {
				c.dropFollowing(j, other.id, neverAssigned(other.last().Stage)...)
			}
			c.reconsider(j, dependent.Dependency, other.Summary.State)
			c.advance(j)
		}
	}
}

// dependent is a job with one of its dependencies.
type dependent struct {
	*api.Dependency
	job *job
}

// reconsider lets go of a dependency that the other job's state meets, and cancels the job if it never can.
func (c *Cluster) reconsider(j *job, d *api.Dependency, state api.State) {
	met := state.Ended()
	switch d.Kind {
	case api.Dependency_KIND_SUCCESS, api.Dependency_KIND_TASK:
		met = state == succeeded
	case api.Dependency_KIND_FAILURE:
		met = state == failed || state == cancelled
	case api.Dependency_KIND_START:
		met = state != pending
	default:
	}
	switch {
	case j.ended():
	case met:
		j.WaitsFor = slices.DeleteFunc(j.WaitsFor, func(id uint64) bool { return id == d.Job })
		if d.Kind == api.Dependency_KIND_TASK {
			c.unfollow(j, d.Job)
		}
		c.save(j)
	case state.Ended() && d.Kind != api.Dependency_KIND_TASK:
		c.cancelFor(j, d.Job, fmt.Sprintf("job %d, which it waited for%s, ended as %s", d.Job, waitedTo[d.Kind], state.Word()))
	}
}

var waitedTo = map[api.Dependency_Kind]string{api.Dependency_KIND_FAILURE: " to fail"}

// cancelFor cancels a job because of another, whose retry will revive it.
func (c *Cluster) cancelFor(j *job, other uint64, reason string) {
	if j.Outcome == undecided {
		j.reviveWith(other)
		c.cancel(j, reason)
	}
}

// reviveWith notes the job whose retry revives this one. An attached job is not revived, since its client has gone.
func (j *job) reviveWith(other uint64) {
	if !j.spec.Attached && j.Summary.CancelledBy == 0 {
		j.Summary.CancelledBy = other
	}
}

// Dependents returns the unfinished jobs that wait for one.
func (c *Cluster) Dependents(id uint64) []uint64 {
	var ids []uint64
	for _, dependent := range c.dependents[id] {
		if !dependent.job.ended() {
			ids = append(ids, dependent.job.id)
		}
	}
	return ids
}

func (j *job) explainWait() string {
	events := map[api.Dependency_Kind]string{
		api.Dependency_KIND_SUCCESS: "succeed", api.Dependency_KIND_END: "end", api.Dependency_KIND_FAILURE: "fail", api.Dependency_KIND_START: "start",
	}
	jobs := map[api.Dependency_Kind][]uint64{}
	for _, d := range Awaiting(j.Job, j.spec) {
		jobs[d.Kind] = append(jobs[d.Kind], d.Job)
	}
	var clauses []string
	for _, kind := range sortedKeys(events) {
		if len(jobs[kind]) > 0 {
			clauses = append(clauses, fmt.Sprintf("for these jobs to %s: %v", events[kind], jobs[kind]))
		}
	}
	return "it waits " + strings.Join(clauses, "; and ")
}
