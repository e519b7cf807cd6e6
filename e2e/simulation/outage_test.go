package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// The faults that silence nodes, and the promises about them.

// wait lets seconds go by, in which messages arrive where they can and no task ends.
func (w *world) wait(seconds int) {
	for range seconds {
		w.pass(time.Second)
		w.round()
	}
}

func (w *world) partition(n *node, partitioned bool) {
	w.log(fmt.Sprint(n.name, " partitioned: ", partitioned))
	n.partitioned = partitioned
}

// powerCut takes a node away for a while. An admin who knows that it is off may have it forgotten.
func (w *world) powerCut(n *node) {
	w.reboot(n)
	w.partition(n, true)
	if w.wait(w.rng.IntN(10)); w.chance(50) {
		w.log(fmt.Sprint("forget ", n.name, ": ", w.rm.Forget(n.name)))
	}
}

// cutOffRM silences all nodes for any time, or most of them for less than the lease. That must cost no work (promise 4).
func (w *world) cutOffRM() {
	if len(w.nodes) < 2 {
		return
	}
	for _, n := range w.nodes {
		w.partition(n, false)
	}
	w.wait(3)
	cut, seconds := w.nodes, w.rng.IntN(3*int(lease.Seconds()))
	if len(cut) > 2 && w.chance(50) {
		cut, seconds = cut[1:], w.rng.IntN(int((lease - expiry).Seconds()))
	}
	// What the RM has asked to stop may be given up, and may take more with it.
	stopping := slices.ContainsFunc(w.rm.Nodes("", len(w.nodes)), func(n *api.Node) bool {
		return n.State == api.NodeState_NODE_STATE_DRAINING
	})
	var running []*attempt
	stops := w.truth.stops
	for _, n := range cut {
		w.partition(n, true)
		for _, a := range n.held {
			saved, _ := w.onRecord(a.id)
			if stopping = stopping || saved.Stopping != ""; a.running && !w.declaredLost(a.id) {
				running = append(running, a)
			}
		}
	}
	for began := w.elapsed; seconds > 0; seconds-- {
		if w.wait(1); w.elapsed-began < lease-time.Second {
			w.checkNoneLost()
		}
		if w.chance(5) {
			w.crashRM()
		} else if w.chance(10) {
			w.endSome(cut[w.rng.IntN(len(cut))])
		}
	}
	for _, n := range cut {
		w.partition(n, false)
		w.round()
		w.pass(time.Second)
	}
	w.wait(2)
	if stopping || w.truth.stops > stops {
		return
	}
	for _, a := range running {
		if a.result.GetCause() == api.Cause_CAUSE_LOST {
			continue // Its disk failed.
		}
		if w.truth.seen[outlivedCutOff]++; w.declaredLost(a.id) {
			broken("attempt " + a.id.Key() + " was lost though only the RM was cut off")
		}
	}
}

func (w *world) checkNoneLost() {
	for _, n := range w.rm.Nodes("", len(w.nodes)) {
		if n.State == api.NodeState_NODE_STATE_LOST {
			broken("node " + n.Name + " was lost within the lease, though most fell silent with it")
		}
	}
}

// checkNotReplaced holds that an attempt with a writable mount never starts or goes on once a later attempt of its
// task, or its job's cleanup, has started (promises 2 and 3).
func (w *world) checkNotReplaced(a *attempt) {
	for _, other := range w.truth.byJob[a.id.Job] {
		if other.id.Serial > a.id.Serial && (taskOf(other.id) == taskOf(a.id) || isCleanup(other)) {
			broken(fmt.Sprintf("attempt %s has a writable mount, and runs after %s began", a.id.Key(), other.id.Key()))
		}
	}
}

func isCleanup(a *attempt) bool { return a.assignment.Kind == api.StageKind_STAGE_KIND_CLEANUP }

// writes says that the attempt could harm one that ran beside it. It does not go by the assignment's lease.
func writes(a *attempt) bool {
	stage := a.assignment.Stage
	return !stage.NoRerun && len(stage.Mounts) > 0 && stage.Mounts[0].Writable
}

// checkDecisions sees each task's record as the RM decides on it, and returns them.
func (w *world) checkDecisions(ops []store.Op) map[task]*record.Task {
	tasks := map[task]*record.Task{}
	for _, op := range ops {
		hot := strings.HasPrefix(op.Key, record.HotJobs) && strings.HasPrefix(op.Key[len(record.HotJob(0)):], record.PartTask)
		if op.Value == nil || !hot && !strings.HasPrefix(op.Key, "task/") {
			continue
		}
		saved := &record.Task{}
		must(record.Decode(op.Key, op.Value, saved))
		job := op.Key[:len(record.JobTasks(0))]
		if hot {
			job = op.Key[:len(record.HotJob(0))]
		}
		tasks[task{record.LastNumber(job), uint32(record.LastNumber(op.Key) >> 32), saved.Summary.Index}] = saved
		if saved.Stopping != "" {
			w.truth.stops++
		}
		for i, recorded := range saved.Summary.Attempts {
			if i < len(saved.Summary.Attempts)-1 || saved.Stopping != "" || saved.Summary.State.Ended() {
				w.truth.passedOver[recorded.Id.Serial] = true
			}
			if recorded.Result == nil && w.declaredLost(recorded.Id) {
				w.truth.seen[takenUp]++
			}
			w.checkPatience(recorded)
		}
	}
	return tasks
}

// checkPatience holds that a running attempt which says `rerun: false` is given up only after the lease.
func (w *world) checkPatience(recorded *api.Attempt) {
	if recorded.Result.GetCause() != api.Cause_CAUSE_LOST || w.truth.givenUp[recorded.Id.Serial] {
		return
	}
	w.truth.givenUp[recorded.Id.Serial] = true
	a := w.truth.attempts[recorded.Id.Key()]
	if a == nil || !a.running || !a.assignment.Stage.NoRerun {
		return
	}
	if w.truth.seen[givenUpForGood]++; w.elapsed-a.node.heardAt <= lease {
		broken("attempt " + a.id.Key() + " says rerun: false, and was given up within the lease")
	}
}

// checkKill holds that a node which returns keeps every attempt whose task has not moved on. A gang starts again as
// a whole, max_running may have given the attempt's place to another task, and a master has heard of its container's end.
func (w *world) checkKill(a *attempt) {
	stage := a.assignment.Stage
	limited := stage.MaxRunning > 0 || w.truth.limited[a.id.Job]
	if !w.truth.passedOver[a.id.Serial] && !stage.Gang && !limited && !stage.OnDemand {
		broken("attempt " + a.id.Key() + " was killed though nothing had replaced it")
	}
}
