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
		Job: job, Task: fmt.Sprint("map/", w.index), User: fmt.Sprint("user", job%100),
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

// breakDown has two users' tasks fail on the node until it is barred.
func (w *world) breakDown(node string) {
	w.Helper()
	w.failOn(node, 1, 4)
	w.failOn(node, 2, 4)
	w.expect(node, Barred, "")
}

func (w *world) excludes(node string, job uint64) bool {
	return w.Verdict(node).Excludes(fmt.Sprint("user", job%100), job)
}

func (w *world) expect(node string, state State, words string) Verdict {
	w.Helper()
	v := w.Verdict(node)
	if v.State != state || !strings.Contains(v.Reason, words) {
		w.Fatalf("%s is in state %d (%s), want %d and %q", node, v.State, v.Reason, state, words)
	}
	return v
}

func (w *world) expectNoBlame() {
	w.Helper()
	w.wait(time.Second)
	for name := range w.nodes {
		if v := w.Verdict(name); v.State > Throttled {
			w.Fatalf("%s is blamed: %s", name, v.Reason)
		}
	}
}
