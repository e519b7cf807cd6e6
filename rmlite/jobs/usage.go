package jobs

import (
	"context"
	"slices"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/history"
)

// hourlyUsage is how long usage is kept by the hour. It covers last month's account in any time zone.
const hourlyUsage = 45 * history.Day

// Usage sums what jobs used, by user, queue and project.
func (j *Jobs) Usage(ctx context.Context, request *api.UsageRequest) (*api.UsageReply, error) {
	j.usage.RLock()
	defer j.usage.RUnlock()
	var recent map[string]*api.UsageRow
	if err := j.Loop.Do(func(c *cluster.Cluster, now time.Time) error {
		recent = c.RecentUsage(now)
		return nil
	}); err != nil {
		return nil, err
	}
	rows, err := j.History.Usage(ctx, request, recent)
	return &api.UsageReply{Rows: rows}, err
}

// MergeUsage turns old hours into days. Only one call may be in progress.
func (j *Jobs) MergeUsage(ctx context.Context) error {
	const ownersAtOnce = 20
	for {
		end, commits, err := j.History.MergeDay(ctx, j.merged, time.Now().Add(-hourlyUsage))
		if end.IsZero() {
			return err
		}
		for some := range slices.Chunk(commits, ownersAtOnce) {
			j.usage.Lock()
			err := j.Loop.Write(slices.Concat(some...)...)
			j.usage.Unlock()
			if err != nil {
				return err
			}
		}
		j.merged = end
	}
}
