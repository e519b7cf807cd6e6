package rmlite

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// Each removal here is driven by a record that goes last, so the next leader finishes what a crash cut short.

const (
	// opsAtOnce keeps a removal's commits small, since launches share them.
	opsAtOnce = 500
	// removalsAtOnce lets removals share commits, and hides the round trips to etcd and S3.
	removalsAtOnce = 16
	// recordOverhead is about what a key takes in a store beside its own bytes, and jobOverhead what beginRemovals frees.
	recordOverhead = 64
	jobOverhead    = 600
)

// each calls do for the keys under a prefix, less the prefix, several at a time.
func (l *leader) each(prefix string, do func(rest string, value []byte) error) error {
	var group errgroup.Group
	group.SetLimit(removalsAtOnce)
	err := l.store.Scan(l.ctx, store.Range{Prefix: prefix}, func(key string, value []byte) bool {
		value = slices.Clone(value)
		group.Go(func() error { return do(key[len(prefix):], value) })
		return true
	})
	return cmp.Or(group.Wait(), err)
}

// eachDeleting is each for work that deletes blobs, which waits for a backup to end.
func (l *leader) eachDeleting(prefix string, do func(rest string, value []byte) error) error {
	if err := l.blobsInUse.Acquire(l.ctx, 1); err != nil {
		return err
	}
	defer l.blobsInUse.Release(1)
	// Beneath a mount that has gone, every blob would seem deleted, and the wrong disk would be measured.
	if err := l.probeBlobs(l.ctx); err != nil {
		return err
	}
	return l.each(prefix, do)
}

// finishRemovals removes all that is left of the jobs that have left history.
func (l *leader) finishRemovals() (footprint, error) {
	var records, blobs atomic.Int64
	err := l.eachDeleting(record.Removing, func(number string, user []byte) error {
		r := removal{leader: l, job: record.LastNumber(number), user: string(user)}
		err := r.run()
		records.Add(r.freed.records + jobOverhead)
		blobs.Add(r.freed.blobs)
		return err
	})
	return footprint{records.Load(), blobs.Load()}, err
}

// scanJob visits the records that a finished job has beside its summary, one kind after another.
func (l *leader) scanJob(job uint64, visit func(key string, value []byte) (more bool, err error)) error {
	for _, prefix := range []string{record.BlobsOf(job), record.UndecidedOf(job), record.JobLogs(job), record.JobTasks(job), record.OldJob(job)} {
		if err := l.history.Scan(l.ctx, store.Range{Prefix: prefix}, visit); err != nil {
			return err
		}
	}
	return nil
}

func recordBytes(key string, value []byte) int64 {
	return int64(len(key) + len(value) + recordOverhead)
}

// removal removes one job's records and blobs.
type removal struct {
	*leader
	job  uint64
	user string
	// ops are not committed yet, and blobBytes is what the blobs among them took.
	ops       []store.Op
	blobBytes int64
	freed     footprint
}

func (r *removal) run() error {
	if err := r.blobs.DeletePrefix(r.ctx, record.JobBlobs(r.job)); err != nil {
		return err
	}
	if err := r.releaseUploads(); err != nil {
		return err
	}
	if err := r.scanJob(r.job, r.delete); err != nil {
		return err
	}
	r.ops = append(r.ops, record.Delete(record.Removing+record.Number(r.job)))
	return r.flush()
}

func (r *removal) delete(key string, value []byte) (more bool, err error) {
	if strings.HasPrefix(key, record.JobBlobRecords) {
		saved := &record.Blob{}
		if err := record.Decode(key, value, saved); err != nil {
			return false, err
		}
		r.blobBytes += saved.Size
	}
	r.freed.records += recordBytes(key, value)
	if r.ops = append(r.ops, record.Delete(key)); len(r.ops) < opsAtOnce {
		return true, nil
	}
	return true, r.flush()
}

func (r *removal) flush() error {
	ops, bytes := r.ops, r.blobBytes
	r.ops, r.blobBytes = nil, 0
	if r.freed.blobs += bytes; bytes == 0 {
		return r.write(ops...)
	}
	return r.writeStored(r.user, -bytes, ops...)
}

func (r *removal) releaseUploads() error {
	parts, prefix := &record.Parts{}, record.OldJob(r.job)
	if err := r.history.Scan(r.ctx, store.Range{Prefix: prefix}, func(key string, value []byte) (bool, error) {
		return true, parts.Add(key[len(prefix):], value)
	}); err != nil {
		return err
	}
	for _, hash := range record.Uploads(parts.Spec.GetFiles(), parts.Specs()...) {
		id := record.UploadID(r.user, hash)
		if err := r.write(record.Delete(record.Uses(id) + record.Number(r.job))); err != nil {
			return err
		}
		freed, err := r.dropUpload(id)
		if err != nil {
			return err
		}
		r.freed.blobs += freed
	}
	return nil
}

// dropUnusedUploads removes the uploads that no submission came for.
func (l *leader) dropUnusedUploads() error {
	return l.each(record.Offered, func(id string, offered []byte) (err error) {
		if time.Since(record.TimeOf(offered)) >= l.config.Load().History.MinAge {
			_, err = l.dropUpload(id)
		}
		return err
	})
}

func (l *leader) emptyTrash() error {
	return l.eachDeleting(record.Trash, func(name string, from []byte) error {
		if time.Now().Before(record.TimeOf(from)) {
			return nil
		}
		if err := l.blobs.Delete(l.ctx, name); err != nil {
			return err
		}
		return l.write(record.Delete(record.Trash + name))
	})
}

// dropUncommitted removes the outputs of attempts that ended without committing them.
func (l *leader) dropUncommitted() error {
	return l.each(record.Undecided, func(rest string, _ []byte) error {
		id, err := api.ParseKey(rest[len(record.Number(0)):])
		if err != nil {
			return err
		}
		name, decided := record.OutputBlob(id), record.Delete(record.Undecided+rest)
		key := record.BlobsOf(id.Job) + name
		defer l.locks.lock(key)()
		switch task, err := l.decidedTask(id); {
		case task == nil:
			return err
		case proto.Equal(committedOutput(task), id):
			return l.write(decided)
		}
		output, err := l.history.Blob(l.ctx, key)
		if err != nil {
			return err
		}
		return l.writeStored(output.GetUser(), -output.GetSize(), decided, record.Delete(key), record.Time(record.Trash+name, time.Now()))
	})
}

// decidedTask returns an attempt's task, or nil while the attempt may yet commit.
func (l *leader) decidedTask(id *api.AttemptID) (task *api.Task, err error) {
	if err := l.do(func(c *cluster.Cluster, _ time.Time) error { task = c.Task(id); return nil }); err != nil {
		return nil, err
	}
	if task == nil {
		if task, err = l.history.Task(l.ctx, id); errors.Is(err, history.ErrAbsent) {
			return nil, nil // It is being retried or removed.
		}
		return task, err
	}
	if last := len(task.Attempts) - 1; last >= 0 && proto.Equal(task.Attempts[last].Id, id) {
		return nil, nil
	}
	return task, nil
}
