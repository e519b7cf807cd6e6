// Package loop runs steps on the cluster, commits their effects, and wakes those who watch a job.
//
// One goroutine owns the cluster and applies steps to it, while another commits the effects of the steps before.
// So a commit carries whatever arrived during the last one. Nothing leaves the RM before it is durable.
//
// A Loop lasts one term. If a commit fails, memory is ahead of the store, so the term ends and the next loads afresh.
package loop

import (
	"context"
	"fmt"
	"time"

	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/store"
)

// DeletionsAtOnce is how many records a removal writes in one step. That keeps commits small, since launches share them.
const DeletionsAtOnce = 500

// Step is a piece of work on the cluster. It must not block.
type Step func(c *cluster.Cluster, now time.Time) error

// WritingStep is a Step that also returns records of its caller's own, such as those of blobs or credentials.
// They are committed together with what the step did to the cluster, in the order of the steps, even after an error.
type WritingStep func(c *cluster.Cluster, now time.Time) ([]store.Op, error)

// Committer makes records durable, all or none.
type Committer interface {
	Commit(context.Context, []store.Op) error
}

// Outlets take what follows from each commit. None of them may block.
type Outlets struct {
	// Deliver takes the orders for nodes, and the links that were given up.
	Deliver func([]cluster.LinkOrders, []cluster.LinkID)
	// Announce takes all effects, after their callers have been answered.
	Announce func(cluster.Effects)
	// Committed takes the time that a commit took.
	Committed func(time.Duration)
}

// Loop is the only way to the cluster, and the only writer of the store.
type Loop struct {
	cluster *cluster.Cluster
	store   Committer
	outlets Outlets

	ctx      context.Context
	endTerm  context.CancelCauseFunc
	events   chan *event
	stopped  chan struct{}
	watchers watchers
}

type event struct {
	step Step
	ops  []store.Op
	err  error
	// done, if not nil, is closed when all that the step saw or did is durable.
	done chan struct{}
}

type batch struct {
	cluster.Effects
	events []*event
}

// New takes over a cluster for a term, which ends with ctx at the latest. The caller must go on to Run.
func New(ctx context.Context, c *cluster.Cluster, st Committer) *Loop {
	l := &Loop{cluster: c, store: st, events: make(chan *event, 512), stopped: make(chan struct{})}
	l.ctx, l.endTerm = context.WithCancelCause(ctx)
	return l
}

// Context ends with the term, and its cause says why.
func (l *Loop) Context() context.Context { return l.ctx }

// Err is the answer to a call that the end of the term cut short. It is nil while the term lasts.
func (l *Loop) Err() error {
	if l.ctx.Err() == nil {
		return nil
	}
	return errs.Unavailable.New("this RM has stopped leading: " + context.Cause(l.ctx).Error())
}

// Do runs a step, and returns once what it saw and did is durable. It does not give up before the term ends,
// because the step may still be writing to its caller's variables.
func (l *Loop) Do(step Step) error { return l.await(&event{step: step}) }

// DoAndWrite is Do for a step that has records of its own to commit.
func (l *Loop) DoAndWrite(step WritingStep) error {
	e := &event{}
	e.step = func(c *cluster.Cluster, now time.Time) (err error) {
		e.ops, err = step(c, now)
		return err
	}
	return l.await(e)
}

// Write commits records that the cluster does not own.
func (l *Loop) Write(ops ...store.Op) error {
	return l.DoAndWrite(func(*cluster.Cluster, time.Time) ([]store.Op, error) { return ops, nil })
}

// Post runs a step without waiting for it.
func (l *Loop) Post(do func(c *cluster.Cluster, now time.Time)) {
	l.enqueue(&event{step: func(c *cluster.Cluster, now time.Time) error { do(c, now); return nil }})
}

// CatchUp returns when the steps before it have run, which may be before they are durable, or when the term has ended.
func (l *Loop) CatchUp() {
	reached := make(chan struct{})
	l.Post(func(*cluster.Cluster, time.Time) { close(reached) })
	select {
	case <-reached:
	case <-l.stopped:
	}
}

func (l *Loop) await(e *event) error {
	e.done = make(chan struct{})
	l.enqueue(e)
	select {
	case <-e.done:
		return e.err
	case <-l.stopped:
		return l.Err()
	}
}

func (l *Loop) enqueue(e *event) {
	select {
	case l.events <- e:
	case <-l.stopped:
	}
}

// Run is the goroutine that owns the cluster. It returns why the term ended.
func (l *Loop) Run(outlets Outlets) error {
	l.outlets = outlets
	defer close(l.stopped)
	batches, committed := make(chan batch), make(chan struct{}, 1)
	go l.commit(batches, committed)
	defer func() {
		close(batches)
		for range committed { // until the committer has finished
		}
	}()

	var waiting []*event
	apply := func(e *event) {
		if e.err = e.step(l.cluster, time.Now()); e.done != nil {
			waiting = append(waiting, e)
		}
	}
	wake, committing := time.NewTimer(0), false
	for l.ctx.Err() == nil {
		if !committing {
			next := l.flush(waiting)
			committing, waiting = len(next.Ops) > 0, nil
			if committing {
				batches <- next
			} else {
				l.release(next)
			}
			wake.Reset(time.Until(l.cluster.NextWake()))
		}
		select {
		case e := <-l.events:
			apply(e)
		case <-committed:
			committing = false
		case <-wake.C:
		case <-l.ctx.Done():
		}
		for range len(l.events) {
			apply(<-l.events)
		}
	}
	return context.Cause(l.ctx)
}

func (l *Loop) flush(events []*event) batch {
	next := batch{l.cluster.Flush(time.Now()), events}
	for _, e := range events {
		next.Ops = append(next.Ops, e.ops...)
	}
	return next
}

func (l *Loop) commit(batches <-chan batch, committed chan<- struct{}) {
	defer close(committed)
	var pace pace
	for b := range batches {
		began := time.Now()
		if err := l.store.Commit(l.ctx, b.Ops); err != nil {
			l.endTerm(fmt.Errorf("cannot store the cluster's state: %w", err))
			continue
		}
		l.outlets.Committed(time.Since(began))
		l.release(b)
		time.Sleep(time.Until(pace.next(began, len(b.Orders))))
		committed <- struct{}{}
	}
}

// release lets out the effects of a batch that is durable.
func (l *Loop) release(b batch) {
	l.outlets.Deliver(b.Orders, b.Dropped)
	l.watchers.wake(b.Changed, b.Ended)
	for _, e := range b.events {
		close(e.done)
	}
	l.outlets.Announce(b.Effects)
}
