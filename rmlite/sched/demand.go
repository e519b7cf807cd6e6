package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// retryLookahead bounds how many retries of one demand are tried against a node.
const retryLookahead = 16

// Ask describes the tasks of one stage, setup or cleanup.
type Ask struct {
	// Job, Stage and Rank give the order among one user's demands of equal Priority. A higher Priority goes first.
	Job         uint64
	Stage, Rank int
	User, Queue string
	Priority    int
	Lane        lane.Lane
	Size        resource.Room
	Ports       int
	// Front, if it is not 0, puts the tasks before all others but cleanups. The highest goes first.
	Front int64
	// TimeLimit is 0 for a task that may run for ever.
	TimeLimit time.Duration

	// Node, Labels, Mounts and Features are what a node must have.
	Node     string
	Labels   map[string]string
	Mounts   []string
	Features []string
	// Avoid names nodes that the tasks may not use.
	Avoid []string
	// Barred reports the nodes that this job may not use. It may be nil, and must not change during Schedule.
	Barred func(node string) bool

	PreferHosts, PreferRacks []string
	Spread                   bool
	// HostsOf, if set, gives each task's own preferred hosts, in place of PreferHosts and PreferRacks. It is not for gangs.
	HostsOf func(index int) []string

	// Gang is the number of members, or 0. Nothing of a gang is placed until that many indexes wait.
	Gang int
	// Apart gives each member of the gang a node of its own.
	Apart  bool
	Master bool
	// MaxRunning is the most slots at once, or 0. It does not apply to a gang.
	MaxRunning  int
	Preemptible bool
	// Attached says that someone is watching the task, so it is preempted only if no other will do.
	Attached bool
	// NoBacklog keeps its slots out of backlogs, because a slot must be room that is free now.
	NoBacklog bool
	// OnDemand says that a node hears of a slot only when its master gives the command. It needs NoBacklog.
	OnDemand bool
}

// Demand is an Ask and those of its tasks that wait.
type Demand struct {
	ask    Ask
	user   *user
	serial uint64
	closed bool

	retries []retry
	ranges  []span
	window  window // holds the first of the offered tasks if they have their own hosts
	waiting int
	running int
	wants   int // how many of the waiting tasks its own limits let start

	home  *class // shared with all demands of its shape
	class *class // home, or a class of its own while it is set aside
	line  *line  // nil while it wants nothing
	at    int    // its position in the line

	waitingSince time.Time
	servedAt     time.Time // its last placement, or else waitingSince
	declinedAt   time.Time // when it first declined a node, which starts the locality waits
	perRack      map[string]int
	// taken has the nodes of the members placed so far, while a gang that is kept apart is being placed.
	taken map[*node]bool

	ended         int
	mean, longest time.Duration
}

type span struct{ from, to int }

type retry struct {
	index int
	avoid []string
	until time.Time // it declines the avoided nodes until then
}

// Ask returns what the demand was opened with.
func (d *Demand) Ask() Ask { return d.ask }

// Waiting counts the demand's tasks that wait.
func (d *Demand) Waiting() int { return d.waiting }

// Open makes a demand with no waiting task.
func (s *Scheduler) Open(ask Ask, now time.Time) *Demand {
	s.now = now
	u := s.user(s.queue(ask.Queue), ask.User)
	u.demands++
	s.serial++
	d := &Demand{ask: ask, user: u, serial: s.serial}
	if ask.Spread {
		d.perRack = map[string]int{}
	}
	d.home = s.classFor(d)
	d.home.demands++
	d.class = d.home
	return d
}

// Close drops the demand's waiting tasks. Its slots stay valid until they are released.
func (s *Scheduler) Close(d *Demand) {
	if d.closed {
		return
	}
	d.closed, d.retries, d.ranges, d.window = true, nil, nil, window{}
	s.addWaiting(d, -d.waiting)
	s.refresh(d)
	d.home.demands--
	d.user.demands--
	d.user.forgetIfIdle()
}

// Offer makes the indexes from `from` up to but not including `to` wait. They are handed out in ascending order,
// unless they have their own hosts.
func (s *Scheduler) Offer(d *Demand, from, to int, now time.Time) {
	if d.closed || from >= to {
		return
	}
	s.now = now
	i, _ := slices.BinarySearchFunc(d.ranges, from, func(r span, from int) int { return cmp.Compare(r.from, from) })
	if i > 0 && d.ranges[i-1].to == from {
		d.ranges[i-1].to = to
	} else {
		d.ranges = slices.Insert(d.ranges, i, span{from, to})
	}
	s.fillWindow(d)
	s.addWaiting(d, to-from)
	s.refresh(d)
	s.reconsider(d)
}

// SetWaiting says how many tasks wait, for a demand whose caller has no use for their indexes.
func (s *Scheduler) SetWaiting(d *Demand, tasks int, now time.Time) {
	more := tasks - d.waiting
	if d.closed || more == 0 {
		return
	}
	s.now, d.ranges = now, []span{{0, tasks}}
	s.addWaiting(d, more)
	s.refresh(d)
	s.reconsider(d)
}

// Requeue makes an index wait again, before the offered ones. If another node could run it, it declines the nodes
// in avoid for RetryWait. After that it only prefers others.
func (s *Scheduler) Requeue(d *Demand, index int, avoid []string, now time.Time) {
	if d.closed {
		return
	}
	s.now = now
	r := retry{index: index, avoid: slices.Clone(avoid)}
	if len(avoid) > 0 && s.CanAvoid(d, avoid) {
		r.until = now.Add(s.config.RetryWait)
	}
	d.retries = append(d.retries, r)
	s.addWaiting(d, 1)
	s.refresh(d)
	s.reconsider(d)
}

// CanAvoid reports whether a retry would keep off these nodes, because another could run it.
func (s *Scheduler) CanAvoid(d *Demand, avoid []string) bool {
	elsewhere := func(n *node) bool { return !slices.Contains(avoid, n.Name) && s.couldRun(d.home, n) && !d.barred(n) }
	return d.ask.Gang == 0 && d.ask.Lane != lane.Cleanup && slices.ContainsFunc(s.nodes, elsewhere)
}

// Choices counts, up to most, the node that a demand's task ran on and the others in service that suit it.
func (s *Scheduler) Choices(d *Demand, ranOn string, most int) int {
	count := 1
	for _, n := range s.nodes {
		if count == most {
			break
		}
		if !n.Away && n.Name != ranOn && d.home.size.Fits(n.Room) && d.home.metBy(n) {
			count++
		}
	}
	return count
}

func (s *Scheduler) addWaiting(d *Demand, tasks int) {
	if d.waiting == 0 {
		d.waitingSince, d.servedAt, d.declinedAt = s.now, s.now, time.Time{}
	}
	d.waiting += tasks
	if u := d.user; u.waiting == 0 {
		u.waitingSince, u.shortSince, u.starvedSince = s.now, time.Time{}, time.Time{}
		s.sharesAt = earlier(s.sharesAt, s.sharesFound.Add(reviewEvery))
	}
	for _, book := range d.user.books {
		book.waiting += tasks
	}
	s.waiting[d.ask.Lane] += tasks
	s.changed = true
}

// refresh brings the demand's class up to date with what the demand has waiting and running.
func (s *Scheduler) refresh(d *Demand) {
	wants := d.waiting
	if d.ask.Gang > 0 {
		wants -= wants % d.ask.Gang
	} else if d.ask.MaxRunning > 0 {
		wants = max(0, min(wants, d.ask.MaxRunning-d.running))
	}
	s.setWants(d, wants)
	if wants == 0 {
		s.move(d, d.home)
	}
	s.applyRations(d.user)
}

// retryFor returns the position of the first retry that would go to the node now, or -1.
func (d *Demand) retryFor(n *node, now time.Time) int {
	for i, r := range d.retries[:min(len(d.retries), retryLookahead)] {
		if !now.Before(r.until) || !slices.Contains(r.avoid, n.Name) {
			return i
		}
	}
	return -1
}

// take removes the next task for a node that the demand accepts, and returns its index.
func (d *Demand) take(n *node, now time.Time) int {
	if i := d.retryFor(n, now); i >= 0 {
		index := d.retries[i].index
		d.dropRetry(i)
		return index
	}
	if len(d.window.tasks) > 0 {
		return d.window.take(n)
	}
	return d.takeOffered()
}

func (d *Demand) takeOffered() int {
	first := &d.ranges[0]
	first.from++
	if first.from == first.to {
		d.ranges = d.ranges[1:]
	}
	return first.from - 1
}

// dropRetry shifts the retries in front, which are few, and not those behind, which may be very many.
func (d *Demand) dropRetry(i int) {
	copy(d.retries[1:], d.retries[:i])
	d.retries = d.retries[1:]
}

func (d *Demand) barred(n *node) bool { return d.ask.Barred != nil && d.ask.Barred(n.Name) }

// before orders one user's demands: by lane, by priority, then by age. Cleanups go in the order in which they fell due.
func (d *Demand) before(other *Demand) bool {
	a, b := &d.ask, &other.ask
	if a.Front != b.Front && a.Lane != lane.Cleanup && b.Lane != lane.Cleanup {
		return a.Front > b.Front
	}
	if a.Lane != b.Lane {
		return a.Lane < b.Lane
	}
	if a.Lane == lane.Cleanup {
		return cmp.Or(d.waitingSince.Compare(other.waitingSince), cmp.Compare(d.serial, other.serial)) < 0
	}
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.Job, b.Job),
		cmp.Compare(a.Stage, b.Stage), cmp.Compare(a.Rank, b.Rank), cmp.Compare(d.serial, other.serial)) < 0
}

func (d *Demand) position() *int { return &d.at }

// learn takes in how long one task ran.
func (d *Demand) learn(ran time.Duration) {
	d.ended++
	d.mean += (ran - d.mean) / time.Duration(min(d.ended, 4))
	d.longest = max(d.longest, ran)
}
