package blacklist

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// world drives a list as the RM does. Its nodes are n0, n1 and so on.
type world struct {
	*testing.T
	*List
	now   time.Time
	index int
}

func newWorld(t *testing.T, nodes int) *world {
	w := &world{T: t, List: New(DefaultConfig()), now: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)}
	for i := range nodes {
		w.AddNode(fmt.Sprint("n", i))
	}
	return w
}

// end records a new task's first attempt. Job 1 is user1's, and so on; job 101 is user1's too.
func (w *world) end(job uint64, node string, kind Kind) Result {
	w.index++
	return w.record(Result{
		Job: job, Index: w.index, Task: fmt.Sprint("map/", w.index), User: fmt.Sprint("user", job%100),
		Node: node, Kind: kind, Reason: "exit 1", Ran: 10 * time.Millisecond,
	})
}

func (w *world) record(r Result) Result {
	w.now = w.now.Add(20 * time.Millisecond)
	w.Record(r, w.now)
	return r
}

func (w *world) retry(r Result, node string, kind Kind) {
	r.Node, r.Kind, r.Retry = node, kind, true
	w.record(r)
}

func (w *world) repeat(count int, job uint64, node string, kind Kind) {
	for range count {
		w.end(job, node, kind)
	}
}

func (w *world) wait(d time.Duration) {
	w.now = w.now.Add(d)
	w.Tick(w.now)
}

// failOn has tasks of the job fail on the node and succeed on n0, among siblings that succeed there at once.
func (w *world) failOn(node string, job uint64, count int) {
	for range count {
		w.retry(w.end(job, node, Failed), "n0", Succeeded)
		w.repeat(20, job, "n0", Succeeded)
		w.wait(time.Second)
	}
}

func (w *world) expect(node string, standing Standing, words string) Verdict {
	w.Helper()
	v := w.Verdict(node, w.now)
	if v.Standing != standing || !strings.Contains(v.Reason, words) {
		w.Fatalf("%s is %s (%s), want %s and %q", node, v.Standing, v.Reason, standing, words)
	}
	return v
}

func (w *world) expectNoBlame() {
	w.Helper()
	w.wait(time.Second)
	for name := range w.nodes {
		if v := w.Verdict(name, w.now); v.Standing > Throttled || len(v.Jobs) > 0 {
			w.Fatalf("%s is blamed: %s", name, v.Reason)
		}
	}
}
