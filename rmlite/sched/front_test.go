package sched

import (
	"testing"
	"time"
)

func TestAGangAtTheFrontMayTakeReservedRoomForSomeOfItsMembers(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(4))
	blocker := work("ann", 3)
	blocker.TimeLimit = 10 * time.Minute
	w.submit(blocker, 1, forever)
	w.submit(work("ann", 1), 1000, 10*time.Second)
	w.submit(work("bob", 3), 1, forever)
	w.run(10*time.Minute - time.Second)
	want(t, "room is reserved", w.node("n0").isReserved(), true)

	w.end(w.tasks[0])
	ask := gang("cat", 2, 1)
	ask.Front = 1
	want(t, "running members", w.running(w.submit(ask, 2, forever)), 2)
}
