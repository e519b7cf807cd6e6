package jobs

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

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

// maxRedo bounds the tasks that one retry brings back into memory.
const maxRedo = 200_000

// Retry reopens a job that failed, was cancelled or has damaged outputs.
func (j *Jobs) Retry(ctx context.Context, who auth.Caller, request *api.RetryRequest) (*api.Job, error) {
	job, err := j.owned(ctx, who, request.Job)
	switch {
	case err != nil:
		return nil, err
	case len(request.Files)+len(request.RegistryLogins)+len(request.SecretEnv) > 0 && who.Name != job.User:
		return nil, errs.Denied.Errorf("job %d runs as %s, so only they may change its files, logins or secrets", job.Id, job.User)
	case len(request.Files) > jobspec.MaxFiles:
		return nil, errs.Invalid.Errorf("a job has at most %d files at its top level", jobspec.MaxFiles)
	}
	if err := errors.Join(checkRequestID(request.RequestId), jobspec.CheckLogins(request.RegistryLogins), j.Files.Admit(ctx, job.User)); err != nil {
		return nil, err
	}
	if err := j.reopen(ctx, request); err != nil {
		return nil, err
	}
	if job, err = j.Catalog.Job(ctx, request.Job); err != nil {
		return nil, err
	}
	job.Revived, err = j.revive(ctx, job.User, job.Id)
	return job, err
}

func (j *Jobs) reopen(ctx context.Context, request *api.RetryRequest) error {
	defer j.Catalog.Lock(request.Job)()
	// A user may retry each job of a chain in turn. The first retry has revived the others, so a later one that
	// changes nothing has nothing left to do.
	plain := proto.Equal(request, &api.RetryRequest{Job: request.Job, RequestId: request.RequestId})
	var repeated bool
	if err := j.Loop.Do(func(c *cluster.Cluster, _ time.Time) error {
		last, revived := c.LastRetry(request.Job)
		repeated = last == request.RequestId || (plain && revived)
		return nil
	}); err != nil || repeated {
		return err
	}
	parts, err := j.History.Parts(ctx, request.Job)
	switch {
	case errors.Is(err, history.ErrAbsent):
		return errs.Precondition.Errorf("job %d has not ended; wait for it or cancel it, then retry it", request.Job)
	case err != nil || parts.Job.RetryId == request.RequestId:
		return err
	}
	parts.Job.Summary.FetchedAt = nil // It will have new results.
	if err := j.Files.FindDamaged(ctx, parts); err != nil {
		return err
	}
	if plain && parts.Job.Revived && parts.Job.Summary.State == api.State_STATE_SUCCEEDED && len(parts.Damaged) == 0 {
		return nil
	}
	parts.Job.Revived = false
	return j.readmit(ctx, request, parts)
}

// readmit brings a finished job back into memory. The caller holds its lock.
func (j *Jobs) readmit(ctx context.Context, request *api.RetryRequest, parts *record.Parts) error {
	if err := checkRetryable(parts.Job.Summary); err != nil {
		return err
	}
	if err := j.gatherRedo(ctx, parts); err != nil {
		return err
	}
	user, before := parts.Job.Summary.User, record.Uploads(parts.Spec.Files, parts.Specs()...)
	return j.admit(ctx, user, record.Uploads(request.Files), cluster.Awaiting(parts.Job, parts.Spec), func(c *cluster.Cluster, ended map[uint64]cluster.Ended, now time.Time) ([]store.Op, error) {
		if err := c.Amend(parts, request); err != nil {
			return nil, err
		}
		ops := files.Superseded(parts)
		if err := c.Retry(parts, request.RequestId, ended, now); err != nil {
			return nil, err
		}
		if len(request.Files) > 0 {
			ops = append(ops, files.Marks(request.Job, user, before, record.Uploads(parts.Spec.Files, parts.Specs()...), now)...)
		}
		return ops, nil
	})
}

// gatherRedo adds to a finished job the tasks that a retry runs again.
func (j *Jobs) gatherRedo(ctx context.Context, parts *record.Parts) error {
	count := 0
	for number, spec := range parts.Specs() {
		all, some := cluster.Redo(parts, number, spec)
		if !some {
			continue
		}
		err := j.History.Tasks(ctx, parts.Job.Summary.Id, uint32(number), 0, func(task *record.Task) (bool, error) {
			if all || task.Summary.State != api.State_STATE_SUCCEEDED || parts.Damaged[uint32(number)][task.Summary.Index] {
				parts.AddTask(uint32(number), task)
				count++
			}
			return count <= maxRedo, nil
		})
		if err != nil {
			return err
		}
		count += parts.AddDropped(uint32(number), maxRedo+1-count)
	}
	if count > maxRedo {
		return errs.Exhausted.Errorf("over %d tasks failed, too many to retry; submit the job again", maxRedo)
	}
	return nil
}
