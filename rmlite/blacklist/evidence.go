package blacklist

import (
	"math"
	"slices"
	"time"
)

const (
	// leastChance keeps any one failure from weighing more than odds of 100 to 1.
	leastChance = 0.01
	// leastSiblings must have succeeded elsewhere for a failure to count on their word alone.
	leastSiblings = 3
	// A record is compared with two kinds of bad node, given by the share of good attempts that each fails.
	deadRate, flakyRate = 0.9, 0.25
)

// failure is an attempt that did not succeed. Whether it is a fault depends on what happens afterwards.
type failure struct {
	Evidence
	kind       Kind
	node       *node
	job        *job // nil if it was loaded
	task       *task
	visit      *visit
	stageIndex int
	choices    int
	started    time.Time

	successes    int // of the node, when it failed
	jobSuccesses int // of the visit, when it failed
	echo         int // its place in a burst, from 0
	burstAt      time.Time
	excused      bool // by an outage

	stage, user, cluster, reported sample
	savedChance                    float64
}

// redeemed reports whether the same task went on to succeed on another node.
func (f *failure) redeemed() bool { return f.task.succeededOn != nil && f.task.succeededOn != f.node }

// pending reports whether the task's retries, which will show who is to blame, have yet to end.
func (f *failure) pending() bool {
	return f.task.retrying && f.task.succeededOn == nil && f.job.stages != nil
}

// isFault reports whether there is evidence that the node, and not the task, is to blame.
func (f *failure) isFault() bool {
	switch {
	case f.job == nil:
		return true
	case f.excused && (f.stage.own.inOutage || !f.stage.failsOnlyHere()):
		return false
	case f.kind == NodeLost:
		return f.redeemed() && f.echo == 0 && !f.task.deadly
	case f.redeemed():
		return true
	case f.task.spread:
		return false
	case f.kind == NodeFault:
		return true
	}
	return f.echo == 0 && f.stage.successesElsewhere() >= leastSiblings
}

// chance estimates how likely a healthy node was to fail this attempt.
func (f *failure) chance() float64 {
	switch {
	case f.job == nil:
		return f.savedChance
	case f.kind == NodeFault:
		reported := f.reported
		reported.earlier = 0 // A node's word against itself is no sign of a flaky job.
		return max(leastChance, reported.chance(leastChance))
	}
	stage, user, cluster := f.stage, f.user, f.cluster
	if !f.redeemed() { // Without retries, only the first of each burst is a fault.
		stage.earlier, user.earlier, cluster.earlier = stage.bursts, user.bursts, cluster.bursts
	}
	return max(leastChance, stage.chance(max(user.chance(leastChance), cluster.chance(leastChance))))
}

// charge is the stretch of a node's record, up to the present, that speaks most against it.
type charge struct {
	faults    []*failure
	successes int     // since the first fault
	score     float64 // the natural logarithm of the odds against chance
}

// rate is the share of the stretch that was faults.
func (c charge) rate() float64 {
	return float64(len(c.faults)) / float64(max(1, len(c.faults)+c.successes))
}

func (l *List) faultsAmong(failures []*failure, keep func(*failure) bool) []*failure {
	var faults []*failure
	for _, f := range failures {
		if keep(f) && f.isFault() && !f.started.After(l.workedAt) {
			faults = append(faults, f)
		}
	}
	return faults
}

func every(*failure) bool { return true }

func nodeSuccessesSince(f *failure) int { return f.node.successes - f.successes }

func jobSuccessesSince(f *failure) int { return f.visit.successes - f.jobSuccesses }

// weigh is Page's cumulative sum test: each fault adds, and each later success takes away, the logarithm
// of how much likelier it is on a bad node than on a healthy one.
func (l *List) weigh(faults []*failure, successesSince func(*failure) int, now time.Time) charge {
	var best charge
	var dead, flaky float64
	for i, f := range slices.Backward(faults) {
		chance := f.chance()
		fresh := math.Exp2(-max(0, now.Sub(f.At).Seconds()) / l.config.HalfLife.Seconds())
		dead += fresh * math.Log(1+deadRate*(1-chance)/chance)
		if f.echo == 0 { // A burst is how a dead node fails. On one that has since recovered it was one mishap.
			flaky += fresh * math.Log(1+flakyRate*(1-chance)/chance)
		}
		successes := successesSince(f)
		score := max(dead+float64(successes)*math.Log(1-deadRate), flaky+float64(successes)*math.Log(1-flakyRate))
		if score > best.score {
			best = charge{faults[i:], successes, score}
		}
	}
	return best
}

// commonest returns the user who stands behind most of the failures, and behind how many.
func commonest(failures []*failure) (user string, most int) {
	counts := map[string]int{}
	for _, f := range failures {
		if counts[f.User]++; counts[f.User] > most {
			user, most = f.User, counts[f.User]
		}
	}
	return user, most
}
