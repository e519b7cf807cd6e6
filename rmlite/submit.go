package rmlite

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// jobsService serves users, and tasks that hold their job's token.
type jobsService struct{ api.UnimplementedJobsServer }

const (
	maxRequestID = 128
	// maxRedo bounds the tasks that one retry brings back into memory.
	maxRedo = 200_000
)

func checkRequestID(id string) error {
	if id == "" || len(id) > maxRequestID {
		return status.Errorf(codes.InvalidArgument, "a request needs a random id of 1 to %d bytes", maxRequestID)
	}
	return nil
}

// Submit makes a job, unless this request already has.
func (jobsService) Submit(ctx context.Context, request *api.SubmitRequest) (*api.SubmitReply, error) {
	l, who := callOf(ctx)
	if err := checkRequestID(request.RequestId); err != nil {
		return nil, err
	}
	key := record.RequestKey(who.name, request.RequestId)
	defer l.locks.lock(key)()
	switch made, err := l.store.Get(ctx, key); {
	case err != nil:
		return nil, err
	case made != nil:
		return &api.SubmitReply{Job: record.LastNumber(string(made))}, nil
	}

	spec := request.Spec
	if err := errors.Join(l.checkRoom(), jobspec.Normalize(spec)); err != nil {
		return nil, err
	}
	uploads := record.Uploads(spec.Files, (&record.Parts{Spec: spec}).Specs()...)
	unpin, err := l.pinUploads(ctx, who.name, uploads)
	if err != nil {
		return nil, err
	}
	defer unpin()
	var reply *api.SubmitReply
	err = l.doAfter(ctx, spec.After, func(c *cluster.Cluster, ended map[uint64]api.State, now time.Time) (err error) {
		reply, err = c.Submit(cluster.Submission{User: who.name, RequestID: request.RequestId, Spec: spec, Ended: ended}, now)
		if err == nil {
			c.Write(record.UseMarks(reply.Job, who.name, uploads)...)
		}
		return err
	})
	return reply, err
}

// doAfter runs a step that needs the states of those of some jobs that have ended.
func (l *leader) doAfter(ctx context.Context, jobs []uint64, step func(*cluster.Cluster, map[uint64]api.State, time.Time) error) error {
	for {
		ended := make(map[uint64]api.State, len(jobs))
		for _, id := range jobs {
			switch job, err := l.summary(ctx, id); {
			case status.Code(err) == codes.NotFound:
				return &jobspec.Fault{Path: []string{"after"}, Message: status.Convert(err).Message()}
			case err != nil:
				return err
			case job.State.Ended():
				ended[id] = job.State
			}
		}
		if err := l.do(func(c *cluster.Cluster, now time.Time) error { return step(c, ended, now) }); !errors.Is(err, cluster.ErrStale) {
			return err
		}
	}
}

// AddStage adds a stage to a running job.
func (jobsService) AddStage(ctx context.Context, request *api.AddStageRequest) (stage *api.Stage, err error) {
	l, who := callOf(ctx)
	job, err := l.owned(ctx, who, request.Job)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(l.checkRoom(), jobspec.NormalizeStage(request.Stage)); err != nil {
		return nil, err
	}
	uploads := record.Uploads(nil, request.Stage)
	unpin, err := l.pinUploads(ctx, job.User, uploads)
	if err != nil {
		return nil, err
	}
	defer unpin()
	err = l.do(func(c *cluster.Cluster, now time.Time) (err error) {
		_, repeated, _ := c.Stage(request.Job, request.Stage.Name, 0, 0)
		if stage, err = c.AddStage(request.Job, request.Stage, now); err == nil && !repeated {
			c.Write(record.UseMarks(request.Job, job.User, uploads)...)
		}
		return err
	})
	return stage, err
}

// Cancel stops a job or one of its stages.
func (jobsService) Cancel(ctx context.Context, request *api.CancelRequest) (*emptypb.Empty, error) {
	return change(ctx, request.Job, func(c *cluster.Cluster, now time.Time) error {
		_, who := callOf(ctx)
		return c.Cancel(request.Job, request.Stage, who.String(), now)
	})
}

// Scale resizes a service.
func (jobsService) Scale(ctx context.Context, request *api.ScaleRequest) (*emptypb.Empty, error) {
	return change(ctx, request.Job, func(c *cluster.Cluster, now time.Time) error {
		return c.Scale(request.Job, request.Stage, request.Count, now)
	})
}

// change runs a step on a job that the caller owns.
func change(ctx context.Context, job uint64, step step) (*emptypb.Empty, error) {
	l, who := callOf(ctx)
	if _, err := l.owned(ctx, who, job); err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, l.do(step)
}

// Retry reopens a failed or cancelled job.
func (jobsService) Retry(ctx context.Context, request *api.RetryRequest) (*api.Job, error) {
	l, who := callOf(ctx)
	switch job, err := l.owned(ctx, who, request.Job); {
	case err != nil:
		return nil, err
	case len(request.Files) > 0 && who.name != job.User:
		return nil, status.Errorf(codes.PermissionDenied, "job %d runs as %s, so only they may change its files", job.Id, job.User)
	case len(request.Files) > jobspec.MaxFiles:
		return nil, status.Errorf(codes.InvalidArgument, "a job has at most %d files at its top level", jobspec.MaxFiles)
	}
	if err := errors.Join(checkRequestID(request.RequestId), l.checkRoom()); err != nil {
		return nil, err
	}
	defer l.locks.lock(record.JobKey(request.Job))()
	if err := l.reopen(ctx, request); err != nil {
		return nil, err
	}
	return l.job(ctx, request.Job)
}

func (l *leader) reopen(ctx context.Context, request *api.RetryRequest) error {
	var repeated bool
	if err := l.do(func(c *cluster.Cluster, _ time.Time) error {
		repeated = c.RetryID(request.Job) == request.RequestId
		return nil
	}); err != nil || repeated {
		return err
	}
	parts, err := l.history.Parts(ctx, request.Job)
	switch {
	case errors.Is(err, history.ErrAbsent):
		return status.Errorf(codes.FailedPrecondition, "job %d has not ended; wait for it or cancel it, then retry it", request.Job)
	case err != nil || parts.Job.RetryId == request.RequestId:
		return err
	}
	if err := l.gatherRedo(ctx, parts); err != nil {
		return err
	}
	user, before := parts.Job.Summary.User, record.Uploads(parts.Spec.Files, parts.Specs()...)
	unpin, err := l.pinUploads(ctx, user, record.Uploads(request.Files))
	if err != nil {
		return err
	}
	defer unpin()
	return l.doAfter(ctx, parts.Job.WaitsFor, func(c *cluster.Cluster, ended map[uint64]api.State, now time.Time) error {
		err := c.Amend(parts, request)
		if err == nil {
			err = c.Retry(parts, request.RequestId, ended, now)
		}
		if err == nil && len(request.Files) > 0 {
			c.Write(moveMarks(request.Job, user, before, record.Uploads(parts.Spec.Files, parts.Specs()...), now)...)
		}
		return err
	})
}

// moveMarks keeps the uploads that a job now refers to, and leaves those that it no longer does to the next sweep.
func moveMarks(job uint64, user string, before, after []string, now time.Time) []store.Op {
	ops := record.UseMarks(job, user, after)
	for _, hash := range before {
		if id := record.UploadID(user, hash); !slices.Contains(after, hash) {
			ops = append(ops, record.Delete(record.Uses(id)+record.Number(job)), record.Time(record.Offered+id, now))
		}
	}
	return ops
}

// gatherRedo adds to a finished job the tasks that a retry runs again.
func (l *leader) gatherRedo(ctx context.Context, parts *record.Parts) error {
	count := 0
	for number, spec := range parts.Specs() {
		all, some := cluster.Redo(parts, number, spec)
		if !some {
			continue
		}
		err := l.history.Tasks(ctx, parts.Job.Summary.Id, uint32(number), 0, func(task *record.Task) (bool, error) {
			if all || task.Summary.State != api.State_STATE_SUCCEEDED {
				parts.AddTask(uint32(number), task)
				count++
			}
			return count <= maxRedo, nil
		})
		if err != nil {
			return err
		}
	}
	if count > maxRedo {
		return status.Error(codes.ResourceExhausted, fmt.Sprintf("over %d tasks failed, too many to retry; submit the job again", maxRedo))
	}
	return nil
}
