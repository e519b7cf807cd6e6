package simulation

import (
	"errors"
	"fmt"
	"math"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/record"
)

// users submit and change jobs, and remember what they were told.
type users struct {
	requests []*request
	added    int
}

type request struct {
	cluster.Submission
	// sentTo is the epoch of the RM that has it in hand, and job is 0 until one acknowledges it.
	sentTo, job uint64
}

func (w *world) actAsUser(n *node) {
	roll := w.rng.IntN(100)
	if len(w.users.requests) == 0 || roll < 35 {
		w.newRequest()
	}
	r := w.users.requests[len(w.users.requests)-1-w.rng.IntN(min(4, len(w.users.requests)))]
	switch {
	case r.job != 0 && roll >= 35 && w.chance(45):
		w.changeJob(r, n)
	case r.job == 0 || roll < 50:
		w.submit(r)
	case roll < 60:
		w.log(fmt.Sprint("cancel ", r.job))
		must(w.rm.Cancel(r.job, "", r.User, w.now))
	case roll < 75:
		w.retry(r.job)
	case roll < 85:
		w.users.added++
		stage := w.newStage(fmt.Sprint("added", w.users.added))
		stage.Master = false
		must(jobspec.NormalizeStage(stage))
		_, err := w.rm.AddStage(r.job, stage, w.now)
		w.log(fmt.Sprint("add to ", r.job, " ", stage, ": ", err))
	case roll < 93:
		count := w.rng.Uint32N(5)
		w.log(fmt.Sprint("scale ", r.job, " to ", count, ": ", w.rm.Scale(r.job, "", count, w.now)))
	case roll < 96:
		_, err := w.rm.Drain([]string{n.name}, &api.Drain{Deadline: timestamppb.New(w.now.Add(time.Second))}, false, w.now)
		w.log(fmt.Sprint("drain ", n.name, ": ", err))
	default:
		w.log(fmt.Sprint("resume ", n.name, ": ", w.rm.Resume([]string{n.name}, false, w.now)))
	}
}

func (w *world) newStage(name string) *api.StageSpec {
	stage := &api.StageSpec{Name: name, Command: []string{"true"}, Count: 1 + w.rng.Uint32N(8), Retries: w.rng.Uint32N(2)}
	switch w.rng.IntN(8) {
	case 0:
		stage.Gang, stage.Leader, stage.Count, stage.Ports = true, w.chance(50), 2+w.rng.Uint32N(2), 1
	case 1:
		stage.Master, stage.Count = true, 1
	case 2:
		stage.MaxRunning = 2
	}
	stage.Mounts, stage.Size, stage.JobDirBytes = w.someMounts(), w.someGPUs(stage), w.someJobDir()
	if w.chance(20) {
		stage.NoRerun, stage.Retries = true, 0
	}
	return stage
}

func (w *world) someMounts() []*api.Mount {
	if w.chance(50) {
		return nil
	}
	return []*api.Mount{{Path: sharedMount, Writable: w.chance(80)}}
}

func (w *world) newSpec() *api.JobSpec {
	if w.chance(25) {
		return w.newApplication()
	}
	spec := &api.JobSpec{}
	for i := range 1 + w.rng.IntN(2) {
		spec.Stages = append(spec.Stages, w.newStage(fmt.Sprint("s", i)))
	}
	if w.chance(15) {
		spec.Stages = append(spec.Stages, &api.StageSpec{Name: "service", Command: []string{"true"}, Count: 2, Service: true})
	}
	if w.chance(30) {
		spec.Setup = &api.StageSpec{Command: []string{"true"}}
	}
	if w.chance(70) {
		spec.Cleanup = &api.StageSpec{Command: []string{"true"}, Mounts: w.someMounts()}
	}
	return spec
}

func (w *world) newRequest() {
	spec := w.newSpec()
	spec.Hold = w.chance(5)
	if requests := w.users.requests; len(requests) > 0 && requests[len(requests)-1].job != 0 && w.chance(15) {
		spec.After = []uint64{requests[len(requests)-1].job}
	}
	must(jobspec.Normalize(spec))
	r := &request{Submission: cluster.Submission{User: fmt.Sprint("u", w.rng.IntN(3)), RequestID: fmt.Sprint(len(w.users.requests)), Spec: spec}}
	w.users.requests = append(w.users.requests, r)
	w.submit(r)
}

// submit sends a request, or sends it again, as rmlite's Submit takes it.
func (w *world) submit(r *request) {
	if r.sentTo == w.rm.epoch && r.job == 0 {
		return
	}
	in := r.Submission
	in.Spec, in.Ended = proto.CloneOf(r.Spec), w.endedStates(r.Spec.After)
	r.sentTo = w.rm.epoch
	if made := w.rm.store[record.RequestKey(r.User, r.RequestID)]; made != nil {
		w.acknowledge(r, record.LastNumber(string(made)))
		return
	}
	reply, err := w.rm.Submit(in, w.now)
	w.log(fmt.Sprint("submit ", in.Spec, ": ", reply, err))
	if err != nil {
		r.sentTo = 0
		return
	}
	w.rm.answers = append(w.rm.answers, func() {
		if w.chance(10) {
			r.sentTo = 0 // The reply is lost.
		} else {
			w.acknowledge(r, reply.Job)
		}
	})
}

func (w *world) endedStates(jobs []uint64) map[uint64]cluster.Ended {
	if len(jobs) == 0 {
		return nil
	}
	w.drainCommits()
	states := map[uint64]cluster.Ended{}
	for _, id := range jobs {
		if job := (&record.Job{}); w.rm.read(job, record.JobKey(id)) {
			states[id] = cluster.Ended{State: job.Summary.State}
		}
	}
	return states
}

// drainCommits makes the store current, as it is for any handler that has just asked the leader.
func (w *world) drainCommits() {
	w.commit()
	w.flush()
	w.commit()
}

// parts reads a finished job, or returns nil.
func (w *world) parts(id uint64) *record.Parts {
	parts := &record.Parts{Job: &record.Job{}}
	if !w.rm.read(parts.Job, record.JobKey(id)) {
		return nil
	}
	for _, key := range w.rm.keys(record.OldJob(id)) {
		must(parts.Add(key[len(record.OldJob(id)):], w.rm.store[key]))
	}
	must(parts.Check(id))
	return parts
}

func (w *world) finishedTasks(job uint64, stage int) (tasks []*record.Task) {
	for _, key := range w.rm.keys(record.StageTasks(job, uint32(stage))) {
		task := &record.Task{}
		w.rm.read(task, key)
		tasks = append(tasks, task)
	}
	return tasks
}

func (w *world) retry(id uint64) {
	w.drainCommits()
	parts := w.parts(id)
	if parts == nil {
		return
	}
	var redone []task
	for number, spec := range parts.Specs() {
		all, some := cluster.Redo(parts, number, spec)
		for _, t := range w.finishedTasks(id, number) {
			if some && (all || t.Summary.State != api.State_STATE_SUCCEEDED) {
				parts.AddTask(uint32(number), t)
				redone = append(redone, task{id, uint32(number), t.Summary.Index})
			}
		}
		if some {
			parts.AddDropped(uint32(number), math.MaxInt)
		}
	}
	ended := w.endedStates(parts.Job.WaitsFor)
	delete(w.truth.terms, id)
	err := w.rm.Retry(parts, "retry", ended, w.now)
	w.log(fmt.Sprint("retry ", id, ": ", err))
	if errors.Is(err, cluster.ErrStale) {
		broken("a retry found a job neither hot nor in history")
	}
	if err == nil {
		w.truth.allowAgain(redone)
		w.drainCommits()
	}
}

func (w *world) hotJobs() []*api.Job {
	return w.rm.Jobs(math.MaxUint64, math.MaxInt, false, func(*api.Job) bool { return true })
}

// tidyUp does what people must before work can end: they resume nodes, release jobs, and cancel services.
func (w *world) tidyUp() {
	for _, n := range w.rm.Nodes("", len(w.nodes)) {
		if len(n.Maintenance) > 0 { // A clock that was set back has put it far off.
			must(w.rm.Resume([]string{n.Name}, true, w.now))
		}
		if n.State == api.NodeState_NODE_STATE_DRAINING {
			must(w.rm.Resume([]string{n.Name}, false, w.now))
		}
	}
	for _, job := range w.hotJobs() {
		_ = w.release(job.Id) // Its work may have ended.
		view, _ := w.rm.Job(job.Id, 0)
		for _, stage := range view.GetStages() {
			if stage.Name == "service" && (stage.State == api.State_STATE_RUNNING || stage.Count == 0) {
				must(w.rm.Cancel(job.Id, "", job.User, w.now))
			}
		}
	}
}

func (w *world) idle() bool {
	for _, n := range w.nodes {
		if len(n.records)+len(n.held) > 0 {
			return false
		}
	}
	return len(w.rm.keys(record.HotJobs)) == 0
}

func (w *world) unfinished() (lines []string) {
	for _, job := range w.hotJobs() {
		lines = append(lines, fmt.Sprint("job ", job.Id, ": ", w.rm.Why(job.Id, w.now).GetLines(), "\n"))
	}
	for _, n := range w.rm.Nodes("", len(w.nodes)) {
		lines = append(lines, fmt.Sprint(n, "\n"))
	}
	return lines
}
