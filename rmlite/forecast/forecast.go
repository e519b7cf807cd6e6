// Package forecast says when waiting jobs will start. It runs a copy of the real scheduler ahead of time, so it has
// no rules of order of its own. It does no I/O and reads no clock.
//
// Nobody knows when tasks will end, or which jobs will come. So it makes several trials that differ in both, and gives
// an estimate only where they agree.
package forecast

import (
	"maps"
	"slices"
	"time"

	"github.com/rung/rung/rmlite/sched"
)

const (
	// mostPlacements bounds how far a trial looks.
	mostPlacements = 100_000
	trials         = 7
	// An estimate is firm if every trial's wait is within this part of it, or within firmSlack.
	firmPart  = 0.2
	firmSlack = 5 * time.Second
)

// Scene is all that a forecast starts from.
type Scene struct {
	Now       time.Time
	Scheduler *sched.Snapshot
	// Stages has those of which something is known beyond their asks.
	Stages map[StageID]Stage
	// Changes are what is planned for nodes, in any order.
	Changes []NodeChange
	Recent  Recent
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
	// Soonest and Latest are the extremes of the trials, if the doubt is Scattered. Latest is zero if one gave no time.
	Soonest, Latest time.Time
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
	// Scattered depends on when tasks end, and on which jobs come.
	Scattered
)

// Run returns the start of each job that has a waiting task. spent says what part of the time for the forecast has
// gone, and each trial has an equal share of that.
func Run(scene Scene, spent func() float64) map[uint64]Start {
	return runFor(scene, func(uint64) bool { return true }, spent)
}

// runFor looks only as far ahead as the wanted jobs need.
func runFor(scene Scene, wanted func(job uint64) bool, spent func() float64) map[uint64]Start {
	try := func(trial int, wanted func(job uint64) bool) map[uint64]Start {
		w := newWorld(scene, trial)
		maps.DeleteFunc(w.awaited, func(job uint64, _ bool) bool { return !wanted(job) })
		return w.play(func() bool { return spent()*trials > float64(trial+1) })
	}
	starts, times := try(0, wanted), map[uint64][]time.Time{}
	for job, start := range starts {
		if !start.At.IsZero() {
			times[job] = []time.Time{start.At}
		}
	}
	for trial := 1; trial < trials && len(times) > 0; trial++ {
		var found map[uint64]Start
		if spent() < 1 {
			found = try(trial, func(job uint64) bool { return times[job] != nil })
		}
		for job := range times {
			if at := found[job].At; !at.IsZero() {
				times[job] = append(times[job], at)
			} else if doubt := found[job].Doubt; doubt == 0 || doubt == TooFarAhead {
				starts[job] = Start{Place: starts[job].Place, Doubt: TooFarAhead}
				delete(times, job)
			}
		}
	}
	for job, all := range times {
		starts[job] = judge(starts[job].Place, all, scene.Now)
	}
	return starts
}

// judge makes one start of the times that the trials gave.
func judge(place int, times []time.Time, now time.Time) Start {
	slices.SortFunc(times, time.Time.Compare)
	soonest, middle, latest := times[0], times[len(times)/2], times[len(times)-1]
	if len(times) < trials {
		return Start{Place: place, Doubt: Scattered, Soonest: soonest}
	}
	if max(middle.Sub(soonest), latest.Sub(middle)) > max(firmSlack, scale(middle.Sub(now), firmPart)) {
		return Start{Place: place, Doubt: Scattered, Soonest: soonest, Latest: latest}
	}
	return Start{Place: place, At: middle}
}
