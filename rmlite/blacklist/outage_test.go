package blacklist

import (
	"fmt"
	"testing"
	"time"
)

// offer fails tasks on each node that takes work, a few on each for every second, and then ticks.
func (w *world) offer(nodes, seconds int, job func(node int) uint64) {
	for range seconds {
		for i := range 3 * nodes {
			if name := fmt.Sprint("n", i%nodes); w.Verdict(name).Open() {
				w.now = w.now.Add(100 * time.Microsecond)
				id := job(i % nodes)
				w.Record(Result{Job: id, User: fmt.Sprint("user", id%100), Node: name, Kind: Failed}, w.now)
			}
		}
		w.wait(time.Second)
	}
}

func TestNoPauseOutlastsAnOutage(t *testing.T) {
	var next uint64
	for name, job := range map[string]func(node int) uint64{
		"one stage that had been working": func(int) uint64 { return 1 },
		"jobs confined to a node or two":  func(node int) uint64 { return uint64(2 + (node+1)/2) },
		"jobs of one task":                func(int) uint64 { next++; return next },
	} {
		for _, nodes := range []int{1, 2, 3, 300} {
			t.Run(fmt.Sprint(name, " on ", nodes), func(t *testing.T) {
				w := newWorld(t, nodes)
				w.repeat(31, 1, "n0", Succeeded)
				w.offer(nodes, 30, job)
				w.wait(time.Second)
				for node := range w.nodes {
					if v := w.Verdict(node); !v.Open() {
						t.Fatalf("%s takes no work for another %s", node, v.Until.Sub(w.now))
					}
				}
			})
		}
	}
}

// One node happens to hold all of a stage's tasks during an outage, and the stage goes on elsewhere afterwards.
func TestAnOutageExcusesAStageThatMetItOnOneNode(t *testing.T) {
	others := func(w *world, do func(node string)) {
		for i := 1; i < len(w.nodes); i++ {
			do(fmt.Sprint("n", i))
		}
	}
	fail := func(w *world, ran time.Duration) (failed []Result) {
		for range 16 {
			w.now = w.now.Add(100 * time.Millisecond)
			failed = append(failed, w.record(Result{Job: 1, User: "user1", Node: "n0", Kind: Failed, Ran: ran}))
		}
		return failed
	}
	failOthers := func(w *world) { others(w, func(node string) { w.end(2, node, Failed) }) }
	for name, outage := range map[string]func(w *world) []Result{
		"the others fail meanwhile": func(w *world) []Result { failOthers(w); return fail(w, time.Minute) },
		"the others fail afterwards": func(w *world) []Result {
			failed := fail(w, 0)
			failOthers(w)
			w.wait(0)
			return failed
		},
		"the others are lost": func(w *world) []Result {
			others(w, func(node string) { w.SetAway(node, true) })
			defer others(w, func(node string) { w.SetAway(node, false) })
			return fail(w, 0)
		},
	} {
		for _, nodes := range []int{2, 3, 300} {
			t.Run(fmt.Sprint(name, " on ", nodes), func(t *testing.T) {
				w := newWorld(t, nodes)
				for _, r := range outage(w) {
					w.retry(r, "n1", Succeeded)
					w.repeat(4, 1, "n1", Succeeded)
				}
				others(w, func(node string) { w.end(2, node, Succeeded) })
				w.expectNoBlame()
			})
		}
	}
}

func TestADeadNodeSwallowsNoSmallJobsAfterABuggyOne(t *testing.T) {
	for _, nodes := range []int{2, 3, 300} {
		for _, tasks := range []int{1, 3} {
			t.Run(fmt.Sprint(tasks, " tasks each on ", nodes), func(t *testing.T) {
				w := newWorld(t, nodes)
				w.offer(nodes, 2, func(int) uint64 { return 1 })
				swallowed := 0
				w.offer(1, 30, func(int) uint64 { swallowed++; return uint64(100*(1+swallowed/tasks) + 1) })
				if swallowed > 8 {
					t.Fatalf("the dead node swallowed %d tasks", swallowed)
				}
			})
		}
	}
}

// The user's other tasks are long, so nothing of theirs ends elsewhere to show that they now work.
func TestAUsersOldBuggyJobDoesNotLetADeadNodeSwallowTheirLaterOnes(t *testing.T) {
	w := newWorld(t, 10)
	w.offer(10, 2, func(int) uint64 { return 1 })
	w.wait(2 * time.Minute)
	swallowed := 0
	w.offer(1, 600, func(int) uint64 { swallowed++; return uint64(100*swallowed + 1) })
	if swallowed > 12 {
		t.Fatalf("the dead node swallowed %d tasks", swallowed)
	}
}

func TestABuggyJobExcusesOnlyItsOwnFailuresOnADeadNode(t *testing.T) {
	w := newWorld(t, 10)
	w.offer(10, 2, func(int) uint64 { return 1 })
	offered, swallowed := 0, 0
	w.offer(1, 50, func(int) uint64 {
		if offered++; offered%3 == 0 {
			return 1
		}
		swallowed++
		return 2
	})
	if swallowed > 8 {
		t.Fatalf("the dead node swallowed %d of the sound job's tasks", swallowed)
	}
}
