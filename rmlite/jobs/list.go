package jobs

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/indexes"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/record"
)

const (
	defaultJobsPage = 50
	maxJobsPage     = 500
	maxTasksPage    = 2000
	// maxPageBytes keeps a page of tasks well under gRPC's limit.
	maxPageBytes = 2 << 20
	// tasksExaminedAtOnce bounds the work of one page that filters.
	tasksExaminedAtOnce = 50_000
)

// List merges the unfinished jobs with history. Every user sees them all.
func (j *Jobs) List(ctx context.Context, request *api.ListJobsRequest) (*api.ListJobsReply, error) {
	before, limit := cmp.Or(request.Before, math.MaxUint64), int(min(cmp.Or(request.Limit, defaultJobsPage), maxJobsPage))
	var hot []*api.Job
	if err := j.Loop.Do(func(c *cluster.Cluster, _ time.Time) error {
		var there map[uint64]bool
		if request.Node != "" {
			var err error
			if there, err = c.JobsOn(request.Node); err != nil {
				return err
			}
		}
		hot = c.Jobs(before, limit, request.Outlines, func(job *api.Job) bool {
			return (there == nil || there[job.Id]) && history.Matches(request, job)
		})
		return nil
	}); err != nil {
		return nil, err
	}
	old, last, err := j.History.Search(ctx, request, before, limit)
	if err != nil {
		return nil, err
	}
	// A job that ended between the two reads is in both, and history has the later word.
	jobs := append(old, hot...)
	slices.SortStableFunc(jobs, func(a, b *api.Job) int { return cmp.Compare(b.Id, a.Id) })
	jobs = slices.CompactFunc(jobs, func(a, b *api.Job) bool { return a.Id == b.Id })
	if len(jobs) >= limit && jobs[limit-1].Id > last.GetId() {
		last = jobs[limit-1]
	}
	jobs = slices.DeleteFunc(jobs, func(job *api.Job) bool { return job.Id < last.GetId() })
	return &api.ListJobsReply{Jobs: jobs, Next: last.GetId(), LookedBackTo: last.GetSubmittedAt()}, nil
}

// ListTasks merges a stage's three kinds of task: those in memory, those in history, and those never assigned.
func (j *Jobs) ListTasks(ctx context.Context, who auth.Caller, request *api.ListTasksRequest) (*api.ListTasksReply, error) {
	if err := who.CheckSees(request.Job); err != nil {
		return nil, err
	}
	page := taskPage{request: request, limit: int(min(cmp.Or(request.Limit, maxTasksPage), maxTasksPage)), next: request.From}
	view, err := j.stage(ctx, request, page.limit)
	if err != nil {
		return nil, err
	}
	if view.Stage.Summary.TasksLost {
		return nil, errs.NotFound.Errorf("the records of the tasks of stage %q of job %d, and their logs, were removed to make room; `rung status --summary %[2]d` shows what is left",
			request.Stage, request.Job)
	}
	page.private, page.dropped = !who.Owns(view.User), view.Stage.Dropped
	stage, hot := view.Stage, view.Tasks
	assigned, total := stage.Next, max(stage.Next, stage.Summary.Count)
	if len(hot) == page.limit {
		// More are in memory than were fetched.
		assigned = hot[len(hot)-1].Index + 1
	}
	takeHot := func(before uint32) {
		for ; len(hot) > 0 && hot[0].Index < before && !page.full(); hot = hot[1:] {
			page.add(hot[0])
		}
	}
	if page.next < assigned && page.wantsEnded() {
		err := j.endedTasks(ctx, request, stage, func(task *record.Task) (bool, error) {
			index := task.Summary.Index
			takeHot(index + 1)
			if index >= page.next && index < assigned && !page.full() {
				page.add(task.Summary)
			}
			return index < assigned && !page.full(), nil
		})
		if err != nil {
			return nil, err
		}
	}
	takeHot(assigned)
	page.addDropped(assigned)
	if !page.full() {
		page.next = max(page.next, assigned)
	}
	if page.next >= stage.Next {
		page.addUnassigned(cmp.Or(stage.Stopping, api.State_STATE_PENDING), total)
	}
	if page.next < total {
		page.reply.Next = page.next
	}
	for _, task := range page.reply.Tasks {
		for _, attempt := range task.Attempts {
			attempt.Size = cmp.Or(task.Size, stage.SizeOf(attempt.Id.GetSerial()))
		}
	}
	return &page.reply, nil
}

func (j *Jobs) stage(ctx context.Context, request *api.ListTasksRequest, mostHot int) (view cluster.StageView, err error) {
	err = j.Catalog.Find(request.Job, func(c *cluster.Cluster) (found bool, err error) {
		view, found, err = c.Stage(request.Job, request.Stage, request.From, mostHot, request.States...)
		return found, err
	}, func() error {
		parts, err := j.History.Parts(ctx, request.Job)
		if err != nil {
			return err
		}
		for _, stage := range parts.Stages {
			if stage.Summary.Name == request.Stage {
				view = cluster.StageView{User: parts.Job.Summary.User, Stage: stage}
				return nil
			}
		}
		return cluster.NoStage(request.Job, request.Stage)
	})
	return view, err
}

// endedTasks visits the tasks in history that a request may want. It goes straight to the failed ones if they are few.
func (j *Jobs) endedTasks(ctx context.Context, request *api.ListTasksRequest, stage *record.Stage, visit func(*record.Task) (bool, error)) error {
	number := stage.Summary.Number
	if !slices.Equal(request.States, []api.State{api.State_STATE_FAILED}) || len(stage.Failed) != int(stage.Summary.Tasks.GetFailed()) {
		return j.History.Tasks(ctx, request.Job, number, request.From, visit)
	}
	for _, index := range slices.Sorted(slices.Values(stage.Failed)) {
		if index < request.From {
			continue
		}
		switch task, err := j.History.Task(ctx, &api.AttemptID{Job: request.Job, Stage: number, Index: index}); {
		case errors.Is(err, history.ErrAbsent): // It is in memory.
		case err != nil:
			return err
		default:
			if more, err := visit(&record.Task{Summary: task}); err != nil || !more {
				return err
			}
		}
	}
	return nil
}

// taskPage gathers a page of tasks, which must be offered in order.
type taskPage struct {
	request *api.ListTasksRequest
	limit   int
	// private hides items, which are part of a task's environment.
	private bool
	// dropped are the cancelled tasks that have no record.
	dropped indexes.Set

	reply    api.ListTasksReply
	next     uint32
	bytes    int
	examined int
}

func (p *taskPage) full() bool {
	return len(p.reply.Tasks) >= p.limit || p.bytes > maxPageBytes || p.examined >= tasksExaminedAtOnce
}

func (p *taskPage) wants(state api.State) bool {
	return len(p.request.States) == 0 || slices.Contains(p.request.States, state)
}

func (p *taskPage) wantsEnded() bool {
	return len(p.request.States) == 0 || slices.ContainsFunc(p.request.States, api.State.Ended)
}

// add takes a task, after the dropped ones that come before it.
func (p *taskPage) add(task *api.Task) {
	p.addDropped(task.Index)
	if !p.full() {
		p.take(task)
	}
}

// addDropped takes the dropped tasks below an index.
func (p *taskPage) addDropped(below uint32) {
	for !p.request.Attempted && p.wants(api.State_STATE_CANCELLED) && !p.full() {
		index, found := p.dropped.NextInside(p.next)
		if !found || index >= below {
			return
		}
		p.take(&api.Task{Index: index, State: api.State_STATE_CANCELLED})
	}
}

func (p *taskPage) take(task *api.Task) {
	p.next = task.Index + 1
	p.examined++
	if !p.wants(task.State) || (p.request.Attempted && len(task.Attempts) == 0) {
		return
	}
	task.Stage = p.request.Stage
	for _, attempt := range task.Attempts {
		if p.private && attempt.Result != nil {
			attempt.Result.Item = ""
		}
	}
	p.bytes += proto.Size(task)
	p.reply.Tasks = append(p.reply.Tasks, task)
}

func (p *taskPage) addUnassigned(state api.State, total uint32) {
	if !p.request.Attempted && p.wants(state) {
		for from, to := range p.dropped.Gaps(p.next, total) {
			for index := from; index < to && !p.full(); index++ {
				p.add(&api.Task{Index: index, State: state})
			}
		}
	}
	p.addDropped(total)
	if !p.full() {
		p.next = total
	}
}
