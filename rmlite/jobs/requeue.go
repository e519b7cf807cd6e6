package jobs

import (
	"context"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/cluster"
)

// Requeue stops an attempt, and runs its task again.
func (j *Jobs) Requeue(ctx context.Context, who auth.Caller, id *api.AttemptID) error {
	return j.change(ctx, who, id.Job, func(c *cluster.Cluster, now time.Time) error { return c.Requeue(id, who.String(), now) })
}
