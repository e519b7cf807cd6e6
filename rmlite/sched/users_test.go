package sched

import (
	"fmt"
	"testing"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

const (
	patience = 5 * time.Minute
	// stopping is how long the world's tasks take to stop.
	stopping = 2 * time.Second
)

func TestSetupsCountInTheirUsersShare(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(4))
	setup := work("ann", 1)
	setup.Lane = lane.Control
	for range 80 {
		w.submit(setup, 1, 2*time.Second)
	}
	bob := w.submit(work("bob", 1), 1, time.Second)
	w.run(time.Minute)
	want(t, "bob's wait", bob.start(), 2*time.Second)
}

func TestAUserBelowHalfTheirShareTakesTheNewestAttemptsAndAttachedOnesLast(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(4))
	attached := work("ann", 1)
	attached.Attached = true
	old, recent, watched := w.submit(work("ann", 1), 1, forever), w.submit(work("ann", 1), 2, forever), w.submit(attached, 1, forever)
	bob := w.submit(work("bob", 1), 50, forever)
	says(t, w.Explain(bob.Demand, w.now), "takes room from users above theirs in 5m0s")
	w.run(time.Hour)
	want(t, "bob's wait", bob.start(), patience+stopping)
	want(t, "running", [4]int{w.running(old), w.running(recent), w.running(watched), w.running(bob)}, [4]int{1, 0, 1, 2})
	want(t, "preempted", w.preemptions, 2)
}

func TestWhatStandsInAUsersWayIsPreemptedWhateverItIs(t *testing.T) {
	ports, members := work("ann", 0.01), gang("bob", 2, 1)
	ports.Ports, members.Ports = 1, 1
	other, devices := inQueue("other", 1), work("ann", 0.1)
	devices.Size.GPUs = 1
	bobsDevice := devices
	bobsDevice.User = "bob"
	for name, c := range map[string]struct {
		queue    QueueConfig
		ann, bob Ask
	}{
		"ports":         {ann: ports, bob: members},
		"GPUs":          {ann: devices, bob: bobsDevice},
		"another queue": {ann: other, bob: work("bob", 1)},
		"a cap":         {QueueConfig{Cap: cpuCap(4)}, work("ann", 1), work("bob", 1)},
		"its own nodes": {QueueConfig{Nodes: []string{"n1"}}, work("ann", 1), work("bob", 1)},
	} {
		c.queue.Name = DefaultQueue
		w := newWorld(t, withQueues(c.queue, QueueConfig{Name: "other"}), 2, resource.Room{CPU: 8000, Memory: 8 * resource.GiB, GPUs: 2})
		w.submit(c.ann, 100, forever)
		bob := w.submit(c.bob, max(1, c.bob.Gang), forever)
		w.run(time.Hour)
		want(t, name+": bob's wait", bob.start(), patience+stopping)
		want(t, name+": preempted", w.preemptions, max(1, c.bob.Gang))
	}
}

func TestAQueueSetsItsOwnTimeForPreemptionBetweenUsersOrTurnsItOff(t *testing.T) {
	for wait, start := range map[Wait]string{Wait(time.Minute): "[1m2s]", Never: "[]"} {
		w := newWorld(t, withQueues(QueueConfig{Name: DefaultQueue, PreemptUsersAfter: &wait}), 1, cores(2))
		w.submit(work("ann", 1), 2, forever)
		bob := w.submit(work("bob", 1), 1, forever)
		w.run(time.Hour)
		want(t, "bob's start after "+wait.String(), fmt.Sprint(bob.started), start)
	}
}

func TestUsersWhoseSharesAreBelowOneTaskDoNotStopEachOther(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(1))
	ann, bob := w.submit(work("ann", 1), 2, time.Hour), w.submit(work("bob", 1), 2, time.Hour)
	w.run(4 * time.Hour)
	want(t, "done, and preempted", [3]int{ann.done, bob.done, w.preemptions}, [3]int{2, 2, 0})
}

func TestAUserAtHalfTheirShareTakesOnlyFromThoseAboveTwiceTheirs(t *testing.T) {
	for users, preempted := range map[int]int{1: 0, 5: 8} {
		w := newWorld(t, DefaultConfig(), users+1, cores(4))
		for i := range users {
			w.submit(work(fmt.Sprint("u", i), 1), 2, forever)
		}
		w.submit(work("greedy", 1), 99, forever)
		for i := range users {
			w.submit(work(fmt.Sprint("u", i), 1), 99, forever)
		}
		w.run(time.Hour)
		atMost(t, "preempted", w.preemptions, preempted)
		_, tasks := w.sum(func(t *task) bool { return t.job.ask.User == "greedy" })
		want(t, "the greedy user's tasks", tasks, min(8, 2*users+4))
	}
}

func TestAFirstTaskGetsRoomEvenIfNoNodeHasEnoughAboveOthersShares(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 4, cores(4))
	for i := range 4 {
		ask := work(fmt.Sprint("u", i), 1)
		ask.Node = fmt.Sprint("n", i)
		w.submit(ask, 4, forever)
	}
	bob := w.submit(work("bob", 2), 1, forever)
	w.run(time.Hour)
	want(t, "bob's wait", bob.start(), patience+stopping)
	want(t, "preempted", w.preemptions, 2)
}

func TestPortsAreReservedForAGang(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(8))
	small, members := work("ann", 0.01), gang("bob", 3, 1)
	small.Ports, members.Ports = 1, 1
	w.stream(small, portsOfHost, 6*time.Second)
	bob := w.submit(members, 3, time.Second)
	w.run(time.Minute)
	atMost(t, "bob's wait", bob.start(), w.config.GatherAfter+6*time.Second)
	want(t, "preempted", w.preemptions, 0)
}

func TestPastUseLowersAShareToHalfOfOthersAtMostAndFades(t *testing.T) {
	config := DefaultConfig()
	config.HalfLife = time.Hour
	for rest, tasks := range map[time.Duration][2]int{0: {4, 8}, 12 * time.Hour: {6, 6}} {
		w := newWorld(t, config, 1, cores(12))
		w.submit(work("ann", 12), 1, 5*time.Hour)
		w.run(5*time.Hour + rest)
		ann, bob := w.add(work("ann", 1), 99, forever), w.submit(work("bob", 1), 99, forever)
		want(t, fmt.Sprint("tasks after a rest of ", rest), [2]int{w.running(ann), w.running(bob)}, tasks)
	}
}

func TestPastUseHalvesInAHalfLifeAndOutlastsARestart(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 1, cores(1))
	w.submit(work("ann", 1), 1, w.config.HalfLife)
	w.run(w.config.HalfLife)
	saved := w.PastUse(w.now)
	want(t, "reported again while idle", len(w.PastUse(w.now)), 0)

	next := newWorld(t, DefaultConfig(), 1, cores(1))
	next.RestorePastUse(saved[0], w.now)
	next.now = w.now.Add(w.config.HalfLife)
	ann, bob := next.add(work("ann", 1), 1, forever), next.submit(work("bob", 1), 1, forever)
	want(t, "who runs", [2]int{next.running(ann), next.running(bob)}, [2]int{0, 1})
	want(t, "ann's past", fmt.Sprintf("%.3f", next.Queues()[0].Users[0].Past), "0.250")
}

func TestSharesAreShownOfTheWholeClusterWhateverItsNodesTake(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 3, cores(2))
	for user, tasks := range map[string]int{"ann": 3, "bob": 2, "cy": 1} {
		w.submit(work(user, 1), tasks, forever)
	}
	for i, edit := range []func(*Node){
		func(n *Node) { n.Accepts = AcceptsCleanup }, func(n *Node) { n.Accepts = AcceptsNothing },
		func(n *Node) { n.Accepts, n.Lost = AcceptsNothing, true },
	} {
		w.change(i, edit)
		var shares []string
		for _, u := range w.Queues()[0].Users {
			shares = append(shares, percent(u.Share))
		}
		want(t, "shares", fmt.Sprint(shares), "[50% 33.3% 16.7%]")
	}
	w.submit(work("di", 1), 7, forever)
	w.run(time.Minute)
	want(t, "waits", [2]time.Duration{w.Queues()[0].Wait, w.LongestWaits(w.now)[lane.Work]}, [2]time.Duration{time.Minute, time.Minute})
}

func TestKindsOfTaskBeyondThoseInViewKeepTheirOrderAndUseIdleRoom(t *testing.T) {
	const kinds = 4 * kindsInView
	w := newWorld(t, DefaultConfig(), 2, cores(1))
	w.change(1, func(n *Node) { n.Accepts = AcceptsNothing })
	var jobs []*job
	for i := range kinds {
		ask := work("ann", 1)
		ask.Node, ask.Size.Memory = "n0", ask.Size.Memory-resource.Bytes(i)
		jobs = append(jobs, w.submit(ask, 1, time.Second))
	}
	last := w.submit(work("ann", 1), 1, forever)
	want(t, "classes that compete", len(w.queues[0].classes), kindsInView)
	w.change(1, func(n *Node) { n.Accepts = AcceptsAll })
	w.schedule()
	w.run(kinds * time.Second)
	atMost(t, "the wait of the last, which alone may use the idle node", last.start(), 2*sweepEvery)
	for i, j := range jobs {
		want(t, "start", j.start(), time.Duration(i)*time.Second)
	}
}

func TestATaskThatPrefersAnotherHostTakesTheRoomThatWasFreedForIt(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 2, cores(4))
	fixed := work("ann", 4)
	fixed.Node, fixed.Preemptible = "n0", false
	w.submit(fixed, 1, forever)
	w.submit(work("ann", 1), 4, forever)
	ask := work("bob", 1)
	ask.PreferHosts = []string{"n0"}
	bob := w.submit(ask, 1, forever)
	w.run(2 * patience)
	want(t, "bob's tasks", w.running(bob), 1)
}
