package jobs

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/files"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

const maxRequestID = 128

func checkRequestID(id string) error {
	if id == "" || len(id) > maxRequestID {
		return errs.Invalid.Errorf("a request needs a random id of 1 to %d bytes", maxRequestID)
	}
	return nil
}

// NewTicket gives the caller a job's number ahead of the job.
func (j *Jobs) NewTicket(who auth.Caller) (ticket *api.Ticket, err error) {
	err = j.Loop.Do(func(c *cluster.Cluster, now time.Time) error {
		ticket = c.NewTicket(who.Name, now)
		return nil
	})
	return ticket, err
}

// Submit makes a job, unless this request already has.
func (j *Jobs) Submit(ctx context.Context, who auth.Caller, request *api.SubmitRequest) (*api.SubmitReply, error) {
	if err := checkRequestID(request.RequestId); err != nil {
		return nil, err
	}
	key := record.RequestKey(who.Name, request.RequestId)
	defer j.requests.Lock(key)()
	switch made, err := j.History.Store.Get(ctx, key); {
	case err != nil:
		return nil, err
	case made != nil:
		return &api.SubmitReply{Job: record.LastNumber(string(made))}, nil
	}

	spec := request.Spec
	if len(spec.GetSealedEnv()) > 0 {
		return nil, errs.Invalid.New("only the RM sets sealed_env; give secrets in secret_env")
	}
	if err := errors.Join(j.Files.Admit(ctx, who.Name), jobspec.Normalize(spec)); err != nil {
		return nil, err
	}
	uploads := record.Uploads(spec.Files, (&record.Parts{Spec: spec}).Specs()...)
	var reply *api.SubmitReply
	err := j.admit(ctx, who.Name, uploads, spec.Dependencies(), func(c *cluster.Cluster, ended map[uint64]cluster.Ended, now time.Time) (_ []store.Op, err error) {
		if who.IsTask() { // A task must not reach its user's login by way of another job.
			spec.LoginPath = c.Spec(who.Job).GetLoginPath()
		}
		if err := c.CheckSeals(spec); err != nil {
			return nil, err
		}
		if reply, err = c.Submit(cluster.Submission{User: who.Name, RequestID: request.RequestId, Spec: spec, Ended: ended}, now); err != nil {
			return nil, err
		}
		return files.Marks(reply.Job, who.Name, nil, uploads, now), nil
	})
	return reply, err
}

// admission is a step that brings a job into memory. ended has the finished jobs that it comes after.
type admission func(c *cluster.Cluster, ended map[uint64]cluster.Ended, now time.Time) ([]store.Op, error)

// admit runs an admission, and keeps the job's uploads from being removed meanwhile. It first reads the finished jobs
// among after from history, since the loop must not wait for the disk. If another has ended since, it reads again.
func (j *Jobs) admit(ctx context.Context, user string, uploads []string, after []*api.Dependency, step admission) error {
	step = j.withAccount(ctx, user, step)
	for {
		ended, err := j.ended(ctx, after)
		if errs.NotFound.Has(err) {
			return &jobspec.Fault{Path: []string{"after"}, Message: err.Error()}
		} else if err != nil {
			return err
		}
		err = j.Files.Refer(ctx, user, uploads, func(c *cluster.Cluster, now time.Time) ([]store.Op, error) { return step(c, ended, now) })
		if !errors.Is(err, cluster.ErrStale) {
			return err
		}
	}
}

// ended looks up those of the jobs that have finished.
func (j *Jobs) ended(ctx context.Context, after []*api.Dependency) (map[uint64]cluster.Ended, error) {
	ids := make([]uint64, len(after))
	for i, d := range after {
		ids[i] = d.Job
	}
	states, err := j.Catalog.Ended(ctx, ids)
	if err != nil {
		return nil, err
	}
	ended := map[uint64]cluster.Ended{}
	for _, d := range after {
		state, found := states[d.Job]
		if found && d.Kind != api.Dependency_KIND_TASK {
			ended[d.Job] = cluster.Ended{State: state}
		} else if found {
			switch parts, err := j.History.Parts(ctx, d.Job); {
			case errors.Is(err, history.ErrAbsent): // It was retried or removed meanwhile.
			case err != nil:
				return nil, err
			default:
				last := slices.Index(parts.Specs(), parts.Spec.Stages[len(parts.Spec.Stages)-1])
				ended[d.Job] = cluster.Ended{State: parts.Job.Summary.State, Last: parts.Stages[last]}
			}
		}
	}
	return ended, nil
}
