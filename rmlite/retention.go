package rmlite

import (
	"cmp"
	"errors"
	"slices"
	"sort"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// Retention says how much history is kept.
type Retention struct {
	// MaxAge is how long a job is kept after it ends.
	MaxAge time.Duration `yaml:"max_age"`
	// MinAge is how long it is kept whatever its size, and how long an upload waits for a job to refer to it.
	MinAge time.Duration `yaml:"min_age"`
	// Past MaxRecords in the store, or MaxBlobs in the blob store, the oldest jobs go early. Zero suits the storage.
	MaxRecords resource.Bytes `yaml:"max_records"`
	MaxBlobs   resource.Bytes `yaml:"max_blobs"`
}

const jobsAtOnce = 100

// keepTidy removes what is no longer to be kept, until the term ends.
func (l *leader) keepTidy() {
	var merged time.Time
	var over oversize
	for failing := false; ; {
		select {
		case <-time.After(min(l.config.Load().History.MinAge/4, time.Minute)):
		case <-l.ctx.Done():
			return
		}
		// What is rubbish goes before anything is given up for room.
		err := errors.Join(l.dropUncommitted(), l.dropUnusedUploads(), l.expireJobs(&over), l.emptyTrash(), l.mergeUsage(&merged))
		if err != nil && !failing && l.ctx.Err() == nil {
			l.log.Warn("cannot remove old history; the RM keeps trying", "error", err)
		}
		failing = err != nil
	}
}

// footprint is bytes in the store and in the blob store.
type footprint struct{ records, blobs int64 }

// expireJobs removes the oldest jobs while they are past their age, or history is past its size.
func (l *leader) expireJobs(over *oversize) error {
	if _, err := l.finishRemovals(); err != nil {
		return err
	}
	rules := l.config.Load().History
	// A store shows what was freed only later, so it is measured once, and what goes is counted.
	records, unmeasured := l.excessRecords(rules, over)
	excess := footprint{records, l.excessBlobs(rules)}
	if excess.blobs > 0 {
		// A mount may have gone since finishRemovals looked.
		if err := l.probeBlobs(l.ctx); err != nil {
			return err
		}
	}
	var due []*record.Job
	early := 0
	defer func() {
		if early > 0 {
			l.log.Info("removed jobs early, to keep history within history.max_records and history.max_blobs", "jobs", early)
		}
	}()
	for {
		age, limit := rules.MaxAge, jobsAtOnce
		if excess.records > 0 || excess.blobs > 0 {
			age = rules.MinAge
		}
		if excess.blobs > 0 {
			limit = 1 // Uploads are shared, so only removing a job shows what it frees.
		}
		before := time.Now().Add(-age)
		var err error
		if len(due) == 0 {
			due, err = l.firstToEnd(before)
		}
		due = slices.DeleteFunc(due, func(job *record.Job) bool { return !endOf(job).Before(before) })
		jobs := due[:min(limit, len(due))]
		if err == nil && excess.records > 0 {
			jobs, err = l.enoughOf(jobs, excess.records)
		}
		if err != nil || len(jobs) == 0 {
			return cmp.Or(err, unmeasured)
		}
		if err := l.beginRemovals(jobs, before); err != nil {
			return err
		}
		if time.Since(endOf(jobs[len(jobs)-1])) < rules.MaxAge {
			early += len(jobs)
		}
		freed, err := l.finishRemovals()
		if err != nil {
			return err
		}
		due, excess = due[len(jobs):], footprint{excess.records - freed.records, excess.blobs - freed.blobs}
	}
}

// beginRemovals takes jobs that were seen to have ended before a time out of history, in one commit,
// and leaves the rest of them to finishRemovals.
func (l *leader) beginRemovals(seen []*record.Job, before time.Time) error {
	var group errgroup.Group
	group.SetLimit(removalsAtOnce)
	ops := make([][]store.Op, len(seen))
	for i, job := range seen {
		id := job.Summary.Id
		defer l.locks.lock(record.JobKey(id))()
		group.Go(func() error {
			// A retry may have reopened it before its lock was taken.
			job, err := l.history.Job(l.ctx, id)
			if errors.Is(err, history.ErrAbsent) {
				return nil
			} else if err == nil && endOf(job).Before(before) {
				ops[i] = leaveHistory(job)
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return l.write(slices.Concat(ops...)...)
}

func leaveHistory(job *record.Job) []store.Op {
	id, user := job.Summary.Id, job.Summary.User
	ops := []store.Op{
		record.Delete(record.JobKey(id)), record.Delete(record.RequestKey(user, job.RequestId)),
		{Key: record.Removing + record.Number(id), Value: []byte(user)},
	}
	for _, key := range record.IndexKeys(job.Summary) {
		ops = append(ops, record.Delete(key))
	}
	return ops
}

func endOf(job *record.Job) time.Time { return job.GetSummary().GetEndedAt().AsTime() }

// firstToEnd returns some jobs that ended before a time, the earliest first. The order of their numbers would not do:
// a job that ran long, or was retried, would go ahead of all that came and went meanwhile.
func (l *leader) firstToEnd(before time.Time) (jobs []*record.Job, err error) {
	const most = 10 * jobsAtOnce
	err = l.history.Scan(l.ctx, store.Range{Prefix: record.Jobs}, func(key string, value []byte) (bool, error) {
		job := &record.Job{}
		if err := record.Decode(key, value, job); err != nil {
			return false, err
		}
		if ended := endOf(job); ended.Before(before) {
			place := sort.Search(len(jobs), func(i int) bool { return endOf(jobs[i]).After(ended) })
			if jobs = slices.Insert(jobs, place, job); len(jobs) > most {
				jobs, before = jobs[:most], endOf(jobs[most-1])
			}
		}
		// Numbers are given out in order of submission, so no later job ended sooner.
		return job.GetSummary().GetSubmittedAt().AsTime().Before(before), nil
	})
	return jobs, err
}
