package rmlite

import (
	"cmp"
	"errors"
	"math"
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

// everything is an excess that no removal meets, so that no job need be measured.
const everything = math.MaxInt64

// expireJobs removes the jobs that are past their age, and then the oldest while history is past its size.
func (l *leader) expireJobs(over *oversize) error {
	if _, err := l.finishRemovals(); err != nil {
		return err
	}
	rules := l.config.Load().History
	if _, err := l.expire("", rules.MaxAge, footprint{records: everything}); err != nil {
		return err
	}
	// A store shows what was freed only later, so it is measured once, and what goes is counted.
	records, unmeasured := l.excessRecords(rules, over)
	if err := l.expireEarly("", rules.MinAge, footprint{records: records}, "history.max_records"); err != nil {
		return err
	}
	excess := l.excessBlobs(rules)
	if len(excess) > 0 {
		// A mount may have gone since finishRemovals looked.
		if err := l.probeBlobs(l.ctx); err != nil {
			return err
		}
	}
	for user, blobs := range excess {
		if err := l.expireEarly(user, rules.MinAge, footprint{blobs: blobs}, "history.max_blobs"); err != nil {
			return err
		}
	}
	return unmeasured
}

func (l *leader) expireEarly(user string, age time.Duration, excess footprint, setting string) error {
	removed, err := l.expire(user, age, excess)
	if removed > 0 {
		l.log.Info("removed jobs early, to keep history within "+setting, "jobs", removed, "of", cmp.Or(user, "all users"))
	}
	return err
}

// expire removes jobs of at least an age, one user's or with "" anyone's, until it has freed so much.
func (l *leader) expire(user string, age time.Duration, excess footprint) (removed int, err error) {
	before := time.Now().Add(-age)
	for due := []*record.Job(nil); excess.records > 0 || excess.blobs > 0; {
		if len(due) == 0 {
			if due, err = l.firstToEnd(user, before); err != nil || len(due) == 0 {
				return removed, err
			}
		}
		jobs := due[:min(jobsAtOnce, len(due))]
		if excess.blobs > 0 {
			jobs = jobs[:1] // Uploads are shared, so only removing a job shows what it frees.
		} else if excess.records < everything/2 {
			if jobs, err = l.enoughOf(jobs, excess.records); err != nil {
				return removed, err
			}
		}
		if err := l.beginRemovals(jobs, before); err != nil {
			return removed, err
		}
		removed += len(jobs)
		freed, err := l.finishRemovals()
		if err != nil {
			return removed, err
		}
		due, excess = due[len(jobs):], footprint{excess.records - freed.records, excess.blobs - freed.blobs}
	}
	return removed, nil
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
func (l *leader) firstToEnd(user string, before time.Time) (jobs []*record.Job, err error) {
	most := 10 * jobsAtOnce
	if user != "" {
		most = removalsAtOnce // Each takes a read of its own, and the first may be enough.
	}
	err = l.history.Oldest(l.ctx, user, func(job *record.Job) bool {
		if ended := endOf(job); ended.Before(before) {
			place := sort.Search(len(jobs), func(i int) bool { return endOf(jobs[i]).After(ended) })
			if jobs = slices.Insert(jobs, place, job); len(jobs) > most {
				jobs, before = jobs[:most], endOf(jobs[most-1])
			}
		}
		// Numbers are given out in order of submission, so no later job ended sooner.
		return job.GetSummary().GetSubmittedAt().AsTime().Before(before)
	})
	return jobs, err
}
