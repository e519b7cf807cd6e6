package slurm

import (
	"cmp"
	"context"
	"maps"
	"os/user"
	"slices"
	"sort"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/hostlist"
	"github.com/rung/rung/internal/jobspec"
)

var unfinished = []api.State{api.State_STATE_PENDING, api.State_STATE_RUNNING}

// A reader finds jobs for squeue, sacct, scancel and scontrol. It asks for a job's details only when a row needs them,
// and keeps the first failure of such a call for the command's end.
type reader struct {
	ctx    context.Context
	client *client.Client
	now    time.Time
	err    error
}

func (c *command) newReader(ctx context.Context) (*reader, error) {
	err := c.dial()
	return &reader{ctx: ctx, client: c.client, now: time.Now()}, err
}

// keep notes a failure, but not that a detail is another user's or has been removed.
func (r *reader) keep(err error) {
	if code := status.Code(err); code != codes.PermissionDenied && code != codes.NotFound {
		r.err = cmp.Or(r.err, err)
	}
}

// A selection is the filters that the commands share. Each that is set must hold.
type selection struct {
	targets                                   []target
	users, names, partitions, accounts, nodes []string
	states                                    []state
	// mine stands for the caller's name among the users.
	mine bool
	// since and until bound when a job existed. With no since, only unfinished jobs are listed.
	since, until time.Time
	// apart gives each waiting task of an array a row of its own.
	apart bool
}

func (s *selection) set(name, value string) (err error) {
	lists := map[string]*[]string{"user": &s.users, "name": &s.names, "partition": &s.partitions, "account": &s.accounts}
	if given := lists[name]; given != nil {
		*given = append(*given, list(value)...)
	}
	switch name {
	case "me":
		s.mine = true
	case "jobs":
		var targets []target
		targets, err = parseTargets(value)
		s.targets = append(s.targets, targets...)
	case "state", "states":
		s.states, err = parseStates(value)
	case "nodelist":
		s.nodes, err = hostlist.Expand(value)
	}
	return err
}

func anyOr(wanted []string, value string) bool {
	return len(wanted) == 0 || slices.Contains(wanted, value)
}

func (s *selection) takesJob(job *api.Job) bool {
	return anyOr(s.users, job.User) && anyOr(s.names, job.Name) && anyOr(s.accounts, job.Project) &&
		(len(s.partitions) == 0 || slices.ContainsFunc(s.partitions, func(word string) bool { return named(job.Queue, word) })) &&
		(job.EndedAt == nil || !s.since.IsZero() && !job.EndedAt.AsTime().Before(s.since)) &&
		(s.until.IsZero() || !job.SubmittedAt.AsTime().After(s.until))
}

func (s *selection) takesRow(r *row) bool {
	return (len(s.states) == 0 || slices.Contains(s.states, r.state())) &&
		(len(s.nodes) == 0 || slices.ContainsFunc(r.nodes(), func(node string) bool { return slices.Contains(s.nodes, node) }))
}

// jobs returns those that may have rows, oldest first. A job that is named and unknown is left out.
func (r *reader) jobs(s *selection) (jobs []*api.Job, err error) {
	if s.mine {
		name, err := me(r.ctx, r.client)
		if err != nil {
			return nil, err
		}
		s.users = append(s.users, name)
	}
	for i, name := range s.users {
		if strings.Trim(name, "0123456789") == "" {
			if account, err := user.LookupId(name); err == nil {
				s.users[i] = account.Username
			}
		}
	}
	if len(s.targets) > 0 {
		return r.namedJobs(s.targets)
	}
	filter := &api.ListJobsRequest{Outlines: true, Limit: 1000}
	if len(s.users) == 1 {
		filter.User = s.users[0]
	}
	if s.since.IsZero() {
		filter.States = unfinished
	}
	for job, err := range r.client.Jobs(r.ctx, filter) {
		if err != nil {
			return nil, err
		}
		if s.takesJob(job) {
			jobs = append(jobs, job)
		}
	}
	slices.Reverse(jobs)
	return jobs, nil
}

func (r *reader) namedJobs(targets []target) (jobs []*api.Job, err error) {
	ids := map[uint64]bool{}
	for _, t := range targets {
		ids[t.job] = true
	}
	for _, id := range slices.Sorted(maps.Keys(ids)) {
		if job, err := r.client.Job(r.ctx, id); err == nil {
			jobs = append(jobs, job)
		} else if status.Code(err) != codes.NotFound {
			return nil, err
		}
	}
	return jobs, nil
}

// rows returns a row for each job, and for each task of an array. Those of an array that have not started share one.
func (r *reader) rows(s *selection, jobs []*api.Job) (rows []*row) {
	for _, job := range jobs {
		if !s.takesJob(job) {
			continue
		}
		e := &entry{reader: r, Job: job, array: arrayIn(job)}
		if e.array != nil {
			rows = append(rows, slices.DeleteFunc(e.arrayRows(s), func(r *row) bool { return !s.takesRow(r) })...)
		} else if one := (&row{entry: e}); s.takesRow(one) && s.covers(e, nil) {
			rows = append(rows, one)
		}
	}
	return rows
}

// covers reports whether the command line names a task of a job, or with no index the whole job.
func (s *selection) covers(e *entry, index *uint32) bool {
	return len(s.targets) == 0 || slices.ContainsFunc(s.targets, func(t target) bool {
		return t.job == e.Id && (t.whole() || index != nil && t.covers(e.array, *index))
	})
}

// span bounds the indexes of an array that the command line names, so that one task is found without reading them all.
func (s *selection) span(e *entry) (from, to uint32) {
	count := e.array.count()
	before := func(id uint32) uint32 {
		return uint32(sort.Search(int(count), func(index int) bool { return e.array.id(uint32(index)) >= id }))
	}
	from = count
	for _, t := range s.targets {
		switch {
		case t.job != e.Id:
		case t.index != nil:
			from, to = min(from, *t.index), max(to, min(*t.index+1, count))
		case t.ids != nil:
			from, to = min(from, before(t.ids[0].first)), max(to, before(t.ids[len(t.ids)-1].last+1))
		default:
			return 0, count
		}
	}
	if len(s.targets) == 0 {
		return 0, count
	}
	return from, max(from, to)
}

func (e *entry) arrayRows(s *selection) (rows []*row) {
	idle := map[api.State]*row{}
	add := func(task *api.Task) {
		switch shared := idle[task.State]; {
		case !s.covers(e, &task.Index):
		case shared != nil && len(task.Attempts) == 0:
			shared.indexes = append(shared.indexes, task.Index)
		default:
			rows = append(rows, &row{entry: e, task: task, indexes: []uint32{task.Index}})
			if len(task.Attempts) == 0 && !s.apart {
				idle[task.State] = rows[len(rows)-1]
			}
		}
	}
	from, to := s.span(e)
	if e.State == api.State_STATE_PENDING && e.Tasks.Pending == e.Tasks.Total() {
		for index := from; index < to; index++ {
			add(&api.Task{Index: index, State: api.State_STATE_PENDING})
		}
		return rows
	}
	filter := &api.ListTasksRequest{Job: e.Id, Stage: jobspec.MainName, From: from, Limit: to - from}
	if s.since.IsZero() {
		filter.States = unfinished
	}
	for task, err := range e.client.Tasks(e.ctx, filter) {
		if status.Code(err) == codes.NotFound { // Their records were removed for room, so the job stands for them.
			e.array = nil
			return []*row{{entry: e}}
		}
		e.keep(err)
		if err != nil || task.Index >= to {
			break
		}
		add(task)
	}
	return rows
}
