package sched

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

func TestCleanupStartsAtOnceOnAFullNodeWhateverTheQuota(t *testing.T) {
	w := newWorld(t, withQueues(QueueConfig{Name: DefaultQueue, Cap: capAt(cores(2))}), 1, cores(2))
	w.submit(work("ann", 1), 10000, time.Hour)
	w.change(0, func(n *Node) { n.Accepts, n.Limit = AcceptsCleanup, 1 })
	want(t, "ann's cleanups in her half of the reserve", w.running(w.submit(cleanup("ann"), 2, time.Second)), 1)
	want(t, "bob's", w.running(w.submit(cleanup("bob"), 1, time.Second)), 1)
}

func TestALargeCleanupReservesRoomAheadOfWork(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(4))
	small := w.stream(work("ann", 1), 4, 4*time.Second)
	ask := cleanup("ann")
	ask.Size = cores(3)
	large := w.submit(ask, 1, time.Second)
	w.run(3 * time.Second)
	want(t, "wait", large.start(), 3*time.Second)
	want(t, "work that overtook it", len(small.started), 0)
}

func TestLanesThenPriorityThenAgeGiveTheOrder(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(1))
	urgent, setup, big := work("ann", 1), work("ann", 1), cleanup("ann")
	urgent.Priority, setup.Lane, big.Size = 1, lane.Control, cores(1)
	for _, ask := range []Ask{work("ann", 1), work("ann", 1), urgent, setup, big} {
		w.add(ask, 1, time.Second)
	}
	w.schedule()
	w.run(5 * time.Second)
	for i, second := range []int{3, 4, 2, 1, 0} {
		want(t, fmt.Sprint("start of job ", i), w.jobs[i].start(), time.Duration(second)*time.Second)
	}
}

func TestAmongManyKindsOfTaskTheLowestShareGoesNext(t *testing.T) {
	const users = 40
	w := newWorld(t, DefaultConfig(), 2, cores(60))
	for user := range users {
		ask := work(fmt.Sprint("u", user), 1)
		ask.Size.Memory -= resource.Bytes(user)
		w.add(ask, 99, time.Second+time.Duration(user)*7*time.Millisecond)
	}
	for range 9 {
		w.run(time.Second)
		for _, j := range w.jobs {
			want(t, "tasks of "+j.ask.User, w.running(j), 3)
		}
	}
}

func TestSharesFollowEachUsersDominantResource(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, resource.Room{CPU: 9000, Memory: 18 * resource.GiB})
	memory, cpu := work("ann", 1), work("bob", 3)
	memory.Size.Memory, cpu.Size.Memory = 4*resource.GiB, resource.GiB
	ann, bob := w.add(memory, 100, forever), w.submit(cpu, 100, forever)
	want(t, "tasks, for two thirds each", [2]int{w.running(ann), w.running(bob)}, [2]int{3, 2})
}

func TestALargeTaskAmongSmallOnesStartsInBoundedTime(t *testing.T) {
	for _, user := range []string{"ann", "bob"} {
		for _, runs := range []time.Duration{20 * time.Millisecond, 4 * time.Second, time.Hour} {
			w := newWorld(t, DefaultConfig(), 2, cores(4))
			w.stream(work("ann", 1), 8, runs)
			large := w.submit(work(user, 4), 1, time.Second)
			bound := w.config.GatherAfter + 3*runs + backlogCovers
			w.run(bound)
			atMost(t, fmt.Sprintf("%s's wait among tasks of %s", user, runs), large.start(), bound)
		}
	}
}

func TestReservationsIdleAtMostATenthOfALargeCluster(t *testing.T) {
	s := newWorld(t, DefaultConfig(), 400, cores(2)).Scheduler
	s.Offer(s.Open(work("ann", 1), epoch), 0, 9999, epoch)
	slots := s.Schedule(epoch, 9999).Place
	s.Offer(s.Open(work("bob", 2), epoch), 0, 9999, epoch)
	later := epoch.Add(s.config.GatherAfter)
	for _, slot := range slots[:400] {
		s.Release(slot, later)
	}
	want(t, "half-free nodes given to small tasks", len(s.Schedule(later, 9999).Place), 360)
}

func TestReservedRoomCountsInAShareSoOneUserCannotReserveEveryNode(t *testing.T) {
	for _, queue := range []string{DefaultQueue, "other"} {
		w := newWorld(t, withQueues(QueueConfig{Name: DefaultQueue}, QueueConfig{Name: "other"}), 12, cores(4))
		w.stream(work("ann", 1), 48, time.Minute)
		ask := work("bob", 4)
		ask.Queue = queue
		bob := w.submit(ask, 99, forever)
		w.run(3 * time.Minute)
		atMost(t, "the nodes that bob lacks of half", 6-w.running(bob), 0)
		atMost(t, "the nodes of bob in queue "+queue, w.running(bob), 7)
		w.run(2 * patience)
		want(t, "his nodes once ann has taken her share back", w.running(bob), 6)
	}
}

func TestRoomIsNotReservedForEverBehindAService(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(4))
	w.submit(work("cy", 1), 1, forever)
	small := w.stream(work("ann", 1), 3, 3*time.Second)
	w.submit(work("bob", 4), 1, time.Second)
	w.run(time.Minute)
	want(t, "small tasks running", w.running(small), 3)
}

func TestOnlyTasksThatEndInTimeBackfillReservedRoom(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(4))
	limited := func(user string, limit time.Duration) Ask {
		ask := work(user, 1)
		ask.TimeLimit = limit
		return ask
	}
	w.submit(limited("ann", time.Minute), 1, time.Minute)
	w.submit(work("ann", 1), 3, 31*time.Second)
	large := w.submit(work("bob", 4), 1, time.Second)
	long, short := w.submit(limited("cy", time.Hour), 9, time.Hour), w.submit(limited("di", 5*time.Second), 99, 5*time.Second)
	w.run(time.Minute)
	want(t, "the large task's wait", large.start(), time.Minute)
	want(t, "long tasks started", len(long.started), 0)
	want(t, "short tasks run meanwhile", short.done, 15)
}

func TestTwoGangsThatEachNeedMostOfTheClusterBothRun(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 4, cores(2))
	w.stream(work("ann", 1), 8, 4*time.Second)
	first, second := w.submit(gang("bob", 6, 1), 6, 5*time.Second), w.submit(gang("cy", 3, 2), 3, 5*time.Second)
	w.run(40 * time.Second)
	want(t, "members done", [2]int{first.done, second.done}, [2]int{6, 3})
}

func TestAGangThatCannotBeCompletedHoldsNothing(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 2, cores(2))
	w.change(1, func(n *Node) { n.Accepts = AcceptsNothing })
	small := w.stream(work("ann", 1), 2, 2*time.Second)
	w.submit(gang("bob", 3, 1), 3, time.Second)
	w.run(time.Minute)
	want(t, "small tasks running", w.running(small), 2)
}

func TestMastersLeaveRoomForTheirTasks(t *testing.T) {
	for name, w := range map[string]*world{
		"one node":    newWorld(t, DefaultConfig(), 1, cores(4)),
		"small nodes": newWorld(t, DefaultConfig(), 4, cores(1)),
		"a cap":       newWorld(t, withQueues(QueueConfig{Name: DefaultQueue, Cap: capAt(cores(4))}), 4, cores(8)),
	} {
		for range 9 {
			w.submit(master("ann", 1), 1, forever)
		}
		want(t, name+": masters", len(w.tasks), 2)
		want(t, name+": their tasks", w.running(w.submit(work("ann", 1), 9, forever)), 2)
	}
}

func TestMastersKeepTogetherAndLeaveAWholeNode(t *testing.T) {
	for _, c := range []struct{ nodes, masters, running, whole int }{{2, 9, 2, 1}, {4, 99, 6, 1}, {4, 4, 4, 2}, {400, 200, 200, 300}} {
		w := newWorld(t, DefaultConfig(), c.nodes, cores(4))
		masters := w.submit(master("ann", 1), c.masters, time.Hour)
		whole := w.submit(work("ann", 4), c.nodes, time.Minute)
		want(t, fmt.Sprintf("masters and whole nodes in %+v", c), [2]int{w.running(masters), w.running(whole)}, [2]int{c.running, c.whole})
	}

	w := newWorld(t, DefaultConfig(), 3, cores(4))
	w.change(1, func(n *Node) { n.Room = cores(16) })
	masters, pinned := w.submit(master("ann", 1), 5, time.Hour), master("ann", 1)
	want(t, "use of the one large node", w.usedOn("n1"), cores(0))
	says(t, w.Explain(masters.Demand, w.now), "1 kept clear of application masters")
	pinned.Node = "n1"
	want(t, "masters that can run nowhere else", w.running(w.submit(pinned, 1, time.Hour)), 1)
	says(t, w.Explain(w.submit(work("ann", 16), 1, time.Hour).Demand, w.now), "1 too small beside the application masters there")
}

func TestTasksWaitForPortsWhichTheNodesOfAHostShare(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 2, cores(8))
	ask, members := work("ann", 1), gang("bob", 3, 1)
	ask.Ports, members.Ports = 2, 2
	first, second := w.submit(ask, 2, time.Second), w.submit(members, 3, time.Second)
	third := w.submit(ask, 2, time.Second)
	says(t, w.Explain(third.Demand, w.now), "2 short of ports")
	w.run(3 * time.Second)
	want(t, "starts", fmt.Sprint(first.started, second.started, third.started), "[0s 0s] [1s 1s 1s] [0s 2s]")
	ask.Ports, members.Gang = portsOfHost+1, 4
	says(t, fmt.Sprint(w.CouldFit(ask)), "asks for 7 ports; the RM's `ports` range has 6")
	says(t, fmt.Sprint(w.CouldFit(members)), "range of 6 for each host serves 3")
}

func guaranteed(t *testing.T, nodes int, prod, other float64) *world {
	t.Helper()
	return newWorld(t, withQueues(
		QueueConfig{Name: "prod", Guarantee: cores(prod)}, QueueConfig{Name: "other", Guarantee: cores(other), Weight: 100},
	), nodes, cores(4))
}

func TestAStarvedQueueTakesBackTheNewestAndNoMoreThanItsGuarantee(t *testing.T) {
	w := guaranteed(t, 1, 2, 0)
	old := w.submit(inQueue("other", 1), 2, forever)
	w.run(time.Second)
	recent := w.submit(inQueue("other", 1), 50, forever)
	prod := w.submit(inQueue("prod", 1), 50, forever)
	w.run(w.config.PreemptAfter - 1)
	want(t, "preempted within the grace period", w.preemptions, 0)
	w.run(time.Minute)
	want(t, "preempted", w.preemptions, 2)
	want(t, "running", [3]int{w.running(old), w.running(recent), w.running(prod)}, [3]int{2, 0, 2})
}

func TestPreemptionForALargeTaskClearsOneNodeAndKeepsTheRoom(t *testing.T) {
	w := guaranteed(t, 3, 3, 0)
	w.submit(inQueue("other", 1), 99, forever)
	prod := w.submit(inQueue("prod", 3), 1, forever)
	w.run(w.config.PreemptAfter)
	setup := inQueue("other", 1)
	setup.Lane = lane.Control
	w.submit(setup, 5, forever)
	w.run(time.Minute)
	want(t, "preempted", w.preemptions, 3)
	want(t, "wait", prod.start(), w.config.PreemptAfter+2*time.Second)
}

func TestPreemptionSparesGuaranteesAndTasksThatMayNotRunTwice(t *testing.T) {
	w := guaranteed(t, 1, 4, 3)
	w.submit(inQueue("other", 1), 4, forever)
	w.submit(inQueue("prod", 1), 4, forever)
	w.run(time.Minute)
	want(t, "preempted from a queue one task above its guarantee", w.preemptions, 1)

	w = guaranteed(t, 1, 0, 0)
	once := inQueue("other", 1)
	once.Preemptible = false
	w.submit(once, 1, forever)
	w.config.Queues[0].Guarantee = cores(4)
	w.Configure(w.config)
	w.submit(inQueue("other", 1), 3, forever)
	members := gang("ann", 4, 1)
	members.Queue = "prod"
	stuck := w.submit(members, 4, forever)
	says(t, w.Explain(stuck.Demand, w.now), "but no tasks that may be preempted would make room for it")
	w.run(time.Minute)
	want(t, "preempted for a gang that still could not start", w.preemptions, 0)
}

func TestLocalityWaitsForTheHostThenTheRackThenGoesAnywhere(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 3, cores(1))
	ask := work("ann", 1)
	ask.PreferHosts = []string{"n1"}
	j := w.submit(ask, 3, forever)
	want(t, "a job behind it, which does not wait", w.submit(work("ann", 1), 1, time.Second).start(), 0)
	w.run(time.Minute)
	want(t, "placements", fmt.Sprint(j.nodes, j.started), "[n1 n0 n2] [0s 2s 4s]")
}

func TestPreferencesAreMetInClustersOfAnySize(t *testing.T) {
	for _, nodes := range []int{8, 400} {
		w := newWorld(t, DefaultConfig(), nodes, cores(4))
		for i := range nodes {
			w.change(i, func(n *Node) { n.Rack = fmt.Sprint("/r", 4*i/nodes) })
		}
		spread, near := work("ann", 1), work("ann", 1)
		spread.Spread, near.PreferRacks = true, []string{"/r3"}
		perRack := func(j *job) string {
			counts := map[string]int{}
			for _, node := range j.nodes {
				counts[w.host(node).Rack]++
			}
			return fmt.Sprint(counts)
		}
		want(t, "near", perRack(w.submit(near, 3, forever)), "map[/r3:3]")
		want(t, "spread", perRack(w.submit(spread, 8, forever)), "map[/r0:2 /r1:2 /r2:2 /r3:2]")
	}
}

func TestARetryWaitsBrieflyForAnotherNode(t *testing.T) {
	for busy, wanted := range map[time.Duration]string{time.Second: "[n1 n0] [0s 1s]", forever: "[n1 n1] [0s 5s]"} {
		w := newWorld(t, DefaultConfig(), 2, cores(1))
		w.submit(work("bob", 1), 1, busy)
		j := w.submit(work("ann", 1), 1, forever)
		w.requeue(w.tasks[1], "n1")
		w.schedule()
		w.run(time.Minute)
		want(t, "placements", fmt.Sprint(j.nodes, j.started), wanted)
	}
	w := newWorld(t, DefaultConfig(), 1, cores(1))
	j := w.submit(work("ann", 1), 2, forever)
	w.requeue(w.tasks[0], "n0")
	w.schedule()
	want(t, "on the only node", fmt.Sprint(w.tasks[0].Index, j.started), "0 [0s 0s]")
}

func TestANodeIsUsedAgainWhenItsBarIsLifted(t *testing.T) {
	w, barred := newWorld(t, DefaultConfig(), 1, cores(1)), true
	ask := work("ann", 1)
	ask.Barred = func(string) bool { return barred }
	j := w.submit(ask, 1, forever)
	w.run(time.Minute)
	barred = false
	w.run(reviewEvery)
	want(t, "wait", j.start(), time.Minute+reviewEvery)
}

func TestOnlyShortTasksGetABacklogAndItCoversARoundTrip(t *testing.T) {
	for runs, depth := range map[time.Duration]int{1333 * time.Microsecond: 64, 20 * time.Millisecond: 5, time.Second: 0} {
		w := newWorld(t, DefaultConfig(), 1, cores(2))
		w.submit(work("ann", 1), 1000, runs)
		want(t, "backlog before any task has ended", w.queuedOn("n0"), 0)
		w.run(10 * runs)
		want(t, fmt.Sprint("backlog of tasks of ", runs), w.queuedOn("n0"), depth)
	}
}

func TestABacklogCountsAgainstCapsAndMostRunning(t *testing.T) {
	w := newWorld(t, withQueues(QueueConfig{Name: DefaultQueue, Cap: capAt(cores(5))}), 1, cores(2))
	w.submit(work("ann", 1), 1000, time.Millisecond)
	w.run(20 * time.Millisecond)
	want(t, "backlog under a cap", w.queuedOn("n0"), 3)
	want(t, "the user's use, as it is shown", w.Queues()[0].Users[0].Used, cores(2))
	want(t, "their share", w.Queues()[0].Users[0].Share, 1)

	w = newWorld(t, DefaultConfig(), 1, cores(2))
	ask := work("ann", 1)
	ask.MaxRunning = 3
	w.submit(ask, 1000, time.Millisecond)
	w.run(20 * time.Millisecond)
	want(t, "backlog under MaxRunning", w.queuedOn("n0"), 1)
}

func TestABacklogIsRecalledWhenAnotherNodeIsFree(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(2))
	j := w.submit(work("ann", 1), 30, time.Millisecond)
	w.run(5 * time.Millisecond)
	want(t, "waiting outside the backlog", len(j.waits), 0)
	w.set(Node{Name: "new", Room: cores(3)})
	w.schedule()
	want(t, "recalls", w.recalls, 3)
	want(t, "use of the new node", w.usedOn("new"), cores(3))
}

func TestABacklogBehindTasksThatProveLongIsRecalled(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(2))
	j := w.submit(work("ann", 1), 1000, time.Millisecond)
	w.run(5 * time.Millisecond)
	j.runs = forever
	w.run(2 * backlogStale)
	want(t, "backlog", w.queuedOn("n0"), 0)
	want(t, "recalls", w.recalls, w.config.Backlog)
}

func TestIndexesGoOutInOrderWithRetriesFirst(t *testing.T) {
	s := newWorld(t, DefaultConfig(), 1, cores(16)).Scheduler
	d := s.Open(work("ann", 1), epoch)
	s.Offer(d, 10, 13, epoch)
	s.Offer(d, 2, 4, epoch)
	s.Requeue(d, 7, nil, epoch)
	s.Requeue(d, 8, nil, epoch)
	var indexes []int
	for _, slot := range s.Schedule(epoch, 99).Place {
		indexes = append(indexes, slot.Index)
	}
	want(t, "indexes", fmt.Sprint(indexes), "[7 8 2 3 10 11 12]")
}

func TestAdoptedSlotsHoldTheirRoom(t *testing.T) {
	s := newWorld(t, DefaultConfig(), 1, cores(2)).Scheduler
	d := s.Open(work("ann", 1), epoch)
	slots := []*Slot{s.Adopt(d, 0, "n0", epoch, true), s.Adopt(d, 1, "n0", epoch, true), s.Adopt(d, 2, "n0", epoch, false)}
	want(t, "backlog", slices.IndexFunc(slots, func(slot *Slot) bool { return slot.Backlog }), 2)
	want(t, "reserved", s.Adopt(s.Open(cleanup("ann"), epoch), 0, "n0", epoch, true).Reserved, true)
	s.Offer(d, 3, 4, epoch)
	for i, placed := range []int{0, 1} {
		s.Release(slots[i], epoch)
		want(t, "placed", len(s.Schedule(epoch, 9).Place), placed)
	}
}

func TestJobsOfARemovedQueueRunOn(t *testing.T) {
	w := newWorld(t, withQueues(QueueConfig{Name: "old"}), 1, cores(1))
	j := w.submit(inQueue("old", 1), 3, time.Second)
	w.Configure(DefaultConfig())
	w.run(3 * time.Second)
	want(t, "done", j.done, 3)
	w.Close(j.Demand)
	want(t, "queues listed", len(w.Queues()), 1)
}
