package history

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// Day is the period into which old hours of usage are merged.
const Day = 24 * time.Hour

// sums adds up rows by user and queue.
type sums map[[2]string]*api.UsageRow

func (s sums) add(row *api.UsageRow) *api.UsageRow {
	owner := [2]string{row.User, row.Queue}
	sum := s[owner]
	if sum == nil {
		s[owner] = row
		return row
	}
	sum.Jobs += row.Jobs
	sum.Usage = api.SumUsage(sum.Usage, row.Usage)
	return sum
}

// usageRows visits the rows of the periods that start from one time on, oldest first, until visit returns false.
func (h History) usageRows(ctx context.Context, from time.Time, visit func(key string, row *api.UsageRow) bool) error {
	return h.Scan(ctx, store.Range{Prefix: record.Usage, From: record.UsageFrom(from)}, func(key string, value []byte) (bool, error) {
		row := &api.UsageRow{}
		err := record.Decode(key, value, row)
		return err == nil && visit(key, row), err
	})
}

// Usage sums the periods that start between the hour of the request's since, and its until.
func (h History) Usage(ctx context.Context, request *api.UsageRequest) ([]*api.UsageRow, error) {
	total := sums{}
	err := h.usageRows(ctx, request.Since.AsTime().Truncate(time.Hour), func(key string, row *api.UsageRow) bool {
		if request.Until != nil && !record.UsageStart(key).Before(request.Until.AsTime()) {
			return false
		}
		if request.User == "" || request.User == row.User {
			total.add(row)
		}
		return true
	})
	return slices.SortedFunc(maps.Values(total), func(a, b *api.UsageRow) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Queue, b.Queue))
	}), err
}

// MergeDay finds the first day with usage from a midnight on. If that ended before a time, it returns the day's end
// and the commits that leave it one row for each user and queue. Every sum is the same after each of them.
func (h History) MergeDay(ctx context.Context, from, before time.Time) (end time.Time, commits [][]store.Op, err error) {
	total, keys := sums{}, map[*api.UsageRow][]string{}
	err = h.usageRows(ctx, from, func(key string, row *api.UsageRow) bool {
		start := record.UsageStart(key)
		if end.IsZero() {
			end = start.Truncate(Day).Add(Day)
		}
		if !start.Before(end) || end.After(before) {
			return false
		}
		sum := total.add(row)
		keys[sum] = append(keys[sum], key)
		return true
	})
	if err != nil || len(keys) == 0 {
		return time.Time{}, nil, err
	}
	for sum, parts := range keys {
		merged := record.UsageKey(end.Add(-Day), 0, 0, sum)
		if len(parts) == 1 && parts[0] == merged {
			continue
		}
		var ops []store.Op
		for _, key := range parts {
			ops = append(ops, record.Delete(key))
		}
		commits = append(commits, append(ops, record.Put(merged, sum)))
	}
	return end, commits, nil
}
