package simulation

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/agent/roster"
	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/indexes"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// task names one.
type task struct {
	job          uint64
	stage, index uint32
}

func taskOf(id *api.AttemptID) task { return task{id.Job, id.Stage, id.Index} }

// truth is what really happened on the nodes, to hold against what the store says.
type truth struct {
	assigned map[uint64]bool
	// attempts are those that started, by key. order has the keys as they came.
	attempts map[string]*attempt
	order    []string
	byJob    map[uint64][]*attempt
	// starts and committed begin again for a task that its user retries.
	starts    map[task]int
	committed map[task]bool
	// passedOver has the serials of attempts that the RM replaced or stopped, or whose task it ended.
	passedOver map[uint64]bool
	givenUp    map[uint64]bool
	// limited has the jobs whose max_running was ever updated.
	limited map[uint64]bool
	// stops counts the records that asked for a stop.
	stops int
	// open has the stored tasks whose attempts have no result, and lastSerial is the highest that any has had.
	open       map[task]*record.Task
	lastSerial uint64
	terms      map[uint64]*terms
	masters    map[containersOf]*master
	seen       [hardCases]int
}

func newTruth() truth {
	return truth{
		assigned: map[uint64]bool{}, attempts: map[string]*attempt{}, byJob: map[uint64][]*attempt{},
		starts: map[task]int{}, committed: map[task]bool{},
		passedOver: map[uint64]bool{}, givenUp: map[uint64]bool{}, limited: map[uint64]bool{},
		open: map[task]*record.Task{}, terms: map[uint64]*terms{}, masters: map[containersOf]*master{},
	}
}

func (t *truth) allowAgain(tasks []task) {
	for _, again := range tasks {
		delete(t.starts, again)
		delete(t.committed, again)
	}
}

// onRecord returns an attempt and its task as the store has them. The attempt is nil if it is void or long past.
func (w *world) onRecord(id *api.AttemptID) (*record.Task, *api.Attempt) {
	saved, place := &record.Task{}, record.Index(id.Stage)+record.Index(id.Index)
	w.rm.read(saved, record.HotJob(id.Job)+record.PartTask+place, record.JobTasks(id.Job)+place)
	for _, attempt := range saved.GetSummary().GetAttempts() {
		if attempt.Id.Serial == id.Serial {
			return saved, attempt
		}
	}
	return saved, nil
}

// declaredLost reports whether the store has given an attempt up.
func (w *world) declaredLost(id *api.AttemptID) bool {
	saved, attempt := w.onRecord(id)
	if attempts := saved.GetSummary().GetAttempts(); attempt == nil && len(attempts) > 0 {
		return !w.gentle && attempts[0].Id.Serial > id.Serial // pushed out of the record by later ones
	}
	return attempt.GetResult().GetCause() == api.Cause_CAUSE_LOST
}

// Promise 1: an acknowledged job is never lost, and asking again makes no second one.

func (w *world) acknowledge(r *request, job uint64) {
	if r.job != 0 && r.job != job {
		broken(fmt.Sprintf("request %s made job %d and then job %d", r.RequestID, r.job, job))
	}
	if r.job == 0 && r.Spec.Hold && !w.calm {
		w.termsOf(job).held = true
	}
	r.job = job
	w.checkStored(r)
}

func (w *world) checkStored(r *request) {
	saved := &record.Job{}
	if !w.rm.read(saved, record.HotJob(r.job)+record.PartJob, record.JobKey(r.job)) || saved.RequestId != r.RequestID {
		broken(fmt.Sprintf("job %d was acknowledged, and is not in the store", r.job))
	}
}

func (w *world) checkJobsSurvive() {
	for _, r := range w.users.requests {
		if r.job == 0 {
			continue
		}
		if w.checkStored(r); w.rm.Summary(r.job) == nil && w.rm.store[record.JobKey(r.job)] == nil {
			broken(fmt.Sprintf("the new leader does not know job %d", r.job))
		}
	}
}

// Promises 2 and 3: an attempt starts once, overlaps only a lost one, and a cleanup follows all the rest.

func (w *world) checkAssigned(orders *api.Orders) {
	for _, assignment := range orders.Assignments {
		for _, order := range assignment.Attempts {
			if w.truth.assigned[order.Id.Serial] {
				broken("attempt " + order.Id.Key() + " was assigned twice")
			}
			w.truth.assigned[order.Id.Serial] = true
		}
	}
}

// checkFenced holds a node that has just been welcomed to killing what was given up while it was away.
func (w *world) checkFenced(n *node) {
	for _, a := range n.records {
		if a.running && !a.halting && w.declaredLost(a.id) {
			broken("attempt " + a.id.Key() + " was declared lost, and runs on though its node is back")
		}
	}
}

func (w *world) checkStart(a *attempt) {
	t, key := &w.truth, a.id.Key()
	if t.attempts[key] != nil {
		broken("attempt " + key + " started twice")
	}
	if writes(a) {
		w.checkNotReplaced(a)
	}
	w.checkContainer(a)
	cleanup := isCleanup(a)
	fenced := w.declaredLost(a.id)
	for _, other := range t.byJob[a.id.Job] {
		if !other.running || (!cleanup && !isCleanup(other) && taskOf(other.id) != taskOf(a.id)) {
			continue
		}
		if t.seen[besideALostOne]++; !fenced && !w.declaredLost(other.id) {
			broken(fmt.Sprintf("attempt %s started while %s ran, and neither was declared lost", key, other.id.Key()))
		}
		if writes(other) && other.id.Serial < a.id.Serial {
			if t.seen[besideAPausedOne]++; !w.paused(other) {
				broken(fmt.Sprintf("attempt %s started while %s could still write to its mount", key, other.id.Key()))
			}
		}
	}
	t.attempts[key], t.order, t.byJob[a.id.Job] = a, append(t.order, key), append(t.byJob[a.id.Job], a)
	if fenced {
		return // It may be from before its user retried the job.
	}
	t.starts[taskOf(a.id)]++
	switch starts := t.starts[taskOf(a.id)]; {
	case a.assignment.Stage.NoRerun && starts > 1:
		broken("attempt " + key + " ran a task again that says rerun: false")
	case cleanup && w.gentle && starts > 3:
		broken("attempt " + key + " is a cleanup's fourth")
	}
}

func (w *world) checkCommit(ops []store.Op) {
	for _, op := range ops {
		switch {
		case op.Value == nil:
		case strings.HasPrefix(op.Key, "task/"):
			saved := &record.Task{}
			must(record.Decode(op.Key, op.Value, saved))
			w.checkResult(op.Key, saved.Summary)
		case strings.HasPrefix(op.Key, record.Jobs):
			w.checkJobEnd(record.LastNumber(op.Key))
		}
	}
}

func (w *world) checkResult(key string, saved *api.Task) {
	for _, recorded := range saved.Attempts {
		actual, result := w.truth.attempts[recorded.Id.Key()], recorded.Result
		switch cause := result.GetCause(); {
		case result == nil:
			broken("attempt " + recorded.Id.Key() + " of a finished task has no result")
		case cause == api.Cause_CAUSE_LOST && w.gentle:
			broken("attempt " + recorded.Id.Key() + " was lost though only daemons died: " + result.Reason) // promise 4
		case cause == api.Cause_CAUSE_EXITED && (actual == nil || actual.result == nil || actual.result.ExitCode != result.ExitCode):
			broken("attempt " + recorded.Id.Key() + " is on record with an exit code that it did not give")
		}
	}
	place := key[len(record.JobTasks(0)):]
	this := task{record.LastNumber(key[:len(record.JobTasks(0))]), uint32(record.LastNumber(place) >> 32), saved.Index}
	if w.truth.committed[this] {
		broken(fmt.Sprintf("task %v has a second committed result", this))
	}
	w.truth.committed[this] = true
}

func (w *world) checkJobEnd(id uint64) {
	parts := w.parts(id)
	if parts == nil {
		return // Its user has retried it already.
	}
	for number, stage := range parts.Stages {
		summary := stage.Summary
		counted := &api.Counts{Cancelled: summary.Count - min(stage.Next, summary.Count)}
		dropped := indexes.Set(stage.Dropped)
		counted.Cancelled += dropped.CountFrom(0) - dropped.CountFrom(stage.Next)
		for _, t := range w.finishedTasks(id, number) {
			*map[api.State]*uint32{
				api.State_STATE_SUCCEEDED: &counted.Succeeded, api.State_STATE_FAILED: &counted.Failed, api.State_STATE_CANCELLED: &counted.Cancelled,
			}[t.Summary.State]++
		}
		jobSucceeded := parts.Job.Summary.State == api.State_STATE_SUCCEEDED
		switch {
		case !summary.State.Ended() || !proto.Equal(counted, summary.Tasks):
			broken(fmt.Sprintf("job %d ended with the stage %v, whose tasks' records add up to %v", id, summary, counted))
		case jobSucceeded && summary.Kind != api.StageKind_STAGE_KIND_ADDED && counted.Succeeded != summary.Count:
			broken(fmt.Sprintf("job %d succeeded with the stage %v", id, summary))
		case summary.Kind != api.StageKind_STAGE_KIND_CLEANUP || len(w.truth.byJob[id]) == 0:
		case counted.Cancelled > 0:
			broken(fmt.Sprintf("job %d ran, and ended without its cleanup", id))
		case counted.Failed > 0 && parts.Job.Summary.State != api.State_STATE_FAILED:
			broken(fmt.Sprintf("job %d did not fail with its cleanup", id))
		}
	}
}

// Promise 4: no daemon's death stops a running task or loses its exit code.

func (w *world) checkHalt(a *attempt, how roster.Halt) {
	if how == roster.Kill {
		w.checkKill(a)
	}
	if saved, _ := w.onRecord(a.id); saved.Stopping == "" && !w.declaredLost(a.id) {
		broken("attempt " + a.id.Key() + " was told to stop, and the store has no reason for it")
	}
}

func (w *world) checkEnd() {
	w.checkJobsSurvive()
	for _, key := range w.truth.order {
		actual := w.truth.attempts[key]
		if _, recorded := w.onRecord(actual.id); w.gentle && !actual.assignment.Stage.Service && !proto.Equal(exit(recorded.GetResult()), exit(actual.result)) {
			broken(fmt.Sprintf("attempt %s ended with %v, and is on record with %v", key, actual.result, recorded.GetResult()))
		}
	}
	w.checkNothingIsLeft()
}

func exit(result *api.Result) *api.Result {
	return &api.Result{Cause: result.GetCause(), ExitCode: result.GetExitCode()}
}
