package sched

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// tricks are the ways in which a greedy user fills a cluster for ever.
var tricks = map[string]func(w *world){
	"endless tasks": func(w *world) { w.add(work("greedy", 1), 2000, forever) },
	"short tasks":   func(w *world) { w.add(work("greedy", 1), 20000, 3*time.Minute) },
	"setups": func(w *world) {
		ask := work("greedy", 1)
		ask.Lane = lane.Control
		for range 1300 {
			w.add(ask, 1, forever)
		}
	},
	"attached runs": func(w *world) {
		ask := work("greedy", 1)
		ask.Attached = true
		for range 1300 {
			w.add(ask, 1, forever)
		}
	},
	"no rerun": func(w *world) {
		w.config.Queues = []QueueConfig{{Name: DefaultQueue, Guarantee: cores(1200)}, {Name: "other"}}
		w.Configure(w.config)
		ask := work("greedy", 1)
		ask.Queue, ask.Preemptible = "other", false
		w.add(ask, 2000, forever)
	},
	"another queue": func(w *world) {
		w.config.Queues = []QueueConfig{{Name: DefaultQueue, Weight: 100}, {Name: "other"}}
		w.Configure(w.config)
		ask := work("greedy", 1)
		ask.Queue = "other"
		w.add(ask, 2000, forever)
	},
	"cleanups": func(w *world) {
		for range 1300 {
			w.add(largeCleanup("greedy", 1), 1, forever)
		}
	},
	"ports": func(w *world) {
		ask := work("greedy", 0.01)
		ask.Ports = portsOfHost / 2
		w.add(ask, 2000, forever)
	},
	"a size for each job": func(w *world) {
		for i := range 2000 {
			ask := work("greedy", 1)
			ask.Size.Memory -= resource.Bytes(i)
			w.add(ask, 1, forever)
		}
	},
}

// The settings are the defaults. There are 101 users and 1,212 CPUs, so a fair share is 12, and one
// task less is still nine tenths of it. Every tenth ordinary user runs
// a gang with ports, and the others want twice their share, in tasks of a few minutes.
// They arrive within ten minutes of the greedy one.
func TestAGreedyUserLeavesAHundredOthersTheirShares(t *testing.T) {
	const ordinary, share, samples = 100, 12, 40
	for name, trick := range tricks {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(20, 1))
			w := newWorld(t, DefaultConfig(), ordinary+1, cores(share))
			trick(w)
			w.schedule()
			var jobs []*job
			var arrivals []time.Duration
			for i := range ordinary {
				w.run(time.Duration(random.Int64N(int64(12 * time.Second))))
				ask, count, runs := work(fmt.Sprint("u", i), 1), 500, time.Duration(240+random.IntN(360))*time.Second
				if ask.MaxRunning = 2 * share; i%10 == 9 {
					ask.Gang, ask.Ports, count, runs = share, 1, share, forever
				}
				jobs, arrivals = append(jobs, w.submit(ask, count, runs)), append(arrivals, w.now.Sub(epoch))
			}
			w.run(2 * patience)
			held, waits := make([]float64, ordinary), make([]time.Duration, ordinary)
			for range samples {
				w.run(30 * time.Second)
				for i, j := range jobs {
					held[i] += j.ask.Size.Times(w.running(j)).ShareOf(cores(share)) / samples
				}
			}
			for i, j := range jobs {
				waits[i] = j.start() - arrivals[i]
				atMost(t, j.ask.User+"'s part of their share that they lacked", 1-held[i], 0.1)
				// Victims take two seconds to stop.
				atMost(t, j.ask.User+"'s wait for a first task", waits[i], patience+reviewEvery+2*time.Second)
			}
			t.Logf("least part of a share %.2f, longest first wait %s, %d preempted", slices.Min(held), slices.Max(waits), w.preemptions)
		})
	}
}
