package client

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rung/rung/api"
)

const (
	// A running attempt of an array is reported only after graceTime. Most short attempts have ended by then, and no
	// stream is opened for one that printed nothing. Task 0 is reported at once, because it prints a gang's output.
	graceTime = 250 * time.Millisecond
	// scanPause spaces out the listings of a busy array.
	scanPause = 50 * time.Millisecond
	// idleScan catches an attempt that replaced another without changing its stage's counts.
	idleScan = time.Second
	scanPage = 500
)

// Follower is told what happens in a job.
type Follower struct {
	// Changed is given the job as Watch yields it. It may be nil, and may run beside Attempt.
	Changed func(*api.Job)
	// Wants chooses the stages whose attempts are reported. Nil means all.
	Wants func(*api.Stage) bool
	// Attempt is given each attempt once, stage by stage, when it has begun or ended.
	Attempt func(*api.Stage, *api.Task, *api.Attempt) error
}

// Follow reports a job's attempts, past and future, and returns the job when it has ended and all were reported.
func (c *Client) Follow(ctx context.Context, job uint64, f Follower) (ended *api.Job, err error) {
	group, ctx := errgroup.WithContext(ctx)
	latest := make(chan *api.Job, 1)
	group.Go(func() error {
		return c.watch(ctx, &api.WatchRequest{Job: job}, func(now *api.Job) bool {
			if f.Changed != nil {
				f.Changed(now)
			}
			select {
			case <-latest:
			default:
			}
			latest <- now
			return true
		})
	})
	group.Go(func() (err error) {
		ended, err = (&scanner{Client: c, follower: f, job: job, stages: map[uint32]*stageScan{}}).run(ctx, latest)
		return err
	})
	err = group.Wait()
	return ended, err
}

// A scanner finds new attempts by listing the tasks that it has not yet seen end.
type scanner struct {
	*Client
	follower Follower
	job      uint64
	stages   map[uint32]*stageScan
	// busy says that the last scan met an array, and deferred that it passed over a young attempt.
	busy, deferred bool
}

type stageScan struct {
	// final says that the stage had ended when it was last read.
	final bool
	done  []bool
	open  map[uint32]*taskScan
}

type taskScan struct {
	reported uint64 // The serial of the last attempt that was reported.
	seenAt   time.Time
}

func (s *scanner) run(ctx context.Context, latest <-chan *api.Job) (*api.Job, error) {
	var job *api.Job
	for {
		patience := idleScan
		if s.deferred {
			patience = graceTime
		}
		select {
		case job = <-latest:
		case <-time.After(patience):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		s.busy, s.deferred = false, false
		for _, stage := range job.GetStages() {
			if err := s.scan(ctx, stage); err != nil {
				return nil, err
			}
		}
		if job.GetState().Ended() {
			return job, nil
		}
		if s.busy {
			time.Sleep(scanPause)
		}
	}
}

func (s *scanner) scan(ctx context.Context, stage *api.Stage) error {
	scan := s.stages[stage.Number]
	if scan == nil {
		if stage.Tasks.GetPending() == stage.Count && stage.StartedAt == nil || s.follower.Wants != nil && !s.follower.Wants(stage) {
			return nil
		}
		scan = &stageScan{open: map[uint32]*taskScan{}}
		s.stages[stage.Number] = scan
	}
	if scan.final && stage.State.Ended() {
		return nil
	}
	s.busy = s.busy || stage.Count > 1
	scan.done = append(scan.done, make([]bool, max(0, int(stage.Count)-len(scan.done)))...)
	for from := scan.firstOpen(0); from < len(scan.done); from = scan.firstOpen(from) {
		reply, err := s.ListTasks(ctx, &api.ListTasksRequest{Job: s.job, Stage: stage.Name, From: uint32(from), Limit: scanPage, Attempted: true})
		if err != nil {
			return err
		}
		for _, task := range reply.Tasks {
			if err := s.report(stage, scan, task); err != nil {
				return err
			}
		}
		from = int(reply.Next)
		if from == 0 {
			break
		}
	}
	scan.final = stage.State.Ended()
	return nil
}

func (scan *stageScan) firstOpen(from int) int {
	if at := slices.Index(scan.done[min(from, len(scan.done)):], false); at >= 0 {
		return from + at
	}
	return len(scan.done)
}

func (s *scanner) report(stage *api.Stage, scan *stageScan, task *api.Task) error {
	if int(task.Index) >= len(scan.done) || scan.done[task.Index] {
		return nil
	}
	seen := scan.open[task.Index]
	if seen == nil {
		seen = &taskScan{seenAt: time.Now()}
		scan.open[task.Index] = seen
	}
	for _, attempt := range task.Attempts {
		if attempt.Id.GetSerial() <= seen.reported {
			continue
		}
		young := attempt.StartedAt == nil || task.Index > 0 && time.Since(seen.seenAt) < graceTime
		if attempt.Result == nil && stage.Count > 1 && young && !stage.State.Ended() {
			s.deferred = true
			return nil
		}
		seen.reported = attempt.Id.GetSerial()
		if attempt.Result.GetCause() == api.Cause_CAUSE_NOT_STARTED {
			continue
		}
		if err := s.follower.Attempt(stage, task, attempt); err != nil {
			return err
		}
	}
	// A task that was cancelled may yet come back, when its service is scaled up again.
	if task.State == api.State_STATE_SUCCEEDED || task.State == api.State_STATE_FAILED {
		scan.done[task.Index] = true
		delete(scan.open, task.Index)
	}
	return nil
}
