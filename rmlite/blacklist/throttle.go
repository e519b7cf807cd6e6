package blacklist

import (
	"slices"
	"time"
)

const severalNodes = 4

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
	if l.triedAlongside(n) {
		// There is no call for another try until this one has been judged. Nor do failures elsewhere lift the
		// pause: the node would swallow a buggy job, and fail the tasks that could have succeeded too.
		*t = throttle{streak: []*failure{f}, pause: c.LongestPause, phase: paused, until: f.At.Add(c.LongestPause)}
		l.touch(n)
		return
	}
	if l.failsElsewhereToo(f) {
		// That is no excuse for other users' failures here, or a buggy job would keep a dead node open.
		if !slices.ContainsFunc(t.streak, func(other *failure) bool { return other.User != f.User }) || l.sharesStreak(n) {
			l.unthrottle(n)
		}
		return
	}
	if n.standing == Barred || f.kind == NodeLost {
		return
	}
	if f.kind == Failed && f.task.spread && len(t.streak) == 0 {
		return // A task that has failed elsewhere starts no streak.
	}
	if ran > c.Quick {
		return
	}
	if t.pause == 0 && len(t.streak) > 0 {
		// Slow failures are how someone debugs a command, unless the tasks go on to work elsewhere.
		if last := t.streak[len(t.streak)-1]; f.At.Sub(last.At) > c.Quick && !last.pending() && !last.redeemed() {
			t.streak = nil
		}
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

// failsElsewhereToo reports whether what has just failed on f's node is failing on most others. Their failures from
// before the streak are no excuse: they may be busy with the same work, and say nothing until it ends.
func (l *List) failsElsewhereToo(f *failure) bool {
	// A stage that suits few nodes brings no outage, however buggy. It costs them a first pause, which must not grow.
	if f.choices < min(ManyChoices, l.census.present) && f.node.throttle.pause > 0 && l.stageFailsOnMost(f) {
		return true
	}
	if f.excused {
		first := f
		if streak := f.node.throttle.streak; len(streak) > 0 {
			first = streak[0]
		}
		return l.stageFailsOnMost(f) || l.outageSince(f.node, first.started)
	}
	// A user whose last job failed everywhere is no excuse once this one works elsewhere or fails here again, nor for long.
	worksElsewhere := f.stage.successesElsewhere() > 0 && !f.stage.failsOnMost(l.census.present)
	if !f.user.failsOnMost(l.census.present) || worksElsewhere {
		return false
	}
	return l.stageFailsOnMost(f) || f.stage.earlier == 0 && f.user.failedOnMostSince(l.census.present, f.At.Add(-l.config.Quick))
}

// sharesStreak reports whether most other nodes have failed since n's streak began, or have failed its stages.
func (l *List) sharesStreak(n *node) bool {
	streak := n.throttle.streak
	return !slices.ContainsFunc(streak, func(f *failure) bool { return !l.stageFailsOnMost(f) }) || l.outageSince(n, streak[0].started)
}

func (l *List) stageFailsOnMost(f *failure) bool {
	nodes := l.others(f.node).working() + 1
	if f.choices < ManyChoices { // It can never fail on the nodes that do not suit it.
		nodes = min(nodes, f.choices)
	}
	return f.stage.failsOnMost(nodes)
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
	case len(t.streak) == 0 || l.predates(t, r, now):
	case t.held != "" && t.held != r.User:
		t.streak = slices.DeleteFunc(t.streak, func(f *failure) bool { return f.User != t.held })
	default:
		l.unthrottle(n)
	}
}

// predates reports whether a long attempt began before the failures that brought a pause.
func (l *List) predates(t *throttle, r Result, now time.Time) bool {
	return t.pause > 0 && len(t.streak) > 0 && r.Ran > l.config.Quick && now.Add(-r.Ran).Before(t.streak[0].At)
}

// awaitsRetries keeps a pause going while the failed tasks are being tried elsewhere, because further
// failures here would show nothing that those retries will not. The wait ends if the job fails on several other nodes.
// One or two would not do: bad nodes always have room, so they get each other's retries.
func (l *List) awaitsRetries(n *node, now time.Time) bool {
	t := &n.throttle
	if n.standing == Probation {
		return slices.ContainsFunc(t.streak, (*failure).pending) && !l.stale(t, now)
	}
	failsElsewhere := func(f *failure) bool { return f.stage.failsOn(min(severalNodes, f.choices/2, l.census.present/2)) }
	return slices.ContainsFunc(t.streak, (*failure).pending) && !slices.ContainsFunc(t.streak, failsElsewhere) &&
		now.Sub(t.streak[len(t.streak)-1].At) < l.config.LongestPause
}

// stale reports whether a streak has gone so long without a failure that it says nothing of the node now.
func (l *List) stale(t *throttle, now time.Time) bool {
	return len(t.streak) == 0 || now.Sub(t.streak[len(t.streak)-1].At) > 6*l.config.LongestPause
}

// triedAlongside reports whether n is on probation while some other node can take the work.
func (l *List) triedAlongside(n *node) bool {
	return n.standing == Probation && l.others(n).working() > 0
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
		if l.stale(t, now) {
			*t = throttle{}
		}
	case now.Before(t.until):
	case t.phase == paused && l.awaitsRetries(n, now):
	case t.phase == probing && len(n.charge.faults) > 0 && !l.stale(t, now):
		// With evidence against it, only a success lifts the limit.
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
