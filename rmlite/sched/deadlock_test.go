package sched

import (
	"fmt"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rung/rung/internal/lane"
)

// A family is a master that adds one stage when it first runs, and ends when that has.
type family struct {
	master, tasks *job
	ask           Ask
	count         int
	over          bool
}

func (w *world) family(masterAsk, ask Ask, count int) *family {
	return &family{master: w.submit(masterAsk, 1, forever), ask: ask, count: count}
}

// raise plays the masters for a while, and returns how many have not ended.
func (w *world) raise(span time.Duration, families ...*family) (left int) {
	left = len(families)
	for until := w.now.Add(span); left > 0 && w.now.Before(until); w.run(time.Second) {
		for _, f := range families {
			switch {
			case f.over:
			case f.master.closed: // It was stopped, and may not run again.
				f.over = true
				left--
			case w.running(f.master) == 0:
			case f.tasks == nil:
				f.ask.Job = f.master.ask.Job
				if w.CouldFitBeside(f.ask, f.master.ask) != nil {
					f.count = 0 // The stage is refused.
				}
				f.tasks = w.submit(f.ask, f.count, 3*time.Second)
			case f.tasks.done == f.count:
				w.cancel(f.master)
				w.end(w.find(w.masterOf[f.master.ask.Job]))
				f.over = true
				left--
			}
		}
	}
	return left
}

func movable(user string, size float64) Ask {
	ask := master(user, size)
	ask.Preemptible = true
	return ask
}

// Two masters of half a node leave one whole node of three, and their gangs need two.
func TestOnlyAMasterWhoseOwnTasksAreStuckIsMoved(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 3, cores(4))
	working := w.submit(movable("bob", 2), 1, 5*time.Minute)
	fixed := w.family(master("ann", 2), gang("ann", 2, 4), 2)
	want(t, "masters left", w.raise(4*time.Minute, fixed), 1)
	says(t, w.Explain(fixed.tasks.Demand, w.now), "until an application master ends or is preempted")
	want(t, "masters left once the other has ended", w.raise(2*time.Minute, fixed), 0)
	want(t, "done, and moved", [2]int{working.done, w.preemptions}, [2]int{1, 0})
}

func TestMastersAreNotMovedForRoomThatAServiceHolds(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 3, cores(4))
	w.submit(work("cy", 1), 3, forever)
	w.run(time.Minute)
	left := w.raise(30*time.Second, w.family(movable("ann", 2), gang("ann", 2, 4), 2), w.family(movable("bob", 2), gang("bob", 2, 4), 2))
	want(t, "masters left, running and moved", [3]int{left, len(w.masterOf), w.preemptions}, [3]int{2, 2, 0})
}

func TestTheNewestMasterMakesWayOnceForAWholeArray(t *testing.T) {
	for name, w := range map[string]*world{
		"one node": newWorld(t, DefaultConfig(), 1, cores(4)),
		"a cap":    newWorld(t, withQueues(QueueConfig{Name: DefaultQueue, Cap: capAt(cores(4))}), 4, cores(8)),
	} {
		older, newer := w.family(movable("ann", 1), work("ann", 3), 20), w.family(movable("bob", 1), work("bob", 3), 1)
		want(t, name+": masters left", w.raise(5*time.Minute, older, newer), 0)
		want(t, name+": starts of each master", [2]int{len(older.master.started), len(newer.master.started)}, [2]int{1, 2})
	}
}

func TestOfTwoDeadlockedMastersThatMayNotRunAgainTheNewerIsStopped(t *testing.T) {
	for name, w := range map[string]*world{
		"one node": newWorld(t, DefaultConfig(), 1, cores(4)),
		"a cap":    newWorld(t, withQueues(QueueConfig{Name: DefaultQueue, Cap: capAt(cores(4))}), 4, cores(8)),
	} {
		older, newer := w.family(master("ann", 1), work("ann", 3), 5), w.family(master("bob", 1), work("bob", 3), 5)
		queued := w.family(master("cy", 1), work("cy", 3), 5)
		want(t, name+": masters left", w.raise(5*time.Minute, older, newer, queued), 0)
		want(t, name+": tasks done", [3]int{older.tasks.done, newer.tasks.done, queued.tasks.done}, [3]int{5, 0, 5})
		want(t, name+": stopped", w.preemptions, 1)
	}
}

func TestAMasterThatMayRunAgainMakesWayForANewerOneThatMayNot(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(4))
	older, newer := w.family(movable("ann", 1), work("ann", 3), 2), w.family(master("bob", 1), work("bob", 3), 2)
	want(t, "masters left", w.raise(5*time.Minute, older, newer), 0)
	want(t, "tasks done", [2]int{older.tasks.done, newer.tasks.done}, [2]int{2, 2})
}

func TestAMasterThatMayNotRunAgainIsSparedWhileItsWaitCanEnd(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(6))
	w.submit(movable("cy", 1), 1, 3*time.Minute)
	older, newer := w.family(master("ann", 1), work("ann", 4), 1), w.family(master("bob", 1), work("bob", 4), 1)
	want(t, "masters left beside one that works", w.raise(5*time.Minute, older, newer), 0)
	want(t, "stopped", w.preemptions, 0)

	w = newWorld(t, DefaultConfig(), 2, cores(4))
	w.change(1, func(n *Node) { n.Accepts, n.Away = AcceptsCleanup, true })
	older, newer = w.family(master("ann", 1), work("ann", 3), 1), w.family(master("bob", 1), work("bob", 3), 1)
	want(t, "masters running", len(w.masterOf), 2)
	want(t, "masters left during a drain", w.raise(5*time.Minute, older, newer), 2)
	w.change(1, func(n *Node) { n.Accepts, n.Away = AcceptsAll, false })
	want(t, "masters left after it", w.raise(time.Minute, older, newer), 0)
	want(t, "stopped", w.preemptions, 0)
}

func TestAMasterThatMayNotRunAgainIsSparedWhileOneOfThemHasTasksRunning(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(6))
	older, newer := w.family(master("ann", 1), work("ann", 4.5), 1), w.family(master("bob", 1), work("bob", 4.5), 1)
	small := work("bob", 0.5)
	small.Job = newer.master.ask.Job
	w.submit(small, 1, 3*time.Minute)
	want(t, "masters left while it runs", w.raise(2*time.Minute, older, newer), 2)
	want(t, "stopped while it runs", w.preemptions, 0)
	want(t, "masters left after it", w.raise(2*time.Minute, older, newer), 0)
}

// The oldest one's task needs both of the others to go. The second's needs only the third to, and then it ends.
func TestADeadlockFailsAsFewJobsAsItCan(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(6))
	first, second := w.family(master("ann", 1), work("ann", 5), 1), w.family(master("bob", 1), work("bob", 4), 1)
	third := w.family(master("cy", 1), work("cy", 4), 1)
	want(t, "masters left", w.raise(5*time.Minute, first, second, third), 0)
	want(t, "tasks done", [3]int{first.tasks.done, second.tasks.done, third.tasks.done}, [3]int{1, 1, 0})
}

func TestAStageThatCannotFitBesideItsOwnMasterIsKnown(t *testing.T) {
	w := newWorld(t, withQueues(QueueConfig{Name: DefaultQueue}, QueueConfig{Name: "tiny", Cap: capAt(cores(4))}), 2, cores(4))
	pinned, pinnedMaster := work("ann", 4), master("ann", 1)
	pinned.Node, pinnedMaster.Node = "n0", "n0"
	says(t, fmt.Sprint(w.CouldFitBeside(pinned, master("ann", 1))), "<nil>")
	says(t, fmt.Sprint(w.CouldFitBeside(gang("ann", 7, 1), master("ann", 1))), "<nil>")
	says(t, fmt.Sprint(w.CouldFitBeside(pinned, pinnedMaster)), "beside its master, which holds 1 CPU")
	says(t, fmt.Sprint(w.CouldFitBeside(gang("ann", 2, 4), master("ann", 1))), "beside its master, which holds 1 CPU")
	says(t, fmt.Sprint(w.CouldFitBeside(inQueue("tiny", 4), master("ann", 1))), `under queue "tiny"'s cap`)

	running := w.submit(master("ann", 1), 1, forever)
	pinned.Node = running.nodes[0]
	says(t, fmt.Sprint(w.CouldFitBeside(pinned, running.ask)), "beside its master")
	mayMove := running.ask
	mayMove.Preemptible = true
	says(t, fmt.Sprint(w.CouldFitBeside(pinned, mayMove)), "<nil>")
}

func TestMastersAndGangsOfAnySizeAllFinish(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, withQueues(QueueConfig{Name: DefaultQueue}, QueueConfig{Name: "capped", Cap: capAt(cores(6))}), rapid.IntRange(1, 4).Draw(t, "nodes"), cores(4))
		if rapid.Bool().Draw(t, "a large node") {
			w.change(0, func(n *Node) { n.Room = cores(8) })
		}
		var families []*family
		for range rapid.IntRange(1, 10).Draw(t, "jobs") {
			user, count := oneOf(t, "user", "ann", "bob"), rapid.IntRange(1, 4).Draw(t, "count")
			lead, ask := movable(user, oneOf(t, "master", 0.1, 1, 2)), work(user, oneOf(t, "size", 4., 1, 3, 8))
			lead.Preemptible = !rapid.Bool().Draw(t, "may not run again")
			lead.Queue = oneOf(t, "queue", DefaultQueue, DefaultQueue, "capped")
			ask.Queue, ask.Gang = lead.Queue, oneOf(t, "gang", 0, count)
			switch {
			case w.CouldFit(ask) != nil:
			case oneOf(t, "kind", "master", "master", "plain") == "plain":
				w.submit(ask, count, 5*time.Second)
			case w.CouldFitBeside(ask, lead) == nil:
				families = append(families, w.family(lead, ask, count))
			}
		}
		want(t, "masters left", w.raise(20*time.Minute, families...), 0)
		w.run(10 * time.Minute)
		want(t, "waiting", w.Waiting(), [lane.Count]int{})
		want(t, "wake", w.NextWake(), time.Time{})
	})
}
