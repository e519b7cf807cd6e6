package sched

import (
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

// update describes a job to the scheduler afresh, as the RM does after a change.
func (w *world) update(j *job, queue string, front int64) {
	ask, slots := j.ask, []*Slot{}
	for _, t := range w.tasks {
		if t.job == j {
			slots = append(slots, t.Slot)
		}
	}
	if j.closed {
		return
	}
	if ask.Front = front; w.CouldTransfer(slots, queue, w.now) {
		ask.Queue = queue
	}
	w.Close(j.Demand)
	j.Demand = w.Open(ask, w.now)
	for _, slot := range slots {
		w.Transfer(slot, j.Demand)
	}
	for _, index := range slices.Sorted(maps.Keys(j.waits)) {
		w.Offer(j.Demand, index, index+1, w.now)
	}
}

func TestACopyHoldsWhatTheSchedulerDoesAndRunsOnByItself(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t, drawConfig(t), 3, cores(4))
		for range rapid.IntRange(5, 40).Draw(t, "events") {
			drawEvent(t)(w)
			w.schedule()
		}
		var open []*Demand
		tasks := len(w.tasks)
		for _, j := range w.jobs {
			if !j.closed {
				open, tasks = append(open, j.Demand), tasks+j.Waiting()
			}
		}
		for _, n := range w.nodes {
			tasks -= len(n.inReserve)
		}
		copied, demands, slots := w.Snapshot(open, w.now).Copy()
		for _, d := range demands {
			tasks -= d.Waiting()
		}
		want(t, "running tasks", len(slots), tasks)
		for now := w.now; now.Sub(w.now) < time.Minute; now = now.Add(time.Second) {
			slots = append(slots, copied.Schedule(now, 100).Place...)
			if len(slots) > 0 {
				copied.Release(slots[0], now)
				slots = slots[1:]
			}
		}
		w.checkBooks()
	})
}
