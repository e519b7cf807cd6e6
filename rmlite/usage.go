package rmlite

import (
	"context"
	"slices"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/history"
)

// hourlyUsage is how long usage is kept by the hour. It covers last month's account in any time zone.
const hourlyUsage = 45 * history.Day

// GetUsage sums what jobs used, by user and queue.
func (jobsService) GetUsage(ctx context.Context, request *api.UsageRequest) (*api.UsageReply, error) {
	l, _ := callOf(ctx)
	l.usage.RLock()
	defer l.usage.RUnlock()
	rows, err := l.history.Usage(ctx, request)
	return &api.UsageReply{Rows: rows}, err
}

// mergeUsage turns old hours into days, and moves from on past the days that it has done.
func (l *leader) mergeUsage(from *time.Time) error {
	const ownersAtOnce = 20
	for {
		end, commits, err := l.history.MergeDay(l.ctx, *from, time.Now().Add(-hourlyUsage))
		if end.IsZero() {
			return err
		}
		for some := range slices.Chunk(commits, ownersAtOnce) {
			l.usage.Lock()
			err := l.write(slices.Concat(some...)...)
			l.usage.Unlock()
			if err != nil {
				return err
			}
		}
		*from = end
	}
}
