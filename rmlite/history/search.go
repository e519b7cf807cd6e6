package history

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

const (
	// searchAtOnce bounds the jobs that one page decodes.
	searchAtOnce = 5000
	// skimAtOnce bounds those that it passes over for their names alone.
	skimAtOnce = 200_000
	// searchTime bounds a page on a store that is slow to read, as etcd is. It ends none before leastSkimmed jobs,
	// so that a pause of the RM does not cut an ordinary listing short.
	searchTime   = 150 * time.Millisecond
	leastSkimmed = 500
)

// Matches reports whether a job passes a request's filters.
func Matches(filter *api.ListJobsRequest, job *api.Job) bool {
	submitted := job.SubmittedAt.AsTime()
	return (filter.User == "" || filter.User == job.User) &&
		(filter.Name == "" || filter.Name == job.Name) &&
		(filter.Search == "" || strings.Contains(strings.ToLower(job.Name), strings.ToLower(filter.Search))) &&
		(filter.Queue == "" || strings.HasPrefix(job.Queue+".", filter.Queue+".")) &&
		(len(filter.States) == 0 || slices.Contains(filter.States, job.State)) &&
		(filter.Since == nil || !submitted.Before(filter.Since.AsTime())) &&
		(filter.Until == nil || !submitted.After(filter.Until.AsTime()))
}

// Search returns at most limit finished jobs that match and whose numbers are below before, newest first.
// If there may be more, last is the last job examined.
func (h History) Search(ctx context.Context, filter *api.ListJobsRequest, before uint64, limit int) (jobs []*api.Job, last *api.Job, err error) {
	if filter.Node != "" || len(filter.States) > 0 && !slices.ContainsFunc(filter.States, api.State.Ended) {
		return nil, nil, nil
	}
	if filter.Until != nil {
		if before, err = h.firstAfter(ctx, filter.Until.AsTime(), before); err != nil {
			return nil, nil, err
		}
	}
	index, examined, skimmed, part := indexFor(filter), 0, 0, bytes.ToLower([]byte(filter.Search))
	began := time.Now()
	err = h.Scan(ctx, store.Range{Prefix: index, From: index + record.Number(before-1), Reverse: true}, func(key string, value []byte) (bool, error) {
		skimmed++
		enough := skimmed >= skimAtOnce || skimmed > leastSkimmed && time.Since(began) > searchTime
		if len(part) > 0 && index == record.Jobs && !enough && !bytes.Contains(bytes.ToLower(record.NameIn(value)), part) {
			return true, nil
		}
		saved, err := h.indexed(ctx, index, key, value)
		job := saved.GetSummary()
		switch {
		case errors.Is(err, ErrAbsent):
			return true, nil // reopened or removed since the scan began
		case err != nil, filter.Since != nil && job.SubmittedAt.AsTime().Before(filter.Since.AsTime()):
			return false, err
		case Matches(filter, job):
			jobs = append(jobs, job)
		}
		examined++
		if len(jobs) == limit || examined == searchAtOnce || enough {
			last = job
		}
		return last == nil, nil
	})
	return jobs, last, err
}

// Oldest visits finished jobs by their numbers, until visit returns false.
func (h History) Oldest(ctx context.Context, visit func(*record.Job) bool) error {
	return h.Scan(ctx, store.Range{Prefix: record.Jobs}, func(key string, value []byte) (bool, error) {
		job, err := h.indexed(ctx, record.Jobs, key, value)
		return err == nil && visit(job), err
	})
}

// OldestOf is Oldest for the jobs of one user.
func (h History) OldestOf(ctx context.Context, user string, visit func(*record.Job) bool) error {
	return h.Scan(ctx, store.Range{Prefix: record.ByUser(user)}, func(key string, _ []byte) (bool, error) {
		job, err := h.Job(ctx, record.LastNumber(key))
		if errors.Is(err, ErrAbsent) {
			return true, nil
		}
		return err == nil && visit(job), err
	})
}

// indexFor picks the prefix under which the fewest jobs are likely to stand.
func indexFor(filter *api.ListJobsRequest) string {
	switch {
	case filter.Name != "":
		return record.ByName(filter.Name)
	case filter.User != "":
		return record.ByUser(filter.User)
	case len(filter.States) == 1:
		return record.ByState(filter.States[0])
	default:
		return record.Jobs
	}
}

func (h History) indexed(ctx context.Context, index, key string, value []byte) (*record.Job, error) {
	if index != record.Jobs {
		return h.Job(ctx, record.LastNumber(key))
	}
	saved := &record.Job{}
	return saved, record.Decode(key, value, saved)
}

// firstAfter bisects for a number, at most high, from which on all finished jobs were submitted after a time.
// Numbers are given out in order of submission.
func (h History) firstAfter(ctx context.Context, when time.Time, high uint64) (uint64, error) {
	for low := uint64(1); low < high; {
		middle := low + (high-low)/2
		saved := &record.Job{}
		newest := store.Range{Prefix: record.Jobs, From: record.JobKey(middle), Reverse: true, Limit: 1}
		if err := h.Scan(ctx, newest, func(key string, value []byte) (bool, error) { return false, record.Decode(key, value, saved) }); err != nil {
			return 0, err
		}
		if job := saved.GetSummary(); job != nil && job.SubmittedAt.AsTime().After(when) {
			high = job.Id
		} else {
			low = middle + 1
		}
	}
	return high, nil
}
