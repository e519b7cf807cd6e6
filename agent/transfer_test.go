package agent

import (
	"testing"
	"time"
)

func TestAFetchThatStallsIsMadeAgain(t *testing.T) {
	r := newRig(t)
	r.must(r.agent.ask(t.Context(), func(n *node) { n.transferPatience = 50 * time.Millisecond }))
	hash := r.rm.serve(map[string]string{"file": "content"})
	r.rm.locked(func() { r.rm.gates[hash] = make(chan struct{}) })
	id := r.assign("cat file", withFile("file", hash))
	r.until("the fetch", func() bool { return r.rm.fetches[hash] > 0 })
	r.rm.locked(func() { delete(r.rm.gates, hash) })
	equal(t, "the file", r.succeeds(id), "content")
}

func TestAnOutputThatStallsIsSentAgain(t *testing.T) {
	r := newRig(t)
	r.must(r.agent.ask(t.Context(), func(n *node) { n.transferPatience = 50 * time.Millisecond }))
	r.rm.locked(func() { r.rm.nextOutputHangs = true })
	id := r.assign("echo kept > $RUNG_OUT/f")
	r.succeeds(id)
	r.rm.locked(func() { equal(t, "the output", r.rm.outputs[id.Serial]["f"], "kept\n") })
}
