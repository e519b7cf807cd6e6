package blacklist

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/internal/plural"
)

// State is how far a node is trusted with work. Its numbers are stored.
type State int

// The states.
const (
	Clear     State = iota
	Throttled       // it fails one attempt after another, and is not yet blamed
	Probation
	Barred
)

// Evidence is one failed attempt behind a verdict.
type Evidence struct {
	Job    uint64    `json:"job"`
	Task   string    `json:"task"`
	User   string    `json:"user"`
	Reason string    `json:"reason"`
	At     time.Time `json:"at"`
}

// Verdict says what work a node may take, and why. All that the scheduler needs from it changes only
// when Changed names the node.
type Verdict struct {
	State State
	// Limit is the most attempts that the node may hold at once, or 0 for no limit.
	Limit int
	// Paused says that the node takes no new work for the moment.
	Paused bool
	// Held are those whose tasks keep off the node for the moment.
	Held   []Witness
	Reason string
	// Until is when the bar or the last pause ends. A probation ends by successes, not at a time.
	Until    time.Time
	Evidence []Evidence
}

// Open reports whether the node takes any new work.
func (v Verdict) Open() bool { return v.State != Barred && !v.Paused }

// Excludes reports whether the tasks of this user's job must keep off a node that is open to others.
func (v Verdict) Excludes(user string, job uint64) bool {
	return slices.ContainsFunc(v.Held, func(w Witness) bool { return w.ran(user, job) })
}

// Verdict returns the verdict on a node as of the latest Record or Tick. An unknown node is clear.
func (l *List) Verdict(name string) Verdict {
	n := l.nodes[name]
	if n == nil {
		return Verdict{}
	}
	v := Verdict{State: n.state, Evidence: slices.Concat(n.bar.evidence, evidenceOf(n.charge.faults))}
	switch n.state {
	case Barred:
		v.Until = n.bar.until
		v.say("barred for %s because %s; probation follows, or starts when its agent restarts", brief(v.Until.Sub(n.bar.since)), n.bar.grounds)
	case Probation:
		v.Limit = 1 + n.passes
		v.say("on probation, %s at a time until %d more succeed in a row; it was blacklisted because %s",
			plural.Count(v.Limit, "task"), max(1, cleanRun-n.passes), n.bar.grounds)
	default:
	}
	if n.spared != "" {
		v.say("spared, although %s: %s", n.charge, n.spared)
	}
	v.Held = slices.SortedFunc(maps.Keys(n.held), func(a, b Witness) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Job, b.Job))
	})
	for _, w := range v.Held {
		v.lastsUntil(n.held[w])
		v.say("paused for %s, whose tasks fail here and succeed elsewhere, while others' tasks test it", w)
	}
	v.addThrottle(&n.throttle)
	if l.config.Mode == Observe && v.Reason != "" {
		return Verdict{Reason: "the blacklist only observes; otherwise it would be " + v.Reason, Evidence: v.Evidence}
	}
	return v
}

func (v *Verdict) addThrottle(t *throttle) {
	if t.pause == 0 || t.user != "" && !t.paused {
		return
	}
	if t.paused { // Between pauses, until is in the past.
		v.lastsUntil(t.until)
	}
	if len(v.Evidence) == 0 {
		v.Evidence = evidenceOf(t.run)
	}
	if t.user != "" {
		v.Held = append(v.Held, Witness{User: t.user})
		v.say("paused for %s, whose tasks fail here one after another", t.user)
		return
	}
	v.State, v.Limit, v.Paused = max(v.State, Throttled), 1, t.paused
	v.say("limited to one task at a time, with pauses, because tasks fail here one after another; a success ends that")
}

func (v *Verdict) lastsUntil(end time.Time) {
	if end.After(v.Until) {
		v.Until = end
	}
}

func (v *Verdict) say(format string, args ...any) {
	if v.Reason != "" {
		v.Reason += "; also "
	}
	v.Reason += fmt.Sprintf(format, args...)
}

func (w Witness) String() string { return cmp.Or(w.User, fmt.Sprint("job ", w.Job)) }

func (c charge) String() string {
	jobs, users := map[uint64]bool{}, map[string]bool{}
	for _, f := range c.faults {
		jobs[f.Job], users[f.User] = true, true
	}
	return fmt.Sprintf("%s of %s and %s failed here and %d succeeded, while the same work succeeds elsewhere, at odds of 10^%.0f to 1 against chance",
		plural.Count(len(c.faults), "attempt"), plural.Count(len(jobs), "job"), plural.Count(len(users), "user"),
		c.successes, math.Floor(c.score/math.Ln10))
}

func evidenceOf(failures []*failure) []Evidence {
	var evidence []Evidence
	for _, f := range failures {
		evidence = append(evidence, f.Evidence)
	}
	return evidence
}

// brief writes 2h40m0s as 2h40m, and 24h0m0s as 24h.
func brief(d time.Duration) string {
	return strings.Replace(strings.Replace(d.Round(time.Second).String(), "m0s", "m", 1), "h0m", "h", 1)
}
