package slurm

import (
	"cmp"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/resource"
)

// An entry is a job with what has been read about it so far.
type entry struct {
	*reader
	*api.Job
	array array

	knownSpec  *api.JobSpec
	knownTasks []*api.Task
}

// stage is the one that runs or ran last.
func (e *entry) stage() *api.Stage {
	if e.Stages == nil {
		whole, err := e.client.Job(e.ctx, e.Id)
		e.keep(err)
		e.Stages = append([]*api.Stage{}, whole.GetStages()...)
	}
	var last *api.Stage
	for _, stage := range e.Stages {
		if stage.Kind == api.StageKind_STAGE_KIND_WORK {
			last = stage
			if stage.State != api.State_STATE_SUCCEEDED {
				break
			}
		}
	}
	return last
}

// spec is empty for another user's job.
func (e *entry) spec() *api.JobSpec {
	if e.knownSpec == nil {
		spec, err := e.client.GetSpec(e.ctx, &api.JobRef{Job: e.Id})
		e.keep(err)
		e.knownSpec = cmp.Or(spec, &api.JobSpec{})
	}
	return e.knownSpec
}

func (e *entry) stageSpec() *api.StageSpec {
	for _, stage := range e.spec().Stages {
		if stage.Name == e.stage().GetName() {
			return stage
		}
	}
	return nil
}

// attempts are the latest of the stage's first tasks.
func (e *entry) attempts() (attempts []*api.Attempt) {
	if stage := e.stage(); e.knownTasks == nil && stage != nil {
		reply, err := e.client.ListTasks(e.ctx, &api.ListTasksRequest{Job: e.Id, Stage: stage.Name, Attempted: true})
		e.keep(err)
		e.knownTasks = append([]*api.Task{}, reply.GetTasks()...)
	}
	for _, task := range e.knownTasks {
		attempts = append(attempts, client.Latest(task))
	}
	return attempts
}

func (e *entry) size() *api.Room {
	if e.Outline != nil {
		return e.Outline.Size
	}
	return e.stage().GetSize()
}

func (e *entry) limit() time.Duration {
	if e.Outline != nil {
		return e.Outline.TimeLimit.AsDuration()
	}
	return e.stageSpec().GetTimeLimit().AsDuration()
}

// A row is a job, a task of an array, or the tasks of an array that have no attempt.
type row struct {
	*entry
	task    *api.Task
	indexes []uint32
}

// attempt is the latest of the row's first task, or nil.
func (r *row) attempt() *api.Attempt {
	if r.task != nil {
		return client.Latest(r.task)
	}
	if attempts := r.attempts(); len(attempts) > 0 {
		return attempts[0]
	}
	return nil
}

// failure is why the row failed.
func (r *row) failure() (api.Cause, int32) {
	if r.task != nil {
		result := r.attempt().GetResult()
		return result.GetCause(), result.GetExitCode()
	}
	if failures := r.stage().GetFailures(); len(failures) > 0 {
		return failures[0].Cause, failures[0].ExitCode
	}
	return api.Cause_CAUSE_UNSPECIFIED, api.NoExitCode
}

func (r *row) state() state {
	own := r.State
	if r.task != nil {
		own = r.task.State
	} else if own == api.State_STATE_RUNNING && r.Tasks.Running == 0 && r.Tasks.Pending > 0 {
		own = api.State_STATE_PENDING // It was requeued.
	}
	if own == api.State_STATE_FAILED {
		cause, _ := r.failure()
		return failedBy(cause)
	}
	return stateOf(own)
}

// exit is CODE:SIGNAL.
func (r *row) exit() string {
	switch r.state() {
	case failed, nodeFail:
		_, code := r.failure()
		return itoa(max(code, 1)) + ":0"
	case outOfMemory:
		return "0:125"
	}
	return "0:0"
}

func (r *row) nodes() (nodes []string) {
	switch {
	case r.state() == pending:
	case r.task != nil && r.attempt() != nil:
		return []string{r.attempt().Node}
	case r.task != nil:
	case r.Outline != nil && (!r.Outline.Gang || len(r.Outline.Nodes) == int(r.Outline.Count)):
		nodes = r.Outline.Nodes
	default:
		for _, attempt := range r.attempts() {
			nodes = append(nodes, attempt.Node)
		}
	}
	if len(nodes) < 2 {
		return nodes
	}
	seen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(nodes), func(node string) bool {
		again := seen[node]
		seen[node] = true
		return again
	})
}

// members is how many of the stage's tasks the row's room is for.
func (r *row) members() int {
	switch {
	case r.task != nil:
		return 1
	case r.Outline != nil:
		return int(r.Outline.Count)
	}
	return int(r.stage().GetCount())
}

func (r *row) nodeCount() int {
	if r.Outline != nil && !r.Outline.Gang || r.members() == 1 {
		return max(1, len(r.nodes()))
	}
	return cmp.Or(len(r.nodes()), r.members())
}

func cores(room *api.Room) int { return ceilDiv(int(room.GetMillicores()), int(resource.Core)) }

func (r *row) cpus() int { return cores(r.size()) * r.members() }

func moment(at *timestamppb.Timestamp) time.Time {
	if at == nil {
		return time.Time{}
	}
	return at.AsTime()
}

func (r *row) started() time.Time {
	switch {
	case r.state() == pending:
		return time.Time{}
	case r.task == nil && r.Outline != nil && (r.Outline.Gang || r.Outline.Count == 1):
		return moment(r.Outline.StartedAt)
	case r.members() == 1 || r.Outline == nil && r.stageSpec().GetGang():
		return moment(r.attempt().GetStartedAt())
	}
	return moment(r.StartedAt)
}

func (r *row) ended() time.Time {
	if !r.state().ended() {
		return time.Time{}
	} else if r.task != nil && r.attempt() != nil {
		return moment(r.attempt().GetResult().GetEndedAt())
	}
	return moment(r.EndedAt)
}

// endsBy is when it ended, or its time limit will end it.
func (r *row) endsBy() time.Time {
	if started := r.started(); r.state() == running && r.limit() > 0 && !started.IsZero() {
		return started.Add(r.limit())
	}
	return r.ended()
}

func (r *row) elapsed() time.Duration {
	if started := r.started(); !started.IsZero() {
		return max(0, cmp.Or(r.ended(), r.now).Sub(started))
	}
	return 0
}

func (r *row) restarts() uint32 {
	attempt := r.attempt()
	if attempt.GetResult() != nil && r.state() == pending {
		return attempt.Number
	}
	return max(attempt.GetNumber(), 1) - 1
}

// taskIDs are the row's ids in its array, or "".
func (r *row) taskIDs() string {
	ids := make([]uint32, len(r.indexes))
	for i, index := range r.indexes {
		ids[i] = r.array.id(index)
	}
	return arrayOf(ids, false).String()
}

func (r *row) id() string {
	switch len(r.indexes) {
	case 0:
		return itoa(r.Id)
	case 1:
		return itoa(r.Id) + "_" + r.taskIDs()
	}
	return itoa(r.Id) + "_[" + r.taskIDs() + "]"
}

// number is what SLURM_JOB_ID holds.
func (r *row) number() string {
	if len(r.indexes) == 1 {
		return itoa(taskNumber(r.Id, r.indexes[0]))
	}
	return itoa(r.Id)
}

func (r *row) reason() string {
	switch state := r.state(); {
	case state != pending:
		return state.reason()
	case r.Hold.GetAdmin() || r.Hold != nil && r.Hold.By == "":
		return "JobHeldAdmin"
	case r.Hold != nil:
		return "JobHeldUser"
	case len(r.WaitsFor) > 0:
		return "Dependency"
	}
	return "Resources"
}

func (r *row) dependency() string {
	var waits []string
	for _, d := range r.WaitsFor {
		for word, kind := range dependencyKinds() {
			if kind == d.Kind {
				waits = append(waits, fmt.Sprintf("%s:%d(unfulfilled)", word, d.Job))
			}
		}
	}
	return orNull(strings.Join(waits, ","))
}

// file is the path of one of the job's streams, as far as it is known.
func (r *row) file(pick func(streams) string) string {
	p := planIn(r.spec())
	if p.Dir == "" || p.Step != nil {
		return ""
	}
	env := []string{"SLURM_JOB_ID=" + r.number(), "SLURM_JOB_NAME=" + r.Name, "SLURM_JOB_USER=" + r.User, "SLURM_ARRAY_JOB_ID=" + itoa(r.Id)}
	if nodes := r.nodes(); len(nodes) > 0 {
		env = append(env, "SLURMD_NODENAME="+nodes[0], "SLURM_RESTART_COUNT="+itoa(r.restarts()))
	}
	if len(r.indexes) == 1 {
		env = append(env, "SLURM_ARRAY_TASK_ID="+r.taskIDs())
	}
	return namesOf(env).path(p.Dir, orDevNull(pick(p.Streams)))
}

func (r *row) stdin() string  { return r.file(func(s streams) string { return s.Input }) }
func (r *row) stdout() string { return r.file(func(s streams) string { return s.Output }) }
func (r *row) stderr() string {
	return r.file(func(s streams) string { return cmp.Or(s.Error, s.Output) })
}

func orNull(text string) string { return cmp.Or(text, "(null)") }

// tres lists the room of so many nodes.
func tres(room *api.Room, nodes int) string {
	text := fmt.Sprintf("cpu=%d,mem=%s,node=%d", cores(room)*nodes, sizeText(resource.Bytes(room.GetMemoryBytes()*int64(nodes))), nodes)
	for name, count := range counted(room) {
		text += fmt.Sprintf(",gres/%s=%d", name, count*int64(nodes))
	}
	return text
}

// gres lists what a node counts beside cores and memory.
func gres(room *api.Room) string {
	var items []string
	for name, count := range counted(room) {
		items = append(items, name+":"+itoa(count))
	}
	return strings.Join(items, ",")
}

func counted(room *api.Room) iter.Seq2[string, int64] {
	return func(yield func(string, int64) bool) {
		if room.GetGpus() > 0 && !yield("gpu", room.Gpus) {
			return
		}
		for _, name := range slices.Sorted(maps.Keys(room.GetCounts())) {
			if !yield(name, room.Counts[name]) {
				return
			}
		}
	}
}
