package jobs

import (
	"context"
	"slices"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/indexes"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
)

// Hold lets no more of a job's tasks start.
func (j *Jobs) Hold(ctx context.Context, who auth.Caller, request *api.HoldRequest) error {
	return j.change(ctx, who, request.Job, func(c *cluster.Cluster, now time.Time) error {
		if len(request.Reason) > maxReason {
			return errs.Invalid.Errorf("the reason for a hold is at most %d bytes", maxReason)
		}
		others := who.Name != c.Summary(request.Job).GetUser()
		return c.Hold(request.Job, &api.Hold{By: who.Name, Reason: request.Reason, Admin: others}, now)
	})
}

// Release ends a hold.
func (j *Jobs) Release(ctx context.Context, who auth.Caller, job uint64) error {
	return j.change(ctx, who, job, func(c *cluster.Cluster, now time.Time) error { return c.Release(job, who.Is(auth.Admin), now) })
}

// Update changes a job's limits, priority, queue or place.
func (j *Jobs) Update(ctx context.Context, who auth.Caller, request *api.UpdateRequest) error {
	if request.Front != nil && !who.Is(auth.Admin) {
		return errs.Denied.New("only an admin may move a job to the front or back; --priority orders your own jobs")
	}
	if err := jobspec.CheckUpdate(request); err != nil {
		return err
	}
	return j.change(ctx, who, request.Job, func(c *cluster.Cluster, now time.Time) error { return c.Update(request, who.Is(auth.Admin), now) })
}

const maxRanges = 1000

// CancelTasks cancels some tasks of an array.
func (j *Jobs) CancelTasks(ctx context.Context, who auth.Caller, request *api.CancelTasksRequest) error {
	wrong := func(r *api.IndexRange) bool { return r.GetFirst() > r.GetLast() || r.GetLast() >= jobspec.MaxTasks }
	if count := len(request.Indexes); count == 0 || count > maxRanges || slices.ContainsFunc(request.Indexes, wrong) {
		return errs.Invalid.Errorf("give from 1 to %d ranges of tasks, each from a lower index to a higher one below %d", maxRanges, jobspec.MaxTasks)
	}
	chosen := indexes.Of(request.Indexes...)
	return j.change(ctx, who, request.Job, func(c *cluster.Cluster, now time.Time) error {
		return c.CancelTasks(request.Job, request.Stage, chosen, who.String(), now)
	})
}
