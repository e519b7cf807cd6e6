package blacklist

import (
	"slices"
	"time"
)

type phase int

const (
	free    phase = iota
	paused        // no new attempts
	probing       // one attempt at a time
)

// throttle slows a node that fails quickly. Such a node always has room, and would swallow the queue long
// before any sibling could finish and give evidence. So a throttle needs none, is brief, and is no blame.
type throttle struct {
	streak []*failure    // the latest quick failures in a row
	pause  time.Duration // the length of the latest
	phase  phase
	until  time.Time
	held   string // if set, only this user's tasks are kept off
}

// tighten counts a failure towards a pause.
func (l *List) tighten(n *node, f *failure, ran time.Duration) {
	t, c := &n.throttle, &l.config
	// A user whose last job failed everywhere is no excuse once this one works elsewhere.
	worksElsewhere := f.stage.successesElsewhere() > 0 && !f.stage.failsOnMost(l.census.present)
	if f.excused || f.user.failsOnMost(l.census.present) && !worksElsewhere {
		l.unthrottle(n)
		return
	}
	if n.standing == Barred || f.kind == NodeLost {
		return
	}
	if f.kind == Failed && f.task.spread && len(t.streak) == 0 {
		return // A task that has failed elsewhere starts no streak.
	}
	if n.standing == Probation && t.phase != paused {
		// There is no call for another try until this one has been judged.
		*t = throttle{streak: []*failure{f}, pause: c.LongestPause, phase: paused, until: f.At.Add(c.LongestPause)}
		l.touch(n)
		return
	}
	if ran > c.Quick {
		return
	}
	if t.pause == 0 && len(t.streak) > 0 && f.At.Sub(t.streak[len(t.streak)-1].At) > c.Quick {
		t.streak = nil
	}
	t.streak = append(t.streak, f)
	t.streak = slices.Delete(t.streak, 0, max(0, len(t.streak)-c.ThrottleAfter))
	if len(t.streak) < c.ThrottleAfter {
		return
	}
	held := l.loneUser(n, f.At)
	if t.phase == paused && t.held == held {
		return // The attempt was on its way before the pause began.
	}
	t.pause = min(max(4*t.pause, c.FirstPause), c.LongestPause)
	if t.held != "" && held == "" {
		t.pause = min(t.pause, c.Quick) // What one user ran up is not for the others to wait out.
	}
	t.phase, t.held, t.until = paused, held, f.At.Add(t.pause)
	l.touch(n)
}

// loneUser returns the user whose tasks alone seem to fail on n, or "" if it seems to fail everyone's.
// It takes two failures of other users to overrule a success, since one may be a stray.
func (l *List) loneUser(n *node, now time.Time) string {
	t := &n.throttle
	user, count := commonest(t.streak)
	pausedForAll := t.pause > 0 && t.held == ""
	if pausedForAll || t.held != "" && t.held != user || len(t.streak)-count >= 2 || l.vouchedAt(n, user, now).IsZero() {
		return ""
	}
	return user
}

// relax ends a streak on a success, unless that attempt began before the trouble did.
func (l *List) relax(n *node, r Result, now time.Time) {
	t := &n.throttle
	switch {
	case len(t.streak) == 0 || now.Add(-r.Ran).Before(t.streak[0].At) && t.pause > 0 && r.Ran > l.config.Quick:
	case t.held != "" && t.held != r.User:
		t.streak = slices.DeleteFunc(t.streak, func(f *failure) bool { return f.User != t.held })
	default:
		l.unthrottle(n)
	}
}

func (l *List) unthrottle(n *node) {
	if n.throttle.phase != free {
		l.touch(n)
	}
	n.throttle = throttle{}
}

func (l *List) ageThrottle(n *node, now time.Time) {
	t := &n.throttle
	switch {
	case t.phase == free:
		if len(t.streak) == 0 || now.Sub(t.streak[len(t.streak)-1].At) > 6*l.config.LongestPause {
			*t = throttle{}
		}
	case now.Before(t.until):
	case t.phase == paused && t.held == "":
		// The limit ends by time too, for a node that is full of long tasks. The streak is kept, so that
		// one more quick failure pauses it again.
		t.phase, t.until = probing, now.Add(max(l.config.Quick, 4*t.pause))
		l.touch(n)
	default:
		t.phase = free
		l.touch(n)
	}
}
