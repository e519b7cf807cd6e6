package pid1

import (
	"errors"
	"path/filepath"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/isolation/internal/wire"
)

// attempt is the one that init is running.
type attempt struct {
	wire.Start
	key     string
	pid     int
	outputs [2]*output
	input   *input
	// execs holds the connection of each further command, by pid.
	execs  map[int]*wire.Conn
	result wire.Result
	// ending is set once the attempt is being stopped or its command has ended.
	ending bool
	// finishing is set while processes get time to finish an output that is to be kept.
	finishing bool
	// openAtTerm is an output that was being written when a dismissal sent TERM.
	openAtTerm *wire.OpenFile
	peak       memoryPeak
	// timer is for the next step: the time limit, the end of the grace period, or another KILL.
	timer *time.Timer
	lease lease
}

func (s *server) start(key string, start wire.Start) {
	a := &attempt{Start: start, key: key}
	s.attempt = a
	if err := s.launch(a); err != nil {
		a.result.Failure, a.ending = wire.AsFailure(err), true
		if errors.Is(err, unix.ENOMEM) && a.Cgroup.Usage(a.Limits.Memory).AtOwnLimit {
			a.result.Failure = &wire.Failure{Code: wire.NotExecutable, Why: "its memory limit is too small to start in; ask for more with --memory"}
		}
		s.reap()
		return
	}
	if a.TimeLimit > 0 {
		s.limitTime(a.TimeLimit)
	}
	if a.Lease != nil {
		s.tell(wire.Event{Key: key, Holding: true})
	}
}

func (s *server) limitTime(left time.Duration) {
	a := s.attempt
	s.after(left, func() { s.stop(wire.Stop{}, func() { a.result.TimedOut = true }) })
}

func (s *server) launch(a *attempt) error {
	a.outputs = newOutputs(a.Start)
	if a.View != nil {
		s.show(*a.View)
	}
	s.used = true
	if s.broken != nil {
		return s.broken
	}
	if err := s.groups.prepare(a.Cgroup, a.Limits); err != nil {
		return err
	}
	if err := s.beginLease(a); err != nil {
		return err
	}
	streams, err := s.sandbox.pipes(a.Attached)
	if err != nil {
		return err
	}
	started := time.Now()
	a.pid, err = s.sandbox.start(command{
		argv: a.Argv, env: a.Env, dir: a.Dir, stdio: streams.theirs, group: a.Cgroup,
		fewPids: a.Limits.Pids > 0 && a.Limits.Pids < manyPids,
	})
	closeAll(streams.theirs[:])
	if err != nil {
		closeAll(streams.ours[:])
		return err
	}
	a.result.Started = started
	s.sampleMemory(a)
	if a.Attached {
		a.input = newInput(streams.ours[0])
	}
	for stream, output := range a.outputs {
		output.pump(streams.ours[1+stream])
	}
	return nil
}

// after replaces the attempt's next timed step.
func (s *server) after(delay time.Duration, step func()) {
	a := s.attempt
	a.stopTimer()
	var timer *time.Timer
	timer = time.AfterFunc(delay, func() {
		s.calls <- func() {
			if a.timer == timer {
				step()
			}
		}
	})
	a.timer = timer
}

func (a *attempt) stopTimer() {
	if a.timer != nil {
		a.timer.Stop()
		a.timer = nil
	}
}

// stop gives every process TERM and the whole grace period, even if the command itself ends sooner.
func (s *server) stop(how wire.Stop, noteWhy func()) {
	a := s.attempt
	s.reap()
	if s.attempt == nil {
		return
	}
	first := !a.ending
	a.ending = true
	if first || how.Now && a.finishing {
		noteWhy()
	}
	switch {
	case how.Now:
		s.kill(time.Millisecond)
	case !first:
	case how.Reason == wire.Dismissal:
		s.dismiss(lingerSteps)
	default:
		a.Cgroup.Signal(unix.SIGTERM, unix.SIGCONT)
		s.after(a.Grace, func() { s.kill(time.Millisecond) })
	}
}

// kill repeats, ever more slowly, until reap finds no process.
func (s *server) kill(delay time.Duration) {
	s.attempt.Cgroup.Kill()
	if delay == time.Second {
		s.tell(wire.Event{Key: s.attempt.key, Killing: true})
	}
	s.after(delay, func() { s.kill(min(2*delay, time.Second)) })
}

// reap collects every child that has ended. Every process of the sandbox descends from init, so to have
// no child is to have no process left.
func (s *server) reap() {
	a := s.attempt
	for ended := false; a != nil; {
		var status syscall.WaitStatus
		var used syscall.Rusage
		pid, err := syscall.Wait4(-1, &status, unix.WNOHANG|unix.WALL, &used)
		a.peak.raise(used.Maxrss << 10)
		switch {
		case errors.Is(err, unix.ECHILD):
			s.finish()
			return
		case err != nil: // It was interrupted.
		case pid == 0:
			if ended && !a.ending {
				s.linger()
			}
			return
		case pid == a.pid:
			a.commandEnded(status)
			ended = true
		case a.execs[pid] != nil:
			a.endExec(pid, status)
		}
	}
}

// finish records the outcome, and then tells the agent.
func (s *server) finish() {
	a := s.attempt
	s.attempt = nil
	a.stopTimer()
	a.lease.close()
	result := &a.result
	result.Ended = time.Now()
	if a.input != nil {
		a.input.close()
	}
	if note := result.LeftoverNote(); note != "" {
		a.outputs[tasklog.Stderr].lastLine = "rung: " + note + "\n"
	}
	for stream, output := range a.outputs {
		var err error
		if result.Written[stream], err = output.finish(); err != nil {
			result.LogError = err.Error()
		}
	}
	result.Usage = a.Cgroup.Usage(a.Limits.Memory)
	a.peak.finish(a.Cgroup, &result.Usage)
	refused := a.Cgroup.ForkRefused()
	result.ForkRefused = refused && result.Status != 0
	if result.Failure == nil {
		s.sandbox.inspect(result)
	}
	// The groups' counts of throttling and of refused forks cannot be set back.
	if s.groups.retire(a.Cgroup, a.Again && result.Rebuildable && !refused && result.Usage.Throttled == 0) != nil {
		result.Reusable, result.Rebuildable = false, false
	}
	event := wire.Event{Key: a.key, Result: result}
	if err := wire.Append(a.Record, wire.Entry{Result: result}); err != nil && exists(filepath.Dir(a.Record)) {
		result.Reusable, result.Rebuildable, s.unsaved = false, false, &event
	}
	s.tell(event)
}

func exists(path string) bool { return !errors.Is(unix.Access(path, unix.F_OK), unix.ENOENT) }

// pause keeps a retry from spinning.
func pause() { time.Sleep(10 * time.Millisecond) }
