// Package catalog finds a job, task or attempt, whether it is still in memory or already in history.
// It checks no rights: package jobs does that.
package catalog

import (
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/internal/keylock"
	"github.com/rung/rung/rmlite/loop"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// Catalog lasts one term.
type Catalog struct {
	loop    *loop.Loop
	history history.History
	locks   keylock.Locks
}

// New returns the catalog of a term.
func New(l *loop.Loop, h history.History) *Catalog { return &Catalog{loop: l, history: h} }

// looks is how often memory and history are tried in turn, since a retry can take a job back out of history between the two.
const looks = 2

func noJob(job uint64) error {
	return errs.NotFound.Errorf("there is no job %d, or it was deleted, or it is older than the history that is kept; `rung jobs` lists them", job)
}

// Lock must be held to take a finished job out of history, by a retry or for good.
func (k *Catalog) Lock(job uint64) (unlock func()) { return k.locks.Lock(record.JobKey(job)) }

// Find finds something of a job: with hot while the job is unfinished, and with old after.
// old returns history.ErrAbsent if the job is not there.
func (k *Catalog) Find(job uint64, hot func(*cluster.Cluster) (found bool, err error), old func() error) error {
	for range looks {
		var found bool
		if err := k.loop.Do(func(c *cluster.Cluster, _ time.Time) (err error) {
			found, err = hot(c)
			return err
		}); err != nil || found {
			return err
		}
		if err := old(); !errors.Is(err, history.ErrAbsent) {
			return err
		}
	}
	return noJob(job)
}

// WriteFor commits records that belong to a job, unless the job has been removed. ops runs in the loop, at most once.
func (k *Catalog) WriteFor(job uint64, ops func() []store.Op) error {
	for range looks {
		var hot bool
		if err := k.loop.DoAndWrite(func(c *cluster.Cluster, _ time.Time) ([]store.Op, error) {
			hot = c.Spec(job) != nil
			if !hot {
				return nil, nil
			}
			return ops(), nil
		}); err != nil || hot {
			return err
		}
		if err := k.writeForOld(job, ops); !errors.Is(err, history.ErrAbsent) {
			return err
		}
	}
	return noJob(job)
}

func (k *Catalog) writeForOld(job uint64, ops func() []store.Op) error {
	defer k.Lock(job)()
	if _, err := k.history.Job(k.loop.Context(), job); err != nil {
		return err
	}
	return k.loop.DoAndWrite(func(*cluster.Cluster, time.Time) ([]store.Op, error) { return ops(), nil })
}

// Ended returns the states of those of some jobs that have ended. One step looks at them all.
func (k *Catalog) Ended(ctx context.Context, jobs []uint64) (map[uint64]api.State, error) {
	ended, unplaced := map[uint64]api.State{}, slices.Clone(jobs)
	for look := 0; len(unplaced) > 0; look++ {
		if look == looks {
			return nil, noJob(unplaced[0])
		}
		if err := k.loop.Do(func(c *cluster.Cluster, _ time.Time) error {
			unplaced = slices.DeleteFunc(unplaced, func(id uint64) bool { return c.Spec(id) != nil })
			return nil
		}); err != nil {
			return nil, err
		}
		var absent []uint64
		for _, id := range unplaced {
			switch saved, err := k.history.Job(ctx, id); {
			case errors.Is(err, history.ErrAbsent):
				absent = append(absent, id)
			case err != nil:
				return nil, err
			default:
				ended[id] = saved.Summary.State
			}
		}
		unplaced = absent
	}
	return ended, nil
}

// Summary returns a job without its stages.
func (k *Catalog) Summary(ctx context.Context, id uint64) (job *api.Job, err error) {
	err = k.Find(id, func(c *cluster.Cluster) (bool, error) {
		job = c.Summary(id)
		return job != nil, nil
	}, func() error {
		saved, err := k.history.Job(ctx, id)
		job = saved.GetSummary()
		return err
	})
	return job, err
}

// Job returns a job with its stages.
func (k *Catalog) Job(ctx context.Context, id uint64) (*api.Job, error) {
	job, _, err := k.JobSince(ctx, id, 0)
	return job, err
}

// JobSince returns a job with the stages that changed since a version, and its version now.
func (k *Catalog) JobSince(ctx context.Context, id, since uint64) (job *api.Job, version uint64, err error) {
	err = k.Find(id, func(c *cluster.Cluster) (bool, error) {
		job, version = c.Job(id, since)
		return job != nil, nil
	}, func() error {
		parts, err := k.history.Parts(ctx, id)
		if err != nil {
			return err
		}
		job = parts.View()
		return nil
	})
	return job, version, err
}

// Attempts returns those of the attempts that are on record.
func (k *Catalog) Attempts(ctx context.Context, ids ...*api.AttemptID) (found []*api.Attempt, err error) {
	tasks := make([]*api.Task, len(ids))
	if err := k.loop.Do(func(c *cluster.Cluster, _ time.Time) error {
		for i, id := range ids {
			tasks[i] = c.Task(id)
		}
		return nil
	}); err != nil {
		return nil, err
	}
	for i, task := range tasks {
		if task == nil {
			if task, err = k.history.Task(ctx, ids[i]); err != nil && !errors.Is(err, history.ErrAbsent) {
				return nil, err
			}
		}
		for _, attempt := range task.GetAttempts() {
			if proto.Equal(attempt.Id, ids[i]) {
				found = append(found, attempt)
			}
		}
	}
	return found, nil
}
