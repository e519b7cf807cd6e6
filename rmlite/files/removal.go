package files

import (
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/loop"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// Each removal here is driven by a record that goes last, so the next leader finishes what a crash cut short.

// Freed is what a removal freed, in the store and in the blob store.
type Freed struct{ Records, Blobs int64 }

// RecordsOf gives the prefixes of the records that Files keeps for a job.
func RecordsOf(job uint64) []string {
	return []string{record.BlobsOf(job), record.UndecidedOf(job), record.SuspectsOf(job), record.JobLogs(job)}
}

// Remover is the right to delete blobs, which no backup needs meanwhile.
type Remover struct{ files *Files }

// Removing calls do once no backup is under way, and the blob store is known to be there.
func (f *Files) Removing(ctx context.Context, do func(Remover) error) error {
	release, err := f.Hold(ctx)
	if err != nil {
		return err
	}
	defer release()
	// Beneath a mount that has gone, every blob would seem deleted, and the wrong disk would be measured.
	if err := f.Blobs.Probe(ctx); err != nil {
		return err
	}
	return do(Remover{f})
}

// RemoveJob removes the outputs and logs of a job that has left history, and the uploads that only it used.
// It reads the job's spec, so that must go later. After an error it can be run again.
func (r Remover) RemoveJob(ctx context.Context, job uint64, user string) (freed Freed, err error) {
	f := r.files
	if err := f.Blobs.deletePrefix(ctx, record.JobBlobs(job)); err != nil {
		return freed, err
	}
	if freed.Blobs, err = f.releaseUploads(ctx, job, user); err != nil {
		return freed, err
	}
	var ops []store.Op
	var blobBytes int64
	flush := func() error {
		err := f.writeStored(user, -blobBytes, ops...)
		freed.Blobs += blobBytes
		ops, blobBytes = nil, 0
		return err
	}
	for _, prefix := range RecordsOf(job) {
		if err := f.History.Scan(ctx, store.Range{Prefix: prefix}, func(key string, value []byte) (bool, error) {
			if strings.HasPrefix(key, record.JobBlobRecords) {
				saved := &record.Blob{}
				if err := record.Decode(key, value, saved); err != nil {
					return false, err
				}
				blobBytes += saved.Size
			}
			freed.Records += record.Size(key, value)
			ops = append(ops, record.Delete(key))
			if len(ops) < loop.DeletionsAtOnce {
				return true, nil
			}
			return true, flush()
		}); err != nil {
			return freed, err
		}
	}
	if len(ops) > 0 {
		err = flush()
	}
	return freed, err
}

func (f *Files) releaseUploads(ctx context.Context, job uint64, user string) (freed int64, err error) {
	parts, prefix := &record.Parts{}, record.OldJob(job)
	if err := f.History.Scan(ctx, store.Range{Prefix: prefix}, func(key string, value []byte) (bool, error) {
		return true, parts.Add(key[len(prefix):], value)
	}); err != nil {
		return 0, err
	}
	for _, sum := range record.Uploads(parts.Spec.GetFiles(), parts.Specs()...) {
		id := record.UploadID(user, sum)
		if err := f.Loop.Write(record.Delete(record.Uses(id) + record.Number(job))); err != nil {
			return freed, err
		}
		bytes, err := f.dropUpload(ctx, id)
		if err != nil {
			return freed, err
		}
		freed += bytes
	}
	return freed, nil
}

// dropUpload removes an upload unless a job refers to it or a submission may be about to.
// It returns the bytes that emptying the trash will then free.
func (f *Files) dropUpload(ctx context.Context, id string) (freed int64, err error) {
	f.uploads.Lock()
	defer f.uploads.Unlock()
	offered, err := f.History.Store.Get(ctx, record.Offered+id)
	if err != nil || offered != nil && time.Since(record.TimeOf(offered)) < f.Limits().KeepUnused {
		return 0, err
	}
	used := false
	if err := f.History.Store.Scan(ctx, store.Range{Prefix: record.Uses(id), Limit: 1}, func(string, []byte) bool {
		used = true
		return false
	}); err != nil || used && offered == nil {
		return 0, err
	}
	upload, err := f.History.Blob(ctx, record.UploadRecords+id)
	if err != nil {
		return 0, err
	} else if used || upload == nil {
		return 0, f.Loop.Write(record.Delete(record.Offered + id))
	}
	return upload.Size, f.writeStored(upload.User, -upload.Size,
		record.Delete(record.Offered+id), record.Delete(record.UploadRecords+id), record.Time(record.Trash+upload.Name, time.Now()))
}

// DropUnused gives up the outputs that were never committed, and the uploads that no job came for.
func (f *Files) DropUnused(ctx context.Context) error {
	return errors.Join(f.dropUncommitted(ctx), f.dropUnusedUploads(ctx))
}

// dropUnusedUploads removes the uploads that no submission came for.
func (f *Files) dropUnusedUploads(ctx context.Context) error {
	return f.History.Each(ctx, record.Offered, func(id string, offered []byte) (err error) {
		if time.Since(record.TimeOf(offered)) >= f.Limits().KeepUnused {
			_, err = f.dropUpload(ctx, id)
		}
		return err
	})
}

// EmptyTrash deletes the blobs that were given up.
func (f *Files) EmptyTrash(ctx context.Context) error {
	return f.Removing(ctx, func(Remover) error {
		return f.History.Each(ctx, record.Trash, func(name string, from []byte) error {
			if time.Now().Before(record.TimeOf(from)) {
				return nil
			}
			if err := f.Blobs.delete(ctx, name); err != nil {
				return err
			}
			return f.Loop.Write(record.Delete(record.Trash + name))
		})
	})
}

// dropUncommitted removes the outputs of attempts that ended without committing them, but for each task's failed files.
func (f *Files) dropUncommitted(ctx context.Context) error {
	return f.History.Each(ctx, record.Undecided, func(rest string, _ []byte) error {
		id, err := api.ParseKey(rest[len(record.Number(0)):])
		if err != nil {
			return err
		}
		name, decided := record.OutputBlob(id), record.Delete(record.Undecided+rest)
		key := record.BlobsOf(id.Job) + name
		defer f.locks.Lock(key)()
		switch task, err := f.decidedTask(ctx, id); {
		case task == nil:
			return err
		case proto.Equal(committedOutput(task), id), proto.Equal(task.FailedFiles, id):
			return f.Loop.Write(decided)
		}
		output, err := f.History.Blob(ctx, key)
		if err != nil {
			return err
		}
		return f.writeStored(output.GetUser(), -output.GetSize(), decided, record.Delete(key), record.Time(record.Trash+name, time.Now()))
	})
}

// decidedTask returns an attempt's task, or nil while the attempt may yet commit.
func (f *Files) decidedTask(ctx context.Context, id *api.AttemptID) (task *api.Task, err error) {
	if err := f.Loop.Do(func(c *cluster.Cluster, _ time.Time) error { task = c.Task(id); return nil }); err != nil {
		return nil, err
	}
	if task == nil {
		if task, err = f.History.Task(ctx, id); errors.Is(err, history.ErrAbsent) {
			return nil, nil // It is being retried or removed.
		}
		return task, err
	}
	if last := len(task.Attempts) - 1; last >= 0 && proto.Equal(task.Attempts[last].Id, id) {
		return nil, nil
	}
	return task, nil
}
