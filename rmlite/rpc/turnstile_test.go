package rpc

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rung/rung/internal/testenv"
)

func TestReadsPassARoundAtATimeAndNoneIsLeftWaiting(t *testing.T) {
	const rounds = 50
	ctx, stop := context.WithCancel(t.Context())
	gate, caughtUp, ended := newTurnstile(), make(chan struct{}), make(chan error)
	go func() { ended <- gate.run(ctx, func() { <-caughtUp }) }()
	var passed atomic.Int64
	var readers sync.WaitGroup
	for range rounds * readsInARound {
		readers.Go(func() {
			gate.pass()
			passed.Add(1)
		})
	}
	for round := int64(1); round <= rounds; round++ {
		testenv.Eventually(t, "a round to pass", func() bool { return passed.Load() >= round*readsInARound })
		if got := passed.Load(); got > round*readsInARound {
			t.Fatalf("%d reads passed in %d rounds", got, round)
		}
		caughtUp <- struct{}{}
	}
	readers.Wait()
	stop()
	if err := <-ended; err != nil {
		t.Fatal(err)
	}
	for range 2 * readsInARound {
		gate.pass() // One that has stopped holds nobody.
	}
}
