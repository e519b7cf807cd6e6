package cluster

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/record"
)

// Ended is what a job needs to know of a finished job that it depends on.
type Ended struct {
	State api.State
	// Last is its last stage. Only a dependency task by task needs it.
	Last *record.Stage
}

// lookUp describes a job that another depends on. It is in memory if it is unfinished, and otherwise the caller has
// read it from history into ended. It is in neither place if it ended after that reading.
func (c *Cluster) lookUp(id uint64, ended map[uint64]Ended) (other Ended, found bool) {
	if hot := c.job(id); hot != nil {
		return Ended{State: hot.Summary.State, Last: hot.last().Stage}, true
	}
	other, found = ended[id]
	return other, found
}

// checkAfter refuses a job whose dependencies make no sense. ended has those of their jobs that have finished.
func (c *Cluster) checkAfter(spec *api.JobSpec, dependencies []*api.Dependency, ended map[uint64]Ended) error {
	for _, d := range dependencies {
		other, found := c.lookUp(d.Job, ended)
		if !found {
			return ErrStale
		}
		if isTaskByTask(d) && other.Last.Summary.Count != spec.Stages[0].Count {
			return afterFault("task:%d pairs tasks by their index, but that job's last stage has %d and this one's first has %d; use `after: %[1]d`",
				d.Job, other.Last.Summary.Count, spec.Stages[0].Count)
		}
	}
	return nil
}

// checkCanBegin refuses a job that waits for the success of one that has ended otherwise.
func (c *Cluster) checkCanBegin(after []uint64, ended map[uint64]Ended) error {
	for _, id := range after {
		if other, _ := c.lookUp(id, ended); other.State.Ended() && other.State != succeeded {
			return afterFault("job %d ended as %s, so this one would never begin; `rung retry %[1]d` first", id, other.State.Word())
		}
	}
	return nil
}

// checkAwaited checks the unmet dependencies of a job that is retried. A revived job is let in even if it can never
// begin. It is then cancelled again, and the retry of the job that is now in its way revives it once more.
func (c *Cluster) checkAwaited(parts *record.Parts, ended map[uint64]Ended) error {
	awaited := Awaiting(parts.Job, parts.Spec)
	if err := c.checkAfter(parts.Spec, awaited, ended); err != nil || parts.Job.Revived {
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

// mustWait reports whether a dependency keeps the whole job from beginning. One that is task by task does not.
func (j *job) mustWait() bool {
	return j.Outcome == undecided && slices.ContainsFunc(j.awaits, func(d *api.Dependency) bool { return !isTaskByTask(d) })
}

// meetDependencies tells a job that has just become hot what has already happened to those that it depends on.
func (c *Cluster) meetDependencies(j *job, ended map[uint64]Ended) {
	for _, d := range j.awaits {
		other, _ := c.lookUp(d.Job, ended)
		if isTaskByTask(d) {
			c.catchUp(j, d.Job, other.Last)
		}
		c.reconsider(j, d, other.State)
	}
	// A retry may have reopened tasks that others follow.
	for _, follower := range c.dependents.following(j.id) {
		if s := follower.job.work()[0]; s.demand != nil {
			c.offer(s)
		}
	}
}

// tellDependents is called when a job starts, and when it ends.
func (c *Cluster) tellDependents(other *job) {
	for _, waiting := range c.dependents.on(other.id) {
		j, d := waiting.job, waiting.dependency
		if j.ended() {
			continue
		}
		if isTaskByTask(d) && other.ended() {
			c.dropFollowing(j, other.id, neverAssigned(other.last().Stage)...)
		}
		c.reconsider(j, d, other.Summary.State)
		c.advance(j)
	}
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
		j.awaits = slices.DeleteFunc(slices.Clone(j.awaits), func(other *api.Dependency) bool { return other == d })
		c.dependents.remove(j, d)
		c.save(j)
	case state.Ended() && !isTaskByTask(d):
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
	for _, waiting := range c.dependents.on(id) {
		ids = append(ids, waiting.job.id)
	}
	return ids
}

func (j *job) explainWait() string {
	events := map[api.Dependency_Kind]string{
		api.Dependency_KIND_SUCCESS: "succeed", api.Dependency_KIND_END: "end", api.Dependency_KIND_FAILURE: "fail", api.Dependency_KIND_START: "start",
	}
	jobs := map[api.Dependency_Kind][]uint64{}
	for _, d := range j.awaits {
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
