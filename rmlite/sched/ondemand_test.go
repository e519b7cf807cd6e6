package sched

import (
	"testing"
	"time"
)

func TestANodeGetsNoBacklogWhileAMasterHoldsRoomOnIt(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(3))
	ask := work("bob", 1)
	ask.OnDemand, ask.NoBacklog = true, true
	held := w.Adopt(w.Open(ask, w.now), 0, "n0", w.now, false)
	w.submit(work("ann", 1), 1000, time.Millisecond)
	w.run(20 * time.Millisecond)
	want(t, "backlog beside held room", w.queuedOn("n0"), 0)

	w.Started(held, w.now)
	w.run(20 * time.Millisecond)
	want(t, "a backlog once the task has started", w.queuedOn("n0") > 0, true)
}
