package jobs

import (
	"context"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/cluster"
)

const (
	// A watcher gets its first changes at once, and later ones at most this often. A job's end never waits.
	watchPace  = 20 * time.Millisecond
	watchBurst = 4
)

// attend counts the caller as the client of an attached job, until the returned func is called.
// An attached job is cancelled when it has had no client for a while. Only its owner counts as one.
func (j *Jobs) attend(who auth.Caller, job uint64) (leave func()) {
	count := func(change int, heard time.Time) {
		j.Loop.Post(func(c *cluster.Cluster, _ time.Time) {
			if who.CheckSees(job) == nil && who.Name == c.Summary(job).GetUser() {
				c.Watch(job, change, heard)
			}
		})
	}
	count(+1, time.Now())
	return func() {
		// A client that vanished has been gone since it fell silent, and not since the RM noticed.
		heard := time.Now()
		if who.Heard != nil {
			heard = who.Heard()
		}
		count(-1, heard)
	}
}

// Watch sends a job as it changes, until it ends.
func (j *Jobs) Watch(ctx context.Context, who auth.Caller, request *api.WatchRequest, send func(*api.Job) error) error {
	if err := who.CheckSees(request.Job); err != nil {
		return err
	}
	w, remove := j.Loop.Watch(request.Job, request.EndOnly)
	defer remove()
	if !request.EndOnly {
		defer j.attend(who, request.Job)()
	}
	var version uint64
	for sent := 0; ; sent++ {
		job, now, err := j.Catalog.JobSince(ctx, request.Job, version)
		if err != nil {
			return err
		}
		version = now
		if job.State.Ended() || !request.EndOnly {
			if err := send(job); err != nil || job.State.Ended() {
				return err
			}
		}
		var pause time.Duration
		if sent >= watchBurst {
			pause = watchPace
		}
		switch ended, err := w.Next(ctx, pause); {
		case err != nil:
			return err
		case ended != nil:
			return send(ended)
		}
	}
}
