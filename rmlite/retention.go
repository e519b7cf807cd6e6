package rmlite

import (
	"cmp"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/blob"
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

const (
	// bucketBytes is the default MaxBlobs in S3, which has no size of its own.
	bucketBytes = 10 * 1024 * resource.GiB
	jobsAtOnce  = 100
)

// keepTidy removes what is no longer to be kept, until the term ends.
func (l *leader) keepTidy() {
	var merged time.Time
	for failing := false; ; {
		select {
		case <-time.After(min(l.config.Load().History.MinAge/4, time.Minute)):
		case <-l.ctx.Done():
			return
		}
		// What is rubbish goes before anything is given up for room.
		err := errors.Join(l.dropUncommitted(), l.dropUnusedUploads(), l.expireJobs(), l.emptyTrash(), l.mergeUsage(&merged))
		if err != nil && !failing && l.ctx.Err() == nil {
			l.log.Warn("cannot remove old history; the RM keeps trying", "error", err)
		}
		failing = err != nil
	}
}

// footprint is bytes in the store and in the blob store.
type footprint struct{ records, blobs int64 }

// expireJobs removes the oldest jobs while they are past their age, or history is past its size.
func (l *leader) expireJobs() error {
	if _, err := l.finishRemovals(); err != nil {
		return err
	}
	rules := l.config.Load().History
	// A store shows what was freed only later, so it is measured once, and what goes is counted.
	excess, unmeasured := l.excess(rules)
	var err error
	for from := uint64(0); err == nil; {
		age, limit := rules.MaxAge, jobsAtOnce
		if excess.records > 0 || excess.blobs > 0 {
			age = rules.MinAge
		}
		if excess.blobs > 0 || excess.records > 0 && excess.records < int64(resource.MiB) {
			limit = 1 // The next job may be all that has to go.
		}
		if from, err = l.beginRemovals(from, time.Now().Add(-age), limit); from == 0 || err != nil {
			break
		}
		var freed footprint
		freed, err = l.finishRemovals()
		excess = footprint{excess.records - freed.records, excess.blobs - freed.blobs}
	}
	return cmp.Or(err, unmeasured)
}

// excess finds no excess of records in a store that cannot be measured.
func (l *leader) excess(rules Retention) (footprint, error) {
	size, err := l.store.Size(l.ctx)
	blobs := l.stored.all()
	mostRecords, mostBlobs := size.Capacity/4*3, bucketBytes
	if d, measured := measureDisk(l.dir); measured && !l.backing.shared {
		mostRecords = d.roomFor(size.Used) / 4
	}
	if d, measured := measureDisk(l.blobLocation()); measured {
		mostBlobs = d.roomFor(blobs) / 2
	}
	return footprint{int64(size.Used - cmp.Or(rules.MaxRecords, mostRecords)), int64(blobs - cmp.Or(rules.MaxBlobs, mostBlobs))}, err
}

type disk struct{ size, free resource.Bytes }

// measureDisk cannot measure S3, nor a disk that fails, which the health checks report.
func measureDisk(location string) (d disk, measured bool) {
	var fs unix.Statfs_t
	if !blob.IsDir(location) || unix.Statfs(location, &fs) != nil || fs.Blocks == 0 {
		return d, false
	}
	return disk{resource.Bytes(int64(fs.Blocks) * fs.Bsize), resource.Bytes(int64(fs.Bavail) * fs.Bsize)}, true
}

// roomFor is what data that now takes own could grow to and leave the disk healthy.
// It is never under a tenth, so that another program that fills the disk does not cost all history.
func (d disk) roomFor(own resource.Bytes) resource.Bytes {
	return max(own+d.free-d.size/100*15, d.size/10)
}

// beginRemovals takes the first jobs from a number on that ended before a time out of history, in one commit,
// and leaves the rest of them to finishRemovals. It returns the number to go on from, or 0 if there were none.
func (l *leader) beginRemovals(from uint64, before time.Time, limit int) (next uint64, err error) {
	seen, err := l.endedBefore(from, before, limit)
	if err != nil || len(seen) == 0 {
		return 0, err
	}
	locked := map[uint64]bool{}
	for _, job := range seen {
		locked[job.Summary.Id] = true
		defer l.locks.lock(record.JobKey(job.Summary.Id))()
	}
	// A retry may have reopened one before its lock was taken.
	jobs, err := l.endedBefore(from, before, limit)
	if err != nil {
		return 0, err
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
	return seen[len(seen)-1].Summary.Id + 1, l.write(ops...)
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
