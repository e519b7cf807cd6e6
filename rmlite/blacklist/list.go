// Package blacklist decides which nodes are at fault for failed attempts, and keeps work off them.
//
// A failure becomes a fault only with evidence (evidence.go). Faults that chance cannot explain bar a
// node, for one job or for everyone, and it returns through probation (judge.go). Evidence takes time
// to arrive, so meanwhile a node that fails quickly is paused (throttle.go).
//
// The package does no I/O and reads no clock. A List belongs to one goroutine.
package blacklist

import (
	"maps"
	"slices"
	"time"
)

// List holds what is known against each node.
type List struct {
	config  Config
	nodes   map[string]*node
	watched map[*node]struct{} // the nodes that Tick has anything to do for
	changed map[string]struct{}
	jobs    map[uint64]*job
	users   map[string]*user
	cluster peers // every result
	faults  peers // successes, and the faults that nodes reported
	census  census
	// failingTimes holds, in order, the failingAt of each node that is failing.
	failingTimes []time.Time
	// workedAt is the latest start of an attempt that succeeded. A later failure may be the start of an outage.
	workedAt time.Time
	sweepAt  time.Time
}

// census counts the nodes that are not away.
type census struct {
	present int
	barred  int
}

type node struct {
	name      string
	away      bool
	failingAt time.Time // of the latest result if that was a failure, else zero
	successes int
	vouchers  [2]voucher // the latest success, and the latest by any other user
	failures  []*failure // oldest first
	judgeAt   time.Time

	standing Standing // never Throttled: a throttle comes on top
	sentence sentence
	passes   int    // successes in a row on probation
	charge   charge // what stands against a node that is not barred, if it is worth keeping
	spared   string // why a node is not barred though the charge is enough
	held     string // a user on whose tasks the charge rests, and who keeps off so that others' tasks can test the node
	jobBars  map[uint64]time.Time
	throttle throttle
}

type voucher struct {
	user string
	at   time.Time
}

// New returns an empty list. The config must be valid.
func New(config Config) *List {
	return &List{
		config: config, nodes: map[string]*node{}, watched: map[*node]struct{}{}, changed: map[string]struct{}{},
		jobs: map[uint64]*job{}, users: map[string]*user{},
	}
}

// Configure changes the settings, which must be valid. Evidence is kept, unless the mode is Off.
func (l *List) Configure(config Config) {
	l.config = config
	for n := range l.watched {
		n.judgeAt = time.Time{}
		l.touch(n)
		if config.Mode == Off {
			l.clear(n)
		}
	}
}

// AddNode makes a node known. It does nothing if the node already is.
func (l *List) AddNode(name string) {
	if l.nodes[name] == nil {
		l.nodes[name] = &node{name: name}
		l.census.present++
	}
}

// RemoveNode forgets a node and everything against it.
func (l *List) RemoveNode(name string) {
	if n := l.nodes[name]; n != nil {
		l.clear(n)
		l.count(n, -1)
		delete(l.nodes, name)
		delete(l.watched, n)
		delete(l.changed, name)
	}
}

// SetAway says whether a node is out of service for another reason: lost, unhealthy or draining.
// The caps are shares of the other nodes, so that bars never take the last ones that can work.
func (l *List) SetAway(name string, away bool) {
	if n := l.nodes[name]; n != nil {
		l.alter(n, func() { n.away = away })
	}
}

// Restarted says that a node's agent has restarted. A barred node starts its probation at once.
func (l *List) Restarted(name string, now time.Time) {
	if n := l.nodes[name]; n != nil && n.standing == Barred {
		l.startProbation(n, now)
	}
}

// Pardon clears everything against a node, including the memory of its earlier bars.
func (l *List) Pardon(name string, _ time.Time) {
	if n := l.nodes[name]; n != nil {
		l.clear(n)
	}
}

// Changed returns, sorted, the nodes whose verdict or saved state has changed since the last call.
func (l *List) Changed() []string {
	if len(l.changed) == 0 {
		return nil
	}
	names := slices.Sorted(maps.Keys(l.changed))
	l.changed = map[string]struct{}{}
	return names
}

func (l *List) touch(n *node) {
	l.changed[n.name] = struct{}{}
	l.watched[n] = struct{}{}
}

func (l *List) clear(n *node) {
	n.dropFailures(len(n.failures))
	for id := range n.jobBars {
		l.liftJobBar(n, id)
	}
	l.alter(n, func() { *n = node{name: n.name, away: n.away, successes: n.successes, vouchers: n.vouchers} })
	l.touch(n)
}

// alter runs a change to any field of n that the census or failingTimes depends on.
func (l *List) alter(n *node, change func()) {
	l.count(n, -1)
	change()
	l.count(n, +1)
}

func (l *List) count(n *node, sign int) {
	if !n.away {
		l.census.add(n, sign)
	}
	if !n.failing() {
		return
	}
	if at, _ := slices.BinarySearchFunc(l.failingTimes, n.failingAt, time.Time.Compare); sign > 0 {
		l.failingTimes = slices.Insert(l.failingTimes, at, n.failingAt)
	} else {
		l.failingTimes = slices.Delete(l.failingTimes, at, at+1)
	}
}

// failing reports whether n is in service, and its latest result was a recent failure.
func (n *node) failing() bool { return !n.away && n.standing != Barred && !n.failingAt.IsZero() }

func (c *census) add(n *node, sign int) {
	c.present += sign
	if n.standing == Barred {
		c.barred += sign
	}
}

// outage reports whether most of the other working nodes are failing too, or there is none to compare with.
func (l *List) outage(n *node) bool { return l.outageSince(n, time.Time{}) }

// outageSince is outage, but counts only the failures from that time on. A buggy job that has ended leaves most nodes
// with a failure as their latest result; in a real outage they go on failing.
func (l *List) outageSince(n *node, since time.Time) bool {
	earlier, _ := slices.BinarySearchFunc(l.failingTimes, since, time.Time.Compare)
	failing, working := len(l.failingTimes)-earlier, l.others(n).working()
	if n.failing() && !n.failingAt.Before(since) {
		failing--
	}
	return working == 0 || 2*failing > working
}

func (l *List) others(n *node) census {
	others := l.census
	if !n.away {
		others.add(n, -1)
	}
	return others
}

func (c census) working() int { return c.present - c.barred }

// vouchedAt returns when a task of any user but this one last succeeded on n, or zero if that is too long ago.
func (l *List) vouchedAt(n *node, against string, now time.Time) time.Time {
	latest := n.vouchers[0]
	if latest.user == against {
		latest = n.vouchers[1]
	}
	if now.Sub(latest.at) >= l.config.Vouch || n.standing == Probation && latest.at.Before(n.sentence.until) {
		return time.Time{}
	}
	return latest.at
}
