package rmlite

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
)

const (
	// A watcher gets its first changes at once, and later ones at most this often. A job's end never waits.
	watchPace  = 20 * time.Millisecond
	watchBurst = 4
)

// watchers wakes those who watch a job. Its zero value is ready.
type watchers struct {
	mu    sync.Mutex
	byJob map[uint64][]*watcher
}

type watcher struct {
	changed chan struct{}
	ended   chan *api.Job
}

func (ws *watchers) add(job uint64) (w *watcher, remove func()) {
	w = &watcher{changed: make(chan struct{}, 1), ended: make(chan *api.Job, 1)}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.byJob == nil {
		ws.byJob = map[uint64][]*watcher{}
	}
	ws.byJob[job] = append(ws.byJob[job], w)
	return w, func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		if ws.byJob[job] = slices.DeleteFunc(ws.byJob[job], func(other *watcher) bool { return other == w }); len(ws.byJob[job]) == 0 {
			delete(ws.byJob, job)
		}
	}
}

func (ws *watchers) wake(changed []uint64, ended []*api.Job) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, id := range changed {
		for _, w := range ws.byJob[id] {
			signal(w.changed)
		}
	}
	for _, job := range ended {
		for _, w := range ws.byJob[job.Id] {
			w.ended <- job
		}
		delete(ws.byJob, job.Id)
	}
}

// attend counts the caller as the client of an attached job, until the returned func is called.
// Anyone may watch a job, but only its owner keeps it alive by that.
func (l *leader) attend(ctx context.Context, job uint64) (leave func()) {
	_, who := callOf(ctx)
	count := func(change int) {
		l.post(func(c *cluster.Cluster, now time.Time) {
			if who.checkSees(job) == nil && who.name == c.Summary(job).GetUser() {
				c.Watch(job, change, now)
			}
		})
	}
	count(+1)
	return func() { count(-1) }
}

// WatchJob sends a job as it changes, until it ends.
func (jobsService) WatchJob(request *api.WatchRequest, stream api.Jobs_WatchJobServer) error {
	ctx := stream.Context()
	l, who := callOf(ctx)
	if err := who.checkSees(request.Job); err != nil {
		return err
	}
	w, remove := l.watchers.add(request.Job)
	defer remove()
	if request.EndOnly {
		w = &watcher{ended: w.ended}
	} else {
		defer l.attend(ctx, request.Job)()
	}
	var version uint64
	for sent := 0; ; sent++ {
		job, now, err := l.jobSince(ctx, request.Job, version)
		if err != nil {
			return err
		}
		if version = now; job.State.Ended() || !request.EndOnly {
			if err := stream.Send(job); err != nil || job.State.Ended() {
				return err
			}
		}
		var pause time.Duration
		if sent >= watchBurst {
			pause = watchPace
		}
		switch ended, err := w.next(ctx, pause); {
		case err != nil:
			return err
		case ended != nil:
			return stream.Send(ended)
		}
	}
}

// next waits for the job's end, which it returns, or for a pause and then a change.
func (w *watcher) next(ctx context.Context, pause time.Duration) (*api.Job, error) {
	var changed <-chan struct{}
	for paused := time.After(pause); ; {
		select {
		case job := <-w.ended:
			return job, nil
		case <-paused:
			changed = w.changed
		case <-changed:
			return nil, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// signal wakes the reader of a channel with room for one.
func signal(ready chan struct{}) {
	select {
	case ready <- struct{}{}:
	default:
	}
}
