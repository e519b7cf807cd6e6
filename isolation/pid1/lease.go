package pid1

import (
	"time"

	"github.com/rung/rung/internal/uptime"
	"github.com/rung/rung/isolation/internal/wire"
)

// lease is the state of an attempt's lease. Init pauses the attempt when it ends, and needs no agent for that.
type lease struct {
	alarm *uptime.Alarm
	// ends is an uptime.
	ends time.Duration
	// pausedAt is zero while the attempt runs. pausedFor is the sum of its earlier pauses.
	pausedAt  time.Time
	pausedFor time.Duration
	// waiting is a stop that came during the pause. Its grace period would let the task run.
	waiting *wire.Request
}

func (l *lease) paused() bool { return !l.pausedAt.IsZero() }

// beginLease comes just before the command starts.
func (s *server) beginLease(a *attempt) (err error) {
	if a.Lease == nil {
		return nil
	}
	a.lease.ends = a.Lease.From + a.Lease.Length
	if uptime.Now() >= a.lease.ends {
		return &wire.Failure{Code: wire.Lost, Why: "its lease ended before it could start, because its node could reach no RM"}
	}
	a.lease.alarm, err = uptime.NewAlarm(func() {
		s.calls <- func() {
			if s.attempt == a && !a.lease.paused() && uptime.Now() >= a.lease.ends {
				s.pause(a)
			}
		}
	})
	if err == nil {
		a.lease.alarm.Set(a.lease.ends)
	}
	return err
}

func (l *lease) close() {
	if l.alarm != nil {
		l.alarm.Close()
	}
}

func (s *server) pause(a *attempt) {
	a.lease.pausedAt = time.Now()
	if !a.ending {
		a.stopTimer() // A pause does not count towards the time limit.
	}
	s.sandbox.suspend(a.Cgroup)
	s.keepPaused(a, a.lease.pausedAt, time.Millisecond)
}

// keepPaused repeats, ever more slowly, for as long as the pause that began at since lasts.
func (s *server) keepPaused(a *attempt, since time.Time, delay time.Duration) {
	if s.attempt != a || !a.lease.pausedAt.Equal(since) {
		return
	}
	holdStill(a.Cgroup)
	time.AfterFunc(delay, func() {
		s.calls <- func() { s.keepPaused(a, since, min(2*delay, time.Second)) }
	})
}

// renew makes the lease count from an uptime. A renewal that was long on its way may have ended already.
func (s *server) renew(a *attempt, from time.Duration) {
	l := &a.lease
	if l.alarm == nil || from+a.Lease.Length <= l.ends {
		return
	}
	l.ends = from + a.Lease.Length
	l.alarm.Set(l.ends)
	if l.paused() && uptime.Now() < l.ends {
		s.resume(a)
	}
}

func (s *server) resume(a *attempt) {
	l := &a.lease
	l.pausedFor += time.Since(l.pausedAt)
	l.pausedAt = time.Time{}
	s.sandbox.wake(a.Cgroup)
	s.resetTimeLimit(a)
	if waiting := l.waiting; waiting != nil {
		l.waiting = nil
		s.handle(*waiting)
	}
}

// resetTimeLimit sets the timer to what is left of the time limit. A pause does not count towards it.
func (s *server) resetTimeLimit(a *attempt) {
	if a.ending || a.lease.paused() {
		return
	}
	a.stopTimer()
	if a.TimeLimit > 0 {
		s.limitTime(a.TimeLimit + a.lease.pausedFor - time.Since(a.result.Started))
	}
}
