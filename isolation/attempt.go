package isolation

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/isolation/internal/cgroup"
	"github.com/rung/rung/isolation/internal/wire"
)

// ErrEnded is returned for something that needs a running attempt.
var ErrEnded = errors.New("the attempt has ended")

// Attempt is a started attempt. It is safe for concurrent use.
type Attempt struct {
	Key  string
	Note []byte

	host   *Host
	record wire.Record
	// sandbox is nil if the attempt had ended before a restart.
	sandbox     *sandbox
	done, stuck chan struct{}
	// result is set before done is closed.
	result wire.Result
	// overQuota is also set before then. It says that the attempt ran into its hard disk limit.
	overQuota   bool
	stdin       stdin
	releaseOnce sync.Once

	mu sync.Mutex
	// grew is closed when a stream grows. It is made only for a reader that waits.
	grew chan struct{}
	// heard, during recovery, is closed when init says that it holds the attempt.
	heard chan struct{}
	// overdue fires at overdueAt, which is StuckAfter past the earliest KILL.
	overdue   *time.Timer
	overdueAt time.Time
	// stopped is why a stop was asked for. killing says that init has reported that it is sending KILL.
	stopped           *string
	killing, released bool
	// overDisk is set if that stop came from KillForDisk.
	overDisk bool
}

func (h *Host) newAttempt(key string, record wire.Record) *Attempt {
	return &Attempt{Key: key, Note: record.Note, host: h, record: record, done: make(chan struct{}), stuck: make(chan struct{})}
}

func (a *Attempt) group() cgroup.Group {
	return a.host.node.pool(a.record.Reserve).Child(a.record.Sandbox)
}

// Done is closed when the attempt has no process left. Its room is then free.
func (a *Attempt) Done() <-chan struct{} { return a.done }

func (a *Attempt) ended() bool { return isDone(a.done) }

// Stuck is closed when a process has survived KILL for Config.StuckAfter. Done may still follow.
func (a *Attempt) Stuck() <-chan struct{} { return a.stuck }

// Outcome waits until Done is closed.
func (a *Attempt) Outcome() Outcome {
	<-a.done
	outcome := explain(a.record, a.result)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.overDisk && outcome.Cause == Stopped {
		outcome.Cause = DiskLimit
	}
	// A stop or another limit remains the cause.
	if a.overQuota && !slices.Contains([]Cause{Stopped, DiskLimit, TimeLimit, OutOfMemory, HostOutOfMemory}, outcome.Cause) {
		outcome.Cause, outcome.Reason, outcome.ExitCode = DiskLimit, a.quotaReason(), cmp.Or(outcome.ExitCode, 1)
	}
	return outcome
}

// Launched is when Start was called.
func (a *Attempt) Launched() time.Time { return a.record.Launched }

// Stop sends TERM to every process, and KILL after the grace period. The first reason becomes the outcome's.
func (a *Attempt) Stop(reason string) { a.stop(wire.Stop{Reason: reason}, a.record.Grace) }

// Kill is Stop without the grace period, or without the rest of it.
func (a *Attempt) Kill(reason string) { a.stop(wire.Stop{Reason: reason, Now: true}, 0) }

// KillForDisk is Kill with the cause DiskLimit, unless the attempt was being stopped already.
func (a *Attempt) KillForDisk(reason string) {
	a.mu.Lock()
	// Once the attempt has ended, its record may be handed on.
	if a.stopped == nil && !a.ended() {
		a.overDisk = true
		_ = wire.Append(a.host.dirs.record(a.Key), wire.Entry{OverDisk: true}) // Without it, a restart takes this for a plain stop.
	}
	a.mu.Unlock()
	a.Kill(reason)
}

func (a *Attempt) stop(stop wire.Stop, grace time.Duration) {
	a.mu.Lock()
	if a.stopped == nil {
		a.stopped = &stop.Reason
	}
	a.mu.Unlock()
	a.expectEnd(grace)
	a.send(wire.Request{Stop: &stop})
}

func (a *Attempt) send(request wire.Request) {
	if !a.ended() {
		request.Key = a.Key
		a.sandbox.send(request)
	}
}

func (a *Attempt) watchTimeLimit() {
	if a.record.TimeLimit > 0 {
		a.expectEnd(max(0, time.Until(a.record.Launched.Add(a.record.TimeLimit).Add(a.record.Grace))))
	}
}

// expectEnd notes that the attempt gets KILL after the delay.
func (a *Attempt) expectEnd(delay time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	at := time.Now().Add(delay).Add(a.host.cfg.StuckAfter)
	if a.ended() || (a.overdue != nil && !at.Before(a.overdueAt)) {
		return
	}
	if a.overdue != nil {
		a.overdue.Stop()
	}
	a.overdueAt, a.overdue = at, time.AfterFunc(time.Until(at), a.declareStuck)
}

func (a *Attempt) declareStuck() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ended() || isDone(a.stuck) || a.host.isClosed() {
		return
	}
	close(a.stuck)
	if !a.killing {
		// Init itself hangs, as when it starts a program from a dead mount.
		a.sandbox.process.kill()
	}
}

func (a *Attempt) hear(event wire.Event) {
	if event.Result != nil {
		if !event.Result.Reusable && !event.Result.Rebuildable {
			// Its shared memory counts against the node's room until the sandbox ends.
			defer a.sandbox.process.kill()
		}
		a.judgeQuota(*event.Result)
		a.finish(*event.Result)
		return
	}
	if event.Killing {
		a.expectEnd(0)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.killing = a.killing || event.Killing
	if event.Holding && a.record.Leased && a.overdue != nil && a.stopped == nil && !a.killing {
		// Init has answered, so it is not hung. Leave the time limit to it, since only it knows how long the attempt was paused.
		a.overdue.Stop()
		a.overdue = nil
	}
	for _, waiters := range []*chan struct{}{&a.grew, &a.heard} {
		if *waiters != nil {
			close(*waiters)
			*waiters = nil
		}
	}
}

func (a *Attempt) finish(result wire.Result) {
	a.mu.Lock()
	if a.ended() {
		a.mu.Unlock()
		return
	}
	a.result = result
	close(a.done)
	if a.overdue != nil {
		a.overdue.Stop()
	}
	released := a.released
	a.mu.Unlock()
	a.stdin.hangUp()
	if released && a.sandbox != nil {
		a.sandbox.recycle(wire.Result{})
	}
}

// endWithoutInit ends an attempt whose init has exited without saying how it ended.
func (a *Attempt) endWithoutInit() {
	h := a.host
	if _, entries, err := wire.ReadRecord(h.dirs.record(a.Key)); err == nil && entries.Result != nil {
		a.finish(*entries.Result)
		return
	}
	result := a.unknownEnd(wire.NodeFault, h.initDied())
	a.mu.Lock()
	result.Stopped = a.stopped
	a.mu.Unlock()
	result.Usage = a.group().Usage(a.record.Limits.Memory)
	h.warn("remove a task's cgroup", clearGroup(a.group()))
	if !a.neverStarted() {
		_ = wire.Append(h.dirs.record(a.Key), wire.Entry{Result: &result}) // Without it, a restart calls the attempt lost.
	}
	a.finish(result)
}

// neverStarted reports whether the attempt's init is known to have exited without ever hearing of it.
// It holds only for an attempt with no result on disk.
func (a *Attempt) neverStarted() bool {
	_, err := os.Stat(filepath.Join(a.host.dirs.sandbox(a.record.Sandbox), wire.Retired))
	return err == nil
}

func (a *Attempt) unknownEnd(code int, why string) wire.Result {
	result := wire.Result{Ended: time.Now(), Failure: &wire.Failure{Code: code, Why: why}}
	for stream := range result.Written {
		result.Written[stream], _ = tasklog.Size(a.logDir(), tasklog.Stream(stream)) // A reader meets the same error.
	}
	return result
}

// Out opens what an ended attempt left in OutDir, or returns nil if that is nothing. No link leads out of the
// root, but it may hold pipes: open its files with O_NONBLOCK, and take only regular ones.
func (a *Attempt) Out() (*os.Root, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch {
	case !a.ended():
		return nil, errors.New("the attempt is still running")
	case !a.result.Output:
		return nil, nil
	case a.released:
		return nil, errors.New("the attempt's output has been deleted")
	}
	return os.OpenRoot(a.host.dirs.taskDirs(a.record.Sandbox)[0])
}

// Release gives up the sandbox and the output. The outcome stays on disk. An attempt that still runs is released
// when it ends.
func (a *Attempt) Release() { a.host.whileOpen(func() { a.releaseOnce.Do(a.release) }) }

func (a *Attempt) release() {
	h := a.host
	a.mu.Lock()
	already, ended := a.released, a.ended()
	a.released = true
	a.mu.Unlock()
	if already || !ended {
		return
	}
	result := a.result
	// Otherwise a restart could take the next attempt's output for this one's.
	if result.Output && wire.Append(h.dirs.record(a.Key), wire.Entry{Released: true}) != nil {
		result.Reusable, result.Rebuildable = false, false
	}
	if a.sandbox != nil {
		a.sandbox.recycle(result)
	} else if result.Output {
		h.tasks.Go(func() { h.removeSandbox(a.record.Sandbox) })
	}
}

// Forget releases the attempt and removes its record, so that no restart reports it again.
func (a *Attempt) Forget() error {
	kept := false
	a.host.whileOpen(func() {
		a.releaseOnce.Do(a.release)
		// Nothing writes to the record of an attempt that has ended and is released.
		kept = a.ended() && a.host.drafts.keep(a.host.dirs.record(a.Key))
	})
	if kept {
		return nil
	}
	return a.removeRecord()
}

func (a *Attempt) removeRecord() error {
	path := a.host.dirs.record(a.Key)
	if err := unix.Unlink(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return &fs.PathError{Op: "remove", Path: path, Err: err}
	}
	return nil
}
