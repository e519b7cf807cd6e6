package sched

import (
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

func largeCleanup(user string, size float64) Ask {
	ask := cleanup(user)
	ask.Size, ask.TimeLimit = cores(size), 0
	return ask
}

func TestAUsersCleanupsHoldATwentiethOfTheClusterAndNoMoreThanACap(t *testing.T) {
	for name, test := range map[string]struct {
		queue QueueConfig
		size  float64
		want  int
	}{
		"no cap":            {QueueConfig{}, 1, 5},
		"a cap":             {QueueConfig{Cap: cpuCap(3)}, 1, 3},
		"a cap on the user": {QueueConfig{UserCap: cpuCap(2)}, 1, 2},
		"one always runs":   {QueueConfig{Cap: cpuCap(3)}, 10, 1},
	} {
		t.Run(name, func(t *testing.T) {
			test.queue.Name = DefaultQueue
			w := newWorld(t, withQueues(test.queue), 10, cores(10))
			var last *job
			for range 20 {
				last = w.submit(largeCleanup("ann", test.size), 1, time.Minute)
			}
			want(t, "cleanups that run", len(w.tasks), test.want)
			if why := w.Explain(last.Demand, w.now); !strings.Contains(why, "its user's other cleanups hold") {
				t.Errorf("the last one waits because %s", why)
			}
			want(t, "another user's", w.running(w.submit(largeCleanup("bob", 1), 1, time.Minute)), 1)
			want(t, "her own in the reserve", w.running(w.submit(cleanup("ann"), 1, time.Minute)), 1)
			w.run(20 * time.Minute)
			want(t, "the last one's start", last.start(), time.Duration(19/test.want)*time.Minute)
		})
	}
}

func TestAStreamOfLargeCleanupsDoesNotIdleTheCluster(t *testing.T) {
	w := newWorld(t, DefaultConfig(), 40, cores(10))
	w.stream(work("bob", 1), 400, time.Minute)
	bobs := func() int {
		_, tasks := w.sum(func(t *task) bool { return t.job.ask.User == "bob" })
		return tasks
	}
	for range 200 {
		w.submit(largeCleanup("ann", 10), 1, time.Minute)
	}
	for range 20 {
		w.run(20 * time.Second)
		atMost(t, "the nodes that bob lacks", (400-bobs())/10, 2*cleanupReservations+2)
	}
	want(t, "bob's tasks in the end", bobs(), 380)
}

// overflowOf is what the user's cleanups hold outside the reserves, as the nodes see it.
func (w *world) overflowOf(user string) (room resource.Room) {
	for _, t := range w.tasks {
		if ask := t.job.ask; ask.Lane == lane.Cleanup && !t.Reserved && ask.User == user {
			room = room.Add(withPorts(ask.Size, ask.Ports))
		}
	}
	return room
}
