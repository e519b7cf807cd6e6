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

// sums adds up rows by user, queue and project.
type sums map[[3]string]*api.UsageRow

func (s sums) add(row *api.UsageRow) *api.UsageRow {
	owner := [3]string{row.User, row.Queue, row.Project}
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
// The rows in recent take the place of any that are stored under their keys.
func (h History) Usage(ctx context.Context, request *api.UsageRequest, recent map[string]*api.UsageRow) ([]*api.UsageRow, error) {
	total, since := sums{}, request.Since.AsTime().Truncate(time.Hour)
	add := func(key string, row *api.UsageRow) (more bool) {
		start := record.UsageStart(key)
		if request.Until != nil && !start.Before(request.Until.AsTime()) {
			return false
		}
		if !start.Before(since) && cmp.Or(request.User, row.User) == row.User && cmp.Or(request.Project, row.Project) == row.Project {
			total.add(row)
		}
		return true
	}
	err := h.usageRows(ctx, since, func(key string, row *api.UsageRow) bool { return recent[key] != nil || add(key, row) })
	for key, row := range recent {
		add(key, row)
	}
	return slices.SortedFunc(maps.Values(total), func(a, b *api.UsageRow) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Queue, b.Queue), cmp.Compare(a.Project, b.Project))
	}), err
}

// MergeDay finds the first day with usage from a midnight on. If that ended before a time, it returns the day's end
// and the commits that leave it one row for each user, queue and project. Every sum is the same after each of them.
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
