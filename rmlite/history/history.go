// Package history reads what has left the hot state: finished jobs, the finished tasks of any job, and usage.
package history

import (
	"context"
	"errors"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// ErrAbsent is the error for a job or task that is not in history.
var ErrAbsent = errors.New("not in history")

// History is safe for use by many goroutines.
type History struct{ Store *store.Store }

func (h History) get(ctx context.Context, key string, into proto.Message) error {
	value, err := h.Store.Get(ctx, key)
	switch {
	case err != nil:
		return err
	case value == nil:
		return ErrAbsent
	}
	return record.Decode(key, value, into)
}

// Scan is Store.Scan for a visit that can fail.
func (h History) Scan(ctx context.Context, r store.Range, visit func(key string, value []byte) (more bool, err error)) error {
	var failure error
	err := h.Store.Scan(ctx, r, func(key string, value []byte) (more bool) {
		more, failure = visit(key, value)
		return more && failure == nil
	})
	if failure != nil {
		return failure
	}
	return err
}

// Job returns a finished job's own record.
func (h History) Job(ctx context.Context, id uint64) (*record.Job, error) {
	job := &record.Job{}
	return job, h.get(ctx, record.JobKey(id), job)
}

// Blob returns the record of a blob, or nil.
func (h History) Blob(ctx context.Context, key string) (*record.Blob, error) {
	saved := &record.Blob{}
	if err := h.get(ctx, key, saved); errors.Is(err, ErrAbsent) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	return saved, nil
}

// Parts returns a finished job with its spec and stages.
func (h History) Parts(ctx context.Context, id uint64) (*record.Parts, error) {
	parts, prefix := &record.Parts{}, record.OldJob(id)
	err := h.Scan(ctx, store.Range{Prefix: prefix}, func(key string, value []byte) (bool, error) {
		return true, parts.Add(key[len(prefix):], value)
	})
	if err != nil {
		return nil, err
	}
	// A job's own record is the first to be removed, so while it stands the parts just read were whole.
	if parts.Job, err = h.Job(ctx, id); err != nil {
		return nil, err
	}
	if len(parts.Stages) == 0 {
		return nil, ErrAbsent // it ended between the two reads
	}
	return parts, parts.Check(id)
}

// Task returns the finished task that an attempt belongs to.
func (h History) Task(ctx context.Context, id *api.AttemptID) (*api.Task, error) {
	task := &record.Task{}
	err := h.get(ctx, record.StageTasks(id.GetJob(), id.GetStage())+record.Index(id.GetIndex()), task)
	return task.GetSummary(), err
}

// Tasks visits a stage's finished tasks from an index on, until visit returns false or an error.
func (h History) Tasks(ctx context.Context, job uint64, stage, from uint32, visit func(*record.Task) (bool, error)) error {
	prefix := record.StageTasks(job, stage)
	return h.Scan(ctx, store.Range{Prefix: prefix, From: prefix + record.Index(from)}, func(key string, value []byte) (bool, error) {
		task := &record.Task{}
		if err := record.Decode(key, value, task); err != nil {
			return false, err
		}
		return visit(task)
	})
}
