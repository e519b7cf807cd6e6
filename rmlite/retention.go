package rmlite

import (
	"cmp"
	"errors"
	"time"

	"github.com/rung/rung/internal/resource"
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
	for from := uint64(0); ; {
		age, limit := rules.MaxAge, jobsAtOnce
		if excess.records > 0 || excess.blobs > 0 {
			age = rules.MinAge
		}
		if excess.blobs > 0 {
			limit = 1 // Uploads are shared, so only removing a job shows what it frees.
		}
		before := time.Now().Add(-age)
		jobs, err := l.endedBefore(from, before, limit)
		if err == nil && excess.records > 0 {
			jobs, err = l.enoughOf(jobs, excess.records)
		}
		if err != nil || len(jobs) == 0 {
			return cmp.Or(err, unmeasured)
		}
		if err := l.beginRemovals(jobs, before); err != nil {
			return err
		}
		freed, err := l.finishRemovals()
		if err != nil {
			return err
		}
		from, excess = jobs[len(jobs)-1].Summary.Id+1, footprint{excess.records - freed.records, excess.blobs - freed.blobs}
	}
}

// beginRemovals takes jobs that were seen to have ended before a time out of history, in one commit,
// and leaves the rest of them to finishRemovals.
func (l *leader) beginRemovals(seen []*record.Job, before time.Time) error {
	locked := map[uint64]bool{}
	for _, job := range seen {
		locked[job.Summary.Id] = true
		defer l.locks.lock(record.JobKey(job.Summary.Id))()
	}
	// A retry may have reopened one before its lock was taken.
	jobs, err := l.endedBefore(seen[0].Summary.Id, before, len(seen))
	if err != nil {
		return err
	}
	var ops []store.Op
	for _, job := range jobs {
		if id, user := job.Summary.Id, job.Summary.User; locked[id] {
			ops = append(ops, record.Delete(record.JobKey(id)), record.Delete(record.RequestKey(user, job.RequestId)),
				store.Op{Key: record.Removing + record.Number(id), Value: []byte(user)})
			for _, key := range record.IndexKeys(job.Summary) {
				ops = append(ops, record.Delete(key))
			}
		}
	}
	return l.write(ops...)
}

func (l *leader) endedBefore(from uint64, before time.Time, limit int) (jobs []*record.Job, err error) {
	err = l.history.Scan(l.ctx, store.Range{Prefix: record.Jobs, From: record.JobKey(from)}, func(key string, value []byte) (bool, error) {
		job := &record.Job{}
		if err := record.Decode(key, value, job); err != nil {
			return false, err
		}
		if job.GetSummary().GetEndedAt().AsTime().Before(before) {
			jobs = append(jobs, job)
		}
		// Numbers are given out in order of submission, so no later job ended sooner.
		return len(jobs) < limit && job.GetSummary().GetSubmittedAt().AsTime().Before(before), nil
	})
	return jobs, err
}
