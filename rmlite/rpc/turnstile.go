package rpc

import (
	"context"
	"errors"
	"os"
)

// readsInARound keeps a round to a few milliseconds, even while garbage is collected.
const readsInARound = 32

// A turnstile lets people's calls go before the nodes' reports. Go runs goroutines in order of arrival, so on a busy RM
// each step of a call would wait behind thousands of reports. Instead the reports wait here, before they are even
// decrypted, and pass a few at a time. Between two rounds the RM does all else that it has to do.
//
// No round waits for a commit, so a slow disk does not keep nodes from being heard.
type turnstile struct {
	// passed has an element for each read of this round.
	passed  chan struct{}
	full    chan struct{}
	stopped chan struct{}
}

func newTurnstile() *turnstile {
	return &turnstile{passed: make(chan struct{}, readsInARound), full: make(chan struct{}, 1), stopped: make(chan struct{})}
}

// pass returns at once unless this round is full.
func (t *turnstile) pass() {
	select {
	case t.passed <- struct{}{}:
	case <-t.stopped:
	}
	if len(t.passed) == cap(t.passed) {
		select {
		case t.full <- struct{}{}:
		default:
		}
	}
}

// run begins each round until ctx ends. catchUp returns when the reports of the rounds before have been applied.
func (t *turnstile) run(ctx context.Context, catchUp func()) error {
	defer close(t.stopped)
	from, to, err := os.Pipe()
	if err != nil {
		return err
	}
	defer from.Close()
	defer to.Close()
	for {
		select {
		case <-t.full:
		case <-ctx.Done():
			return nil
		}
		if len(t.passed) < cap(t.passed) {
			continue // Several readers told of the same round.
		}
		catchUp()
		if err := yieldToNetwork(from, to); err != nil {
			return err
		}
		for range cap(t.passed) {
			<-t.passed
		}
	}
}

// yieldToNetwork waits for a byte of its own through a pipe, and so queues behind every connection that has something
// to read. runtime.Gosched would not do, since Go seldom looks at the network while it has goroutines to run.
func yieldToNetwork(from, to *os.File) error {
	raw, err := from.SyscallConn()
	if err != nil {
		return err
	}
	var one [1]byte
	var sendErr error
	sent := false
	if err := raw.Read(func(uintptr) (done bool) {
		if sent {
			return true
		}
		_, sendErr = to.Write(one[:])
		sent = true
		return sendErr != nil
	}); err != nil || sendErr != nil {
		return errors.Join(err, sendErr)
	}
	_, err = from.Read(one[:])
	return err
}
