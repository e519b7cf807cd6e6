package main

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	slotsPerNode = 4
	load         = 0.7  // the share of all slots that the jobs would keep busy
	background   = 0.01 // the share of attempts that fail on any node
	maxAttempts  = 4
	restartEvery = 4 * time.Hour
	outageLength = 10 * time.Minute
)

// scenario says which troubles a trace has.
type scenario struct {
	name                       string
	dead, flaky, buggy, outage bool
	restarts                   bool // someone restarts the bad nodes' daemons, to no avail
}

var scenarios = []scenario{
	{name: "dead", dead: true},
	{name: "dead, restarted", dead: true, restarts: true},
	{name: "flaky", flaky: true},
	{name: "buggy", buggy: true},
	{name: "outage", outage: true},
	{name: "all", dead: true, flaky: true, buggy: true, outage: true},
}

// trace is everything that is fixed before a rule sees it.
type trace struct {
	seed     uint64
	length   time.Duration
	nodes    []nodeTrace
	jobs     []jobTrace
	restarts bool
	outageAt time.Duration // 0 for none
}

type nodeTrace struct {
	badAt time.Duration
	rate  float64 // the share of attempts that it fails from then on
}

type bug int

const (
	sound    bug = iota
	always       // every attempt fails
	random       // 30% of attempts fail
	firstTry     // each task fails once
	badInput     // a run of neighbouring tasks always fails
	spiteful     // it fails on one healthy node, and nowhere else
)

type jobTrace struct {
	at, taskLength time.Duration
	user, tasks    int
	bug            bug
}

func newTrace(s scenario, nodes int, length time.Duration, seed uint64) trace {
	dice := rand.New(rand.NewPCG(seed, uint64(nodes)))
	t := trace{seed: seed, length: length, restarts: s.restarts, nodes: make([]nodeTrace, nodes)}
	if s.outage {
		t.outageAt = length / 2
	}
	if s.dead || s.flaky {
		// The spiteful user's target is node 0, so the bad ones are the last.
		for i := range max(1, nodes/50) {
			bad := nodeTrace{badAt: time.Duration((0.05 + 0.2*dice.Float64()) * float64(length)), rate: 1}
			if s.flaky && (!s.dead || dice.IntN(2) == 0) {
				bad.rate = 0.3 + 0.3*dice.Float64()
			}
			t.nodes[nodes-1-i] = bad
		}
	}
	for work := 0.0; work < load*slotsPerNode*float64(nodes)*float64(length); {
		j := newJob(s, nodes, dice)
		j.at = time.Duration(dice.Int64N(int64(length)))
		t.jobs = append(t.jobs, j)
		work += float64(j.tasks) * float64(j.taskLength)
	}
	slices.SortStableFunc(t.jobs, func(a, b jobTrace) int { return cmp.Compare(a.at, b.at) })
	return t
}

func newJob(s scenario, nodes int, dice *rand.Rand) jobTrace {
	logUniform := func(low, high float64) float64 { return low * math.Pow(high/low, dice.Float64()) }
	j := jobTrace{
		taskLength: time.Duration(logUniform(5, 600) * float64(time.Second)),
		tasks:      int(logUniform(1, min(5000, 30*float64(nodes)))),
		user:       int(logUniform(1, float64(nodes+3))),
	}
	if s.buggy && dice.IntN(4) == 0 {
		j.bug = always + bug(dice.IntN(int(spiteful)))
	}
	if j.bug == spiteful {
		j.user = 0
	}
	return j
}

// fate is how an attempt will end.
type fate struct {
	ran      time.Duration
	failed   bool
	reported bool // as the node's own fault
	wasted   bool // it would have succeeded on a healthy node
}

// fate throws the same dice for the same attempt under either rule.
func (t *trace) fate(job, index, attempt, node int, now time.Duration) fate {
	source := rand.NewPCG(t.seed<<32|uint64(job), uint64(index*maxAttempts+attempt)*0x9e3779b97f4a7c15)
	dice := rand.New(source)
	j, n := t.jobs[job], t.nodes[node]
	full := time.Duration((0.5 + dice.Float64()) * float64(j.taskLength))
	partial := time.Duration(dice.Float64() * float64(full))
	quick := time.Duration((0.1 + dice.Float64()) * float64(time.Second))
	stray, ownDie, nodeDie := dice.Float64() < background, dice.Float64(), dice.Float64()
	switch {
	case t.outageAt > 0 && now >= t.outageAt && now < t.outageAt+outageLength:
		return fate{ran: quick, failed: true, reported: t.seed%2 == 0}
	case j.bug == always, j.bug == firstTry && attempt == 0, j.bug == spiteful && node == 0,
		j.bug == badInput && index >= j.tasks/2 && index < j.tasks/2+8:
		return fate{ran: quick, failed: true}
	case stray, j.bug == random && ownDie < 0.3:
		return fate{ran: partial, failed: true}
	case now < n.badAt || nodeDie >= n.rate:
		return fate{ran: full}
	case n.rate == 1:
		return fate{ran: quick, failed: true, wasted: true}
	}
	return fate{ran: partial, failed: true, wasted: true}
}

func (t *trace) healthy(node int, now time.Duration) bool {
	return t.nodes[node].rate == 0 || now < t.nodes[node].badAt
}
