// Package forecast says when waiting jobs will start. It runs a copy of the real scheduler ahead of time, so it has
// no rules of order of its own. It does no I/O and reads no clock.
//
// A task is taken to last as long as the finished tasks of its stage did, or else as its time limit. No job is taken
// to be submitted meanwhile.
package forecast

import (
	"time"

	"github.com/rung/rung/rmlite/sched"
)

// mostPlacements bounds how far a forecast looks.
const mostPlacements = 100_000

// Scene is all that a forecast starts from.
type Scene struct {
	Now       time.Time
	Scheduler *sched.Snapshot
	// Stages has those of which something is known beyond their asks.
	Stages map[StageID]Stage
	// Changes are what is planned for nodes, in any order.
	Changes []NodeChange
}

// StageID names a stage of a job.
type StageID struct {
	Job   uint64
	Stage int
}

// Stage is what is known of a stage's tasks, and of what follows them.
type Stage struct {
	// Usual is how long its finished tasks took, or 0.
	Usual time.Duration
	// Endless is set for a service, whose tasks start again whenever they end.
	Endless bool
	// Next begins when this stage has ended, with NextTasks tasks.
	Next      *sched.Ask
	NextTasks int
}

// NodeChange is the start or the end of a node's maintenance, or a drain's deadline.
type NodeChange struct {
	At   time.Time
	Node sched.Node
	// Evicts moves the node's tasks that may be moved.
	Evicts bool
}

// Start is the forecast for the next task of one job.
type Start struct {
	// Place counts from 1, and is 0 if the forecast did not get to the job.
	Place int
	// At is zero if it is not known.
	At    time.Time
	Doubt Doubt
}

// Doubt is why a start is not known.
type Doubt int

// The doubts.
const (
	// BehindUnknownTasks waits for tasks that have no time limit and no finished siblings.
	BehindUnknownTasks Doubt = iota + 1
	// TooFarAhead lies beyond what the forecast had time for.
	TooFarAhead
	// NoWay would not start even if all other work ended.
	NoWay
)

// Run returns the start of each job that has a waiting task. It gives up once spent returns true.
func Run(scene Scene, spent func() bool) map[uint64]Start {
	w := newWorld(scene)
	doubt, most := NoWay, w.placed+mostPlacements
	for len(w.awaited) > 0 {
		w.schedule()
		if w.placed > most || spent() {
			doubt = TooFarAhead
			break
		}
		if !w.advance() {
			break
		}
	}
	for job := range w.awaited {
		w.starts[job] = Start{Doubt: doubt}
	}
	return w.starts
}
