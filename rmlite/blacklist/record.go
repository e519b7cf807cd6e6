package blacklist

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// Kind is how an attempt ended. A cancelled or preempted attempt is not recorded.
type Kind int

// The kinds of result.
const (
	Succeeded Kind = iota
	Failed         // the command failed
	NodeFault      // the node reported its own fault
	NodeLost       // the node fell silent under the attempt
	OwnLimit       // the task passed its own limit of memory, time or disk, which never counts
)

// ManyChoices is as far as the nodes that suit a task need to be counted.
const ManyChoices = 256

// Result is the end of one attempt.
type Result struct {
	Job   uint64
	Stage int
	Index int
	Task  string // for people, as in "map/3"
	User  string
	Node  string
	Kind  Kind
	// Retry says that the task has had an earlier attempt.
	Retry bool
	// Choices is how many nodes suit the task, this one included. Zero stands for ManyChoices. With one, a failure never counts.
	Choices int
	// Retrying says that the task will be tried again on another node.
	Retrying bool
	Reason   string
	Ran      time.Duration
}

const (
	keptFailures = 32  // for each node
	keptEchoes   = 7   // of each burst
	reasonBytes  = 200 // of each failure's reason
	idleLife     = 24 * time.Hour
	// burstSpan is how close together failures must be to have one cause, such as a run of bad inputs.
	burstSpan = 900 * time.Millisecond
)

type job struct {
	stages map[int]*peers
	tasks  map[taskID]*task   // only those with a kept failure
	visits map[*node]*visit   // likewise
	barred map[*node]struct{} // the nodes barred for it
	seen   time.Time
}

type taskID struct{ stage, index int }

type task struct {
	id          taskID
	kept        int   // failures that refer to it
	first       *node // where it first failed
	spread      bool  // it has failed on another node too
	retrying    bool
	lostOn      *node
	deadly      bool // more than one node was lost under it
	succeededOn *node
	failedOn    []*node // to judge again when it ends elsewhere
}

// visit counts one job's successes on one node.
type visit struct{ kept, successes int }

type user struct {
	peers
	seen time.Time
}

// Record takes in the end of an attempt. It may pause the node at once; bars wait for Tick.
func (l *List) Record(r Result, now time.Time) {
	n := l.nodes[r.Node]
	if n == nil || l.config.Mode == Off || r.Kind == OwnLimit || r.Choices == 1 && r.Kind != Succeeded {
		return
	}
	j, u := l.job(r.Job), l.users[r.User]
	if u == nil {
		u = &user{}
		l.users[r.User] = u
	}
	j.seen, u.seen = now, now
	stage := j.stages[r.Stage]
	if stage == nil {
		stage = &peers{}
		j.stages[r.Stage] = stage
	}
	if r.Kind != Succeeded {
		l.failed(n, j, stage, &u.peers, r, now)
		return
	}
	l.faults.succeeded(n)
	// A retry is not like a first attempt: some tasks always fail once, and retries go to other nodes.
	if !r.Retry && j.tasks[taskID{r.Stage, r.Index}] == nil {
		for _, group := range [...]*peers{stage, &u.peers, &l.cluster} {
			group.succeeded(n)
		}
	}
	if started := now.Add(-r.Ran); started.After(l.workedAt) {
		l.workedAt = started
	}
	l.succeeded(n, j, r, now)
}

// JobEnded lifts the bars for a job and frees what was held for it. The faults that it found stay.
func (l *List) JobEnded(id uint64, _ time.Time) {
	j := l.jobs[id]
	if j == nil {
		return
	}
	for n := range j.barred {
		l.liftJobBar(n, id)
	}
	*j = job{} // Kept failures still point to it.
	delete(l.jobs, id)
}

func (l *List) job(id uint64) *job {
	j := l.jobs[id]
	if j == nil {
		j = &job{stages: map[int]*peers{}}
		l.jobs[id] = j
	}
	return j
}

func (l *List) succeeded(n *node, j *job, r Result, now time.Time) {
	// What a throttled node was already running says nothing of whether it can start a task.
	if !l.predates(&n.throttle, r, now) {
		n.successes++
	}
	n.vouch(voucher{r.User, now.Add(-r.Ran)})
	l.alter(n, func() { n.failingAt = time.Time{} })
	if v := j.visits[n]; v != nil {
		v.successes++
	}
	if t := j.tasks[taskID{r.Stage, r.Index}]; t != nil {
		t.succeededOn = n
		t.reopen()
	}
	l.relax(n, r, now)
	if n.standing == Probation {
		l.pass(n, now)
	}
}

// vouch goes by when an attempt started: one that was already running says nothing of a node that can start none.
func (n *node) vouch(v voucher) {
	switch latest, other := &n.vouchers[0], &n.vouchers[1]; {
	case v.at.After(latest.at):
		if latest.user != v.user {
			*other = *latest
		}
		*latest = v
	case v.user != latest.user && v.at.After(other.at):
		*other = v
	}
}

func (l *List) failed(n *node, j *job, stage, sameUser *peers, r Result, now time.Time) {
	f := &failure{
		Evidence: Evidence{r.Job, r.Task, r.User, shorten(r.Reason), now},
		choices:  cmp.Or(r.Choices, ManyChoices),
		kind:     r.Kind, node: n, burstAt: now, started: now.Add(-r.Ran), job: j, stageIndex: r.Stage, successes: n.successes, excused: l.outage(n),
	}
	if len(n.failures) > 0 {
		f.follow(n.failures[len(n.failures)-1])
	}
	f.stage, f.user, f.cluster = stage.failed(f), sameUser.failed(f), l.cluster.failed(f)
	if r.Kind == NodeFault {
		f.reported = l.faults.failed(f)
	}
	j.keep(f, taskID{r.Stage, r.Index})
	f.task.retrying = r.Retrying
	l.alter(n, func() { n.failingAt = now })
	l.watched[n] = struct{}{}
	l.tighten(n, f, r.Ran)
	if n.standing == Probation && n.passes > 0 {
		n.passes = 0
		l.touch(n)
	}
	if f.echo > keptEchoes {
		f.release()
		return
	}
	n.failures, n.judgeAt = append(n.failures, f), time.Time{}
	n.dropFailures(len(n.failures) - keptFailures)
	if f.excused {
		l.confirmOutage(n)
	}
}

// follow marks f as an echo if it belongs to the same burst as the failure before it.
func (f *failure) follow(before *failure) {
	sameStage := f.job == before.job && f.stageIndex == before.stageIndex
	oneCause := f.kind == before.kind && (sameStage || f.kind == NodeLost)
	if oneCause && f.successes == before.successes && f.At.Sub(before.burstAt) < burstSpan {
		f.echo, f.burstAt = before.echo+1, before.burstAt
	}
}

// keep ties f to its task and to the job's visit to its node, until release.
func (j *job) keep(f *failure, id taskID) {
	if j.tasks == nil {
		j.tasks, j.visits = map[taskID]*task{}, map[*node]*visit{}
	}
	if j.tasks[id] == nil {
		j.tasks[id] = &task{id: id, first: f.node}
	}
	if j.visits[f.node] == nil {
		j.visits[f.node] = &visit{}
	}
	f.task, f.visit = j.tasks[id], j.visits[f.node]
	f.task.kept++
	f.visit.kept++
	f.jobSuccesses = f.visit.successes
	f.task.failed(f)
}

func (f *failure) release() {
	if f.job == nil {
		return // It was loaded.
	}
	if f.task.kept--; f.task.kept == 0 {
		delete(f.job.tasks, f.task.id)
	}
	if f.visit.kept--; f.visit.kept == 0 {
		delete(f.job.visits, f.node)
	}
}

func (t *task) failed(f *failure) {
	t.spread = t.spread || f.node != t.first
	if f.kind == NodeLost {
		t.deadly = t.deadly || t.lostOn != nil && t.lostOn != f.node
		t.lostOn = f.node
	}
	t.reopen()
	const remembered = 4 // Any others are judged again in their own time.
	if len(t.failedOn) < remembered {
		t.failedOn = append(t.failedOn, f.node)
	}
}

// reopen has the nodes that t failed on judged at the next tick.
func (t *task) reopen() {
	for _, n := range t.failedOn {
		n.judgeAt = time.Time{}
	}
}

// dropFailures forgets the oldest count failures.
func (n *node) dropFailures(count int) {
	count = max(count, 0)
	for _, f := range n.failures[:count] {
		f.release()
	}
	n.failures = slices.Delete(n.failures, 0, count)
}

// sweep forgets idle users, and jobs whose last result came after their end.
func (l *List) sweep(now time.Time) {
	if now.Before(l.sweepAt) {
		return
	}
	l.sweepAt = now.Add(time.Hour)
	for name, u := range l.users {
		if now.Sub(u.seen) > idleLife {
			delete(l.users, name)
		}
	}
	for id, j := range l.jobs {
		if now.Sub(j.seen) > idleLife && len(j.barred) == 0 {
			l.JobEnded(id, now)
		}
	}
}

func shorten(reason string) string {
	if len(reason) <= reasonBytes {
		return reason
	}
	return strings.ToValidUTF8(reason[:reasonBytes], "") + "…"
}
