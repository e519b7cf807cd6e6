package agent

import (
	"testing"
	"time"
)

func TestAFetchThatStallsIsMadeAgain(t *testing.T) {
	r := newRig(t)
	r.must(r.agent.ask(t.Context(), func(n *node) { n.fetchPatience = 50 * time.Millisecond }))
	hash := r.rm.serve(map[string]string{"file": "content"})
	r.rm.locked(func() { r.rm.gates[hash] = make(chan struct{}) })
	id := r.assign("cat file", withFile("file", hash))
	r.until("the fetch", func() bool { return r.rm.fetches[hash] > 0 })
	r.rm.locked(func() { delete(r.rm.gates, hash) })
	equal(t, "the file", r.succeeds(id), "content")
}
