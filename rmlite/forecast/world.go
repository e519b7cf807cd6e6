package forecast

import (
	"slices"
	"time"

	"github.com/google/btree"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/rmlite/sched"
)

// world is the cluster at some time to come.
type world struct {
	Scene
	sched  *sched.Scheduler
	chance chance
	// coming has the stages that have yet to be submitted, in order.
	coming []arrival
	now    time.Time
	// lastEvent is when a task last started or ended, or a node changed.
	lastEvent time.Time
	patience  time.Duration

	running map[*sched.Slot]bool
	ends    *btree.BTreeG[end]
	// unknown has the slots whose ends are not known, oldest first. Once one of them has had to be ended, the world
	// is blind: it still shows in which order jobs start, but not when.
	unknown []*sched.Slot
	blind   bool
	// left counts each stage's tasks that wait or run.
	left   map[StageID]int
	placed int

	awaited map[uint64]bool
	starts  map[uint64]Start
}

type end struct {
	at    time.Time
	order int
	slot  *sched.Slot
}

func (e end) before(other end) bool {
	return e.at.Before(other.at) || e.at.Equal(other.at) && e.order < other.order
}

func stageOf(ask sched.Ask) StageID { return StageID{ask.Job, ask.Stage} }

func newWorld(scene Scene, trial int) *world {
	s, demands, slots := scene.Scheduler.Copy()
	w := &world{
		Scene: scene, sched: s, now: scene.Now, lastEvent: scene.Now, patience: scene.Scheduler.Patience(),
		running: map[*sched.Slot]bool{}, ends: btree.NewG(32, end.before),
		left: map[StageID]int{}, awaited: map[uint64]bool{}, starts: map[uint64]Start{},
	}
	w.chance = newChance(trial, scene.Recent)
	w.coming = w.chance.arrivals(scene.Recent, scene.Now)
	w.Changes = slices.SortedStableFunc(slices.Values(scene.Changes), func(a, b NodeChange) int { return a.At.Compare(b.At) })
	for _, d := range demands {
		w.left[stageOf(d.Ask())] += d.Waiting()
		if d.Waiting() > 0 && d.Ask().Lane != lane.Cleanup {
			w.awaited[d.Ask().Job] = true
		}
	}
	slices.SortStableFunc(slots, func(a, b *sched.Slot) int { return a.Since().Compare(b.Since()) })
	for _, slot := range slots {
		w.left[stageOf(slot.Demand.Ask())]++
		w.run(slot)
	}
	return w
}

// play goes on until every awaited job has started, and returns their starts.
func (w *world) play(spent func() bool) map[uint64]Start {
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

// run plans the end of a task that has its room.
func (w *world) run(slot *sched.Slot) {
	ask := slot.Demand.Ask()
	w.running[slot] = true
	w.placed++
	if takes, known := w.chance.takes(ask, w.Stages[stageOf(ask)], w.now.Sub(slot.Since())); known {
		w.ends.ReplaceOrInsert(end{slot.Since().Add(takes), w.placed, slot})
	} else {
		w.unknown = append(w.unknown, slot)
	}
}

// schedule carries out all that the scheduler wants done now.
func (w *world) schedule() {
	const placeAtOnce = 1000
	plan := w.sched.Schedule(w.now, placeAtOnce)
	for _, slot := range plan.Place {
		w.sched.Started(slot, w.now)
		w.run(slot)
		w.lastEvent = w.now
		if job := slot.Demand.Ask().Job; w.awaited[job] {
			delete(w.awaited, job)
			start := Start{Place: len(w.starts) + 1, At: w.now}
			if w.blind {
				start.At, start.Doubt = time.Time{}, BehindUnknownTasks
			}
			w.starts[job] = start
		}
	}
	for _, slot := range plan.Preempt {
		w.move(slot)
	}
}

// move stops a task, with its gang, and lets it wait again.
func (w *world) move(slot *sched.Slot) {
	if !w.running[slot] {
		return
	}
	d, members := slot.Demand, []*sched.Slot{slot}
	if d.Ask().Gang > 0 {
		members = w.slotsWhere(func(other *sched.Slot) bool { return other.Demand == d })
	}
	for _, member := range members {
		delete(w.running, member)
		w.sched.Release(member, w.now)
	}
	w.sched.SetWaiting(d, d.Waiting()+len(members), w.now)
}

func (w *world) finish(slot *sched.Slot) {
	delete(w.running, slot)
	w.sched.Release(slot, w.now)
	w.lastEvent = w.now
	id := stageOf(slot.Demand.Ask())
	if w.left[id]--; w.left[id] > 0 {
		return
	}
	w.sched.Close(slot.Demand)
	if stage := w.Stages[id]; stage.Next != nil {
		w.begin(*stage.Next, stage.NextTasks)
	}
}

func (w *world) begin(ask sched.Ask, tasks int) {
	w.left[stageOf(ask)] = tasks
	w.sched.SetWaiting(w.sched.Open(ask, w.now), tasks, w.now)
}

// advance goes on to the next moment at which something happens, and reports whether there is one.
func (w *world) advance() bool {
	next := w.nextEvent()
	// The scheduler asks for a look every few seconds while tasks wait. Far ahead, such precision is of no use.
	// Each trial rounds in its own way, which shows where a start hangs on small differences in timing.
	if wake := w.sched.NextWake(); !wake.IsZero() {
		if wake.After(w.now) {
			wake = later(wake, w.now.Add(w.now.Sub(w.Now)/time.Duration(50-3*w.chance.trial)))
		}
		mayMatter := !next.IsZero() || !w.blind && w.now.Sub(w.lastEvent) < 2*w.patience || !wake.After(w.now)
		if mayMatter && (next.IsZero() || wake.Before(next)) {
			next = wake
		}
	}
	if next.IsZero() {
		return w.endUnknown()
	}
	w.now = later(w.now, next)
	for first, ok := w.ends.Min(); ok && !first.at.After(w.now); first, ok = w.ends.Min() {
		if w.ends.DeleteMin(); w.running[first.slot] {
			w.finish(first.slot)
		}
	}
	w.changeNodes()
	for ; len(w.coming) > 0 && !w.coming[0].at.After(w.now); w.coming = w.coming[1:] {
		w.begin(*w.coming[0].ask, w.coming[0].tasks)
	}
	return true
}

func (w *world) nextEvent() (next time.Time) {
	if first, ok := w.ends.Min(); ok {
		next = first.at
	}
	if len(w.Changes) > 0 && (next.IsZero() || w.Changes[0].At.Before(next)) {
		next = w.Changes[0].At
	}
	if len(w.coming) > 0 && (next.IsZero() || w.coming[0].at.Before(next)) {
		next = w.coming[0].at
	}
	return next
}

func (w *world) changeNodes() {
	evicted := map[string]bool{}
	for ; len(w.Changes) > 0 && !w.Changes[0].At.After(w.now); w.Changes = w.Changes[1:] {
		change := w.Changes[0]
		w.sched.SetNode(change.Node)
		if w.lastEvent = w.now; change.Evicts {
			evicted[change.Node.Name] = true
		}
	}
	if len(evicted) == 0 {
		return
	}
	for _, slot := range w.slotsWhere(func(slot *sched.Slot) bool { return evicted[slot.Node] && slot.Demand.Ask().Preemptible }) {
		w.move(slot)
	}
}

// slotsWhere lists running slots, in an order that is the same for the same scene.
func (w *world) slotsWhere(keep func(*sched.Slot) bool) (slots []*sched.Slot) {
	note := func(slot *sched.Slot) {
		if w.running[slot] && keep(slot) {
			slots = append(slots, slot)
		}
	}
	w.ends.Ascend(func(e end) bool {
		note(e.slot)
		return true
	})
	for _, slot := range w.unknown {
		note(slot)
	}
	return slots
}

// endUnknown ends the oldest task whose end is not known, and reports whether there was one.
func (w *world) endUnknown() bool {
	for len(w.unknown) > 0 {
		slot := w.unknown[0]
		if w.unknown = w.unknown[1:]; w.running[slot] {
			w.blind, w.now = true, w.now.Add(time.Second)
			w.finish(slot)
			return true
		}
	}
	return false
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
