package people

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/rung/rung/rmlite/errs"
)

const (
	// Fresh is how long an answer is kept.
	Fresh = time.Minute
	// briefly is how long a failure is kept, or a name that was not found, which an admin may be about to add.
	briefly = 5 * time.Second
	// deadline counts from when a question was first put, so only its first callers wait for a service that hangs.
	deadline = 3 * time.Second
	// atOnce bounds the threads that such a service can hold.
	atOnce = 16
	// sweepAbove is the least size at which old answers are cleared out.
	sweepAbove = 1024
)

// A finder puts one question to the name service. It cannot be interrupted.
type finder[T any] func(name string) (_ T, found bool, _ error)

// cache shares each question among its callers, and keeps the answer. Its zero value is ready.
type cache[T any] struct {
	mu        sync.Mutex
	questions map[string]*question[T]
	turns     chan struct{}
	// swept is how many questions the last sweep left.
	swept int
}

// A question's other fields may be read once answered is closed.
type question[T any] struct {
	asked    time.Time
	answered chan struct{}
	answer   T
	err      error
	until    time.Time
}

func (q *question[T]) isAnswered() bool {
	select {
	case <-q.answered:
		return true
	default:
		return false
	}
}

func (q *question[T]) isStale() bool { return q.isAnswered() && time.Now().After(q.until) }

func (c *cache[T]) get(ctx context.Context, name string, find finder[T]) (none T, _ error) {
	q := c.ask(name, find)
	if !q.isAnswered() {
		select {
		case <-q.answered:
		case <-time.After(time.Until(q.asked.Add(deadline))):
			return none, errs.Unavailable.Errorf(
				"the name service of the RM's host has not answered about %.70q within %s; an admin can try `getent` there", name, deadline)
		case <-ctx.Done():
			return none, ctx.Err()
		}
	}
	if q.err != nil {
		return none, errs.Unavailable.Errorf("the name service of the RM's host failed: %v; an admin can try `getent` there", q.err)
	}
	return q.answer, nil
}

func (c *cache[T]) ask(name string, find finder[T]) *question[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	if q := c.questions[name]; q != nil && !q.isStale() {
		return q
	}
	if c.questions == nil {
		c.questions, c.turns = map[string]*question[T]{}, make(chan struct{}, atOnce)
	}
	if len(c.questions) > max(sweepAbove, 2*c.swept) {
		maps.DeleteFunc(c.questions, func(_ string, q *question[T]) bool { return q.isStale() })
		c.swept = len(c.questions)
	}
	q := &question[T]{asked: time.Now(), answered: make(chan struct{})}
	c.questions[name] = q
	go func() {
		c.turns <- struct{}{}
		var found bool
		q.answer, found, q.err = find(name)
		<-c.turns
		q.until = time.Now().Add(briefly)
		if found {
			q.until = time.Now().Add(Fresh)
		}
		close(q.answered)
	}()
	return q
}

// forget keeps the questions that still hang, or each reload would add to them.
func (c *cache[T]) forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	maps.DeleteFunc(c.questions, func(_ string, q *question[T]) bool { return q.isAnswered() })
}
