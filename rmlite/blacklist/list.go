// Package blacklist decides which nodes are at fault for failed attempts, and keeps work off them.
//
// Each failure is compared with how the same work fares on other nodes (estimate.go). Failures that chance
// cannot explain bar a node, and it returns through probation (judge.go). That evidence takes time to
// arrive, so meanwhile a node that fails one attempt after another is paused (throttle.go).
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
	config   Config
	nodes    map[string]*node
	watched  map[*node]struct{} // the nodes that Tick has anything to do for
	changed  map[string]struct{}
	jobs     map[uint64]map[int]*stage
	reported work           // every success, and the faults that nodes reported
	users    [2]lastSuccess // the latest success, and the latest by any other user

	present, barred int // of the nodes that are not away
	throttled       int // at the latest Tick
}

type node struct {
	name  string
	away  bool
	state State // never Throttled: a throttle comes on top
	bar   bar

	failures []*failure // in the order in which they started
	passes   int        // successes since the latest failure
	charge   charge     // what stands against the node, if it is worth keeping
	spared   string     // why the node is not barred though the charge is enough
	held     map[Witness]time.Time
	throttle throttle
}

type lastSuccess struct {
	User string    `json:"user"`
	At   time.Time `json:"at"`
}

// New returns an empty list. The config must be valid.
func New(config Config) *List {
	return &List{
		config: config, nodes: map[string]*node{}, watched: map[*node]struct{}{}, changed: map[string]struct{}{},
		jobs: map[uint64]map[int]*stage{},
	}
}

// Configure changes the settings, which must be valid. Evidence is kept, unless the mode is Off.
func (l *List) Configure(config Config) {
	l.config = config
	for n := range l.watched {
		l.touch(n)
		if config.Mode == Off {
			l.reset(n, Clear, bar{})
		}
	}
}

// AddNode makes a node known. It does nothing if the node already is.
func (l *List) AddNode(name string) {
	if l.nodes[name] == nil {
		l.nodes[name] = &node{name: name}
		l.present++
	}
}

// RemoveNode forgets a node and everything against it.
func (l *List) RemoveNode(name string) {
	if n := l.nodes[name]; n != nil {
		l.count(n, -1)
		delete(l.nodes, name)
		delete(l.watched, n)
		delete(l.changed, name)
		delete(l.reported.failedOn, n)
	}
}

// SetAway says whether a node is out of service for another reason: lost, unhealthy or draining.
// The cap is a share of the other nodes, so that bars never take the last ones that can work.
func (l *List) SetAway(name string, away bool) {
	if n := l.nodes[name]; n != nil {
		l.count(n, -1)
		n.away = away
		l.count(n, +1)
	}
}

// Restarted says that a node's agent has restarted. A barred node starts its probation at once.
func (l *List) Restarted(name string, now time.Time) {
	if n := l.nodes[name]; n != nil && n.state == Barred {
		l.startProbation(n, now)
	}
}

// Pardon clears everything against a node, including the memory of its earlier bars.
func (l *List) Pardon(name string) {
	if n := l.nodes[name]; n != nil {
		l.reset(n, Clear, bar{})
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

// reset puts n in a state, with an empty record.
func (l *List) reset(n *node, state State, latest bar) {
	l.count(n, -1)
	*n = node{name: n.name, away: n.away, state: state, bar: latest}
	l.count(n, +1)
	l.touch(n)
}

func (l *List) count(n *node, sign int) {
	if n.away {
		return
	}
	l.present += sign
	if n.state == Barred {
		l.barred += sign
	}
}

func (l *List) noteUser(s lastSuccess) {
	if s.User != l.users[0].User {
		l.users[1] = l.users[0]
	}
	l.users[0] = s
}

// shared reports whether more than one user's tasks have succeeded lately.
func (l *List) shared(now time.Time) bool { return now.Sub(l.users[1].At) < memory }
