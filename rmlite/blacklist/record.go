package blacklist

import (
	"slices"
	"strings"
	"time"
)

// Kind is how an attempt ended.
type Kind int

// The kinds of result. An attempt that ended in any other way says nothing of its node, and is not recorded.
const (
	Succeeded Kind = iota
	Failed         // the command failed
	NodeFault      // the node reported its own fault
)

// ManyChoices is as far as the nodes that suit a task need to be counted.
const ManyChoices = 256

// Result is the end of one attempt.
type Result struct {
	Job   uint64
	Stage int
	Task  string // for people, as in "map/3"
	User  string
	Node  string
	Kind  Kind
	// Retry says that the task has had an earlier attempt.
	Retry bool
	// Choices is how many nodes suit the task, this one included. Zero stands for ManyChoices. With one, a failure never counts.
	Choices int
	Reason  string
	Ran     time.Duration
}

const (
	keptFailures = 32  // for each node
	reasonBytes  = 200 // of each failure's reason
	// cleanRun successes in a row clear a node's record, and end its probation.
	cleanRun = 20
)

// failure is an attempt that failed and has not been excused.
type failure struct {
	Evidence
	estimate
	started   time.Time
	successes int // of the node, that started after this failure and before the next
	excused   bool
}

// Record takes in the end of an attempt. It may pause the node at once; bars wait for Tick.
func (l *List) Record(r Result, now time.Time) {
	n := l.nodes[r.Node]
	if n == nil || l.config.Mode == Off {
		return
	}
	s := l.stage(r)
	w := &s.first
	if r.Kind == NodeFault { // That is compared with how often other nodes report faults, whatever they run.
		w = &l.reported
	} else if r.Retry {
		w = &s.retries
	}
	if r.Kind == Succeeded {
		l.succeeded(n, w, r, now)
	} else if others := l.others(r.Choices); others > 0 && n.state != Barred {
		l.failed(n, estimate{node: n, work: w, retries: &s.retries, retried: s.retries.succeeded, others: others}, r, now)
	}
}

// JobEnded frees what was held for a job. The failures of its tasks stay on the nodes' records.
func (l *List) JobEnded(id uint64) { delete(l.jobs, id) }

func (l *List) stage(r Result) *stage {
	stages := l.jobs[r.Job]
	if stages == nil {
		stages = map[int]*stage{}
		l.jobs[r.Job] = stages
	}
	if stages[r.Stage] == nil {
		stages[r.Stage] = &stage{}
	}
	return stages[r.Stage]
}

// others is how many other nodes could have run a task with so many choices.
func (l *List) others(choices int) int {
	if choices > 0 && choices < ManyChoices {
		return choices - 1
	}
	return l.present - l.barred - 1
}

func (l *List) succeeded(n *node, w *work, r Result, now time.Time) {
	w.addSuccess()
	l.reported.addSuccess()
	l.noteUser(lastSuccess{r.User, now})
	if len(n.failures) == 0 && n.state != Probation {
		return
	}
	// A success goes by its start: a long task may end well on a node that can no longer start one.
	started := now.Add(-r.Ran)
	var follows *failure
	for _, f := range n.failures {
		if f.work == w || f.work == &l.reported {
			f.apart.succeeded++
		}
		if f.retries == w {
			f.retried++
		}
		if !f.started.After(started) {
			follows = f
		}
	}
	if follows != nil {
		follows.successes++
	}
	l.relax(n, r.User, started)
	if n.state == Probation {
		n.bar.successes++
		l.touch(n)
	}
	if follows == nil && len(n.failures) > 0 { // It started before the failures did.
		return
	}
	if n.passes++; n.passes >= cleanRun {
		n.failures = nil
		if n.state == Probation {
			n.state, n.bar = Clear, bar{count: n.bar.count, until: now}
		}
	}
}

func (l *List) failed(n *node, e estimate, r Result, now time.Time) {
	w := e.work
	// Failures on a node that is already suspected must not excuse those on other nodes.
	counted := n.state == Clear && !n.throttle.covers(r.User)
	if counted {
		w.addFailure(n)
	}
	f := &failure{Evidence: Evidence{r.Job, r.Task, r.User, shorten(r.Reason), now}, estimate: e, started: now.Add(-r.Ran)}
	// Leave this node's failures of the work out of each other's estimates.
	f.apart = counts{w.failedBefore, w.succeeded}
	for _, earlier := range n.failures {
		if earlier.work != w {
			continue
		}
		f.repeats++
		if earlier.apart.succeeded == w.succeeded { // It has not succeeded elsewhere since.
			f.apart.failed = max(f.apart.failed, earlier.apart.failed)
		}
		if counted {
			earlier.apart.failed++
		}
	}
	if counted {
		f.apart.failed++
	}
	if f.update() {
		return
	}
	n.failures, n.passes = append(n.failures, f), 0
	slices.SortStableFunc(n.failures, func(a, b *failure) int { return a.started.Compare(b.started) })
	n.failures = n.failures[max(0, len(n.failures)-keptFailures):]
	l.watched[n] = struct{}{}
	n.update()
	l.tighten(n, f)
}

// update brings the estimates up to date, and drops the failures that they excuse.
func (n *node) update() {
	kept := n.failures[:0]
	for _, f := range n.failures {
		if f.excused = f.update(); !f.excused {
			kept = append(kept, f)
		} else if len(kept) > 0 {
			kept[len(kept)-1].successes += f.successes
		}
	}
	n.failures = kept
}

func shorten(reason string) string {
	if len(reason) <= reasonBytes {
		return reason
	}
	return strings.ToValidUTF8(reason[:reasonBytes], "") + "…"
}
