package rpc

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/errs"
)

const (
	// A call over the rate waits its turn for this long at most. A refusal takes as long, or a flood would go faster
	// for being refused.
	maxTurnWait  = time.Second
	maxOpenCalls = 20_000
	// A place for listings rests this many times as long as it was used, which leaves the loop to others.
	restFactor = 8
	maxRest    = 100 * time.Millisecond
)

// throttle keeps one user's calls from slowing another's. Its zero value is ready.
type throttle struct {
	mu         sync.Mutex
	allowances map[spender]*allowance
}

// spender keeps a user's tasks apart from the user, who must be able to cancel one that floods the RM.
type spender struct {
	user  string
	tasks bool
}

type allowance struct {
	calls *rate.Limiter
	open  atomic.Int32
	// listings has the places of each call whose rule has atOnce.
	listings map[string]chan struct{}
}

func newAllowance(perSecond int) *allowance {
	a := &allowance{calls: rate.NewLimiter(rate.Limit(perSecond), perSecond), listings: map[string]chan struct{}{}}
	for method, rule := range rules {
		if rule.atOnce > 0 {
			a.listings[method] = make(chan struct{}, rule.atOnce)
		}
	}
	return a
}

func (t *throttle) allowance(of spender, perSecond int) *allowance {
	t.mu.Lock()
	defer t.mu.Unlock()
	a := t.allowances[of]
	if a == nil {
		if t.allowances == nil {
			t.allowances = map[spender]*allowance{}
		}
		a = newAllowance(perSecond)
		t.allowances[of] = a
	} else if a.calls.Burst() != perSecond {
		a.calls.SetLimit(rate.Limit(perSecond))
		a.calls.SetBurst(perSecond)
	}
	return a
}

// pass runs a call when its turn comes, or refuses it.
func (t *throttle) pass(ctx context.Context, who auth.Caller, method string, perSecond int, call func() error) error {
	a := t.allowance(spender{who.Name, who.Is(auth.Job) || who.IsTask()}, perSecond)
	defer a.open.Add(-1)
	if a.open.Add(1) > maxOpenCalls {
		return errs.Exhausted.Errorf("%s has %d calls open, which is the most that a user may; close some clients", who.Name, maxOpenCalls)
	}
	if !a.turn(ctx) {
		return errs.Exhausted.Errorf("%s is making more than %d calls a second; slow down, submit many tasks as one job with --count, "+
			"or ask an admin to raise limits.calls_per_second", who.Name, perSecond)
	}
	if places := a.listings[method]; places != nil {
		defer take(ctx, places)()
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return call()
}

// take waits for a place, or until ctx ends. A call that had to wait is one of a flood, so its place then rests.
func take(ctx context.Context, places chan struct{}) (leave func()) {
	free := func() { <-places }
	select {
	case places <- struct{}{}:
		return free
	default:
	}
	select {
	case places <- struct{}{}:
		began := time.Now()
		return func() { time.AfterFunc(min(restFactor*time.Since(began), maxRest), free) }
	case <-ctx.Done():
		return func() {}
	}
}

// turn waits, and reports whether the call may go on.
func (a *allowance) turn(ctx context.Context) bool {
	if a.calls.Allow() {
		return true
	}
	wait, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxTurnWait)
	defer cancel()
	if a.calls.Wait(wait) == nil {
		return true
	}
	select {
	case <-wait.Done():
	case <-ctx.Done():
	}
	return false
}
