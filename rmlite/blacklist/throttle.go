package blacklist

import (
	"slices"
	"time"
)

const (
	// runLength failures in a row pause a node.
	runLength = 4
	// pauseGrowth multiplies the length of each further pause.
	pauseGrowth = 16
	// quiet is how long a node must go without a failure or a pause for its run to end. A charge keeps the run going.
	quiet = 10 * time.Second
)

// throttle slows a node that fails one attempt after another. Such a node always has room, and would swallow
// the queue before any task could succeed elsewhere. So a throttle needs no evidence, and is no blame.
type throttle struct {
	run    []*failure    // the latest failures in a row
	pause  time.Duration // the length of the latest, or 0 if the node is not throttled
	until  time.Time     // the end of that pause, or else the latest failure
	paused bool
	user   string // if set, only this user's tasks are paused
}

func (t *throttle) covers(user string) bool { return t.pause > 0 && (t.user == "" || t.user == user) }

func (n *node) runNeeded() int {
	if n.state == Probation {
		return 1
	}
	return runLength
}

// tighten counts a failure towards a pause.
func (l *List) tighten(n *node, f *failure) {
	t := &n.throttle
	t.run = append(slices.DeleteFunc(t.run, isExcused), f)
	t.run = t.run[max(0, len(t.run)-runLength):]
	if n.state == Probation {
		l.touch(n)
	}
	if len(t.run) < n.runNeeded() {
		t.until = f.At
		return
	}
	user := l.userBehind(n, f.At)
	if user != t.user {
		t.pause = 0 // The pause is now for other tasks, so its length starts again.
	} else if t.paused {
		return // The attempt was on its way before the pause began.
	}
	switch {
	case 2*(l.throttled-1) > f.others: // Most nodes are throttled, so it is an outage.
		t.pause = l.config.FirstPause
	case n.state == Probation: // This one failure may bar it, once the work has run elsewhere.
		t.pause = l.config.LongestPause
	default:
		t.pause = min(max(pauseGrowth*t.pause, l.config.FirstPause), l.config.LongestPause)
	}
	t.user, t.paused, t.until = user, true, f.At.Add(t.pause)
	l.touch(n)
}

// userBehind returns the user whose tasks alone fail on n in a shared cluster, or "". One other failure may be a stray.
func (l *List) userBehind(n *node, now time.Time) string {
	t := &n.throttle
	if n.state == Probation || t.covers("") || !l.shared(now) {
		return ""
	}
	counts := map[string]int{}
	for _, f := range t.run {
		if counts[f.User]++; counts[f.User] == runLength-1 {
			return f.User
		}
	}
	return ""
}

// relax ends a run on a success that started during it. A run of one user's needs a success of theirs.
func (l *List) relax(n *node, user string, started time.Time) {
	switch t := &n.throttle; {
	case len(t.run) == 0 || started.Before(t.run[0].started):
	case t.user == "" || t.user == user:
		l.unthrottle(n)
	}
}

func (l *List) ageThrottle(n *node, now time.Time) {
	t := &n.throttle
	t.run = slices.DeleteFunc(t.run, isExcused)
	switch {
	case t.pause > 0 && len(t.run) < n.runNeeded():
		l.unthrottle(n)
	case t.paused:
		if !now.Before(t.until) {
			t.paused, t.until = false, now
			l.touch(n)
		}
	case now.Sub(t.until) > quiet && len(n.charge.faults) == 0:
		l.unthrottle(n)
	}
}

func (l *List) unthrottle(n *node) {
	if n.throttle.pause > 0 {
		l.touch(n)
	}
	n.throttle = throttle{}
}

func isExcused(f *failure) bool { return f.excused }
