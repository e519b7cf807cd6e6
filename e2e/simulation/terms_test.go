package simulation

import (
	"fmt"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
)

// Holds and updates, and the promise that one which was acknowledged is in force, through any fault.

// terms are what a job's user has been told about it. A nil limit is not known, and is not checked.
type terms struct {
	held       bool
	maxRunning uint32
	timeLimit  *time.Duration
}

// acknowledged commits a change, and reports whether its caller is told that it was made.
func (w *world) acknowledged(err error) bool {
	epoch := w.rm.epoch
	w.drainCommits()
	return err == nil && w.rm.epoch == epoch
}

func (w *world) termsOf(job uint64) *terms {
	if w.truth.terms[job] == nil {
		w.truth.terms[job] = &terms{}
	}
	return w.truth.terms[job]
}

func (w *world) hold(job uint64, by string) error {
	err := w.rm.Hold(job, &api.Hold{By: by}, w.now)
	if w.acknowledged(err) {
		w.termsOf(job).held = true
	}
	return err
}

func (w *world) release(job uint64) error {
	w.termsOf(job).held = false
	return w.rm.Release(job, true, w.now)
}

// update keeps no expectation of a limit while it changes.
func (w *world) update(request *api.UpdateRequest, byAdmin bool) error {
	terms := w.termsOf(request.Job)
	if request.MaxRunning != nil {
		terms.maxRunning, w.truth.limited[request.Job] = 0, true
	}
	if request.TimeLimit != nil {
		terms.timeLimit = nil
	}
	err := w.rm.Update(request, byAdmin, w.now)
	if !w.acknowledged(err) {
		return err
	}
	if request.MaxRunning != nil {
		terms.maxRunning = *request.MaxRunning
	}
	if request.TimeLimit != nil {
		terms.timeLimit = new(request.TimeLimit.AsDuration())
	}
	if request.Queue != "" {
		w.truth.seen[jobsMoved]++
	}
	return nil
}

func lastAttempt(saved *record.Task) *api.Attempt {
	if attempts := saved.Summary.Attempts; len(attempts) > 0 {
		return attempts[len(attempts)-1]
	}
	return nil
}

// checkPlacements sees the tasks of a commit, and holds each new attempt to its job's terms.
func (w *world) checkPlacements(tasks map[task]*record.Task) {
	t, before := &w.truth, w.truth.lastSerial
	for this, saved := range tasks {
		if last := lastAttempt(saved); last != nil && last.Result == nil {
			t.open[this], t.lastSerial = saved, max(t.lastSerial, last.Id.Serial)
		} else {
			delete(t.open, this)
		}
	}
	for this := range tasks {
		saved, terms := t.open[this], t.terms[this.job]
		if saved == nil || terms == nil || lastAttempt(saved).Id.Serial <= before {
			continue
		}
		key := lastAttempt(saved).Id.Key()
		stage := &record.Stage{}
		w.rm.read(stage, record.HotJob(this.job)+record.PartStage+record.Index(this.stage))
		if terms.held && stage.Summary.Kind != api.StageKind_STAGE_KIND_CLEANUP {
			broken("attempt " + key + " was made while its job was held")
		}
		if terms.maxRunning == 0 || !w.isArray(this.job, stage.Summary.Name) {
			continue
		}
		if t.seen[placedUnderNewLimit]++; t.openIn(this) > terms.maxRunning {
			broken(fmt.Sprintf("attempt %s is one of %d in its stage, and max_running is %d", key, t.openIn(this), terms.maxRunning))
		}
	}
}

func (t *truth) openIn(stage task) (count uint32) {
	for other := range t.open {
		if other.job == stage.job && other.stage == stage.stage {
			count++
		}
	}
	return count
}

// isArray reports whether a job was submitted with an array of that name.
func (w *world) isArray(job uint64, name string) bool {
	for _, r := range w.users.requests {
		for _, stage := range r.Spec.Stages {
			if r.job == job && stage.Name == name {
				return !stage.Gang && !stage.Master && !stage.Service
			}
		}
	}
	return false
}

// upToDate reports whether a node has had all the orders that the RM has for it.
func (n *node) upToDate() bool {
	return n.welcomed && !n.link.cut && len(n.link.orders) == 0
}

// checkNotHeld holds that a node which knows all lets no attempt of a held job begin. Gangs and containers that had
// their room before the hold may.
func (w *world) checkNotHeld(a *attempt) {
	stage, terms := a.assignment.Stage, w.truth.terms[a.id.Job]
	if terms != nil && terms.held && a.node.upToDate() && !isCleanup(a) && !stage.Gang && !stage.OnDemand {
		broken("attempt " + a.id.Key() + " got its turn while its job was held")
	}
}

// checkTimeLimits holds that a node which knows all has the latest time limit of each attempt that it runs.
func (w *world) checkTimeLimits(n *node) {
	for _, a := range n.records {
		terms := w.truth.terms[a.id.Job]
		if terms == nil || terms.timeLimit == nil || !a.running || a.halting || a.assignment.Kind != api.StageKind_STAGE_KIND_WORK {
			continue
		}
		if n.upToDate() && a.timeLimit != *terms.timeLimit && !w.declaredLost(a.id) {
			broken(fmt.Sprintf("attempt %s runs with the time limit %s, which was changed to %s", a.id.Key(), a.timeLimit, *terms.timeLimit))
		}
	}
}
