package stream

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"slices"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/cli/console"
	"github.com/rung/rung/client"
	"github.com/rung/rung/client/terminal"
	"github.com/rung/rung/internal/rmconn"
)

// attachTries bounds the wait for the RM to say what became of an attempt whose node refuses to serve it.
const attachTries = 100

// Attached joins the one task of a job to this process's standard streams, attempt after attempt.
type Attached struct {
	console        *console.Console
	client         *client.Client
	failed         func(error)
	input          *client.Input
	stdout, stderr io.Writer
	repeat         *repeat
	// user is nil unless the task is at a terminal.
	user *terminal.User
}

// Stdin says what becomes of this process's standard input.
type Stdin int

// It reaches the task as it is, or not at all, or as the keys of a task that runs a terminal.Command.
const (
	Piped Stdin = iota
	Unread
	AtTerminal
)

// NewAttached tells failed of whatever keeps it from passing the task's streams on whole.
func NewAttached(to *console.Console, c *client.Client, use Stdin, failed func(error)) *Attached {
	var stdin io.Reader = console.Stdin{}
	h := &Attached{console: to, client: c, failed: failed}
	switch use {
	case Unread:
		stdin = strings.NewReader("")
	case AtTerminal:
		h.user = terminal.NewUser()
		stdin = h.user
	}
	h.input = client.NewInput(stdin)
	out, errs := &console.Speaker{Screen: to.Stdout}, &console.Speaker{Screen: to.Stderr}
	if to.Joined() {
		errs = out // No line end may come between the task's two streams.
	}
	h.repeat = &repeat{to: out}
	h.stdout, h.stderr = &draining{to: h.repeat, failed: failed}, &draining{to: errs, failed: failed}
	if h.user != nil {
		h.stdout = h.user.Screen(h.stdout)
	}
	return h
}

// Close stops the reading of standard input, and gives a terminal back.
func (h *Attached) Close() {
	h.input.Close()
	if h.user != nil {
		h.user.Close()
	}
}

// Hold shows one attempt to its end.
func (h *Attached) Hold(ctx context.Context, task *api.Task, attempt *api.Attempt) {
	job := attempt.Id.GetJob()
	if at := slices.Index(task.Attempts, attempt); at > 0 && task.Attempts[at-1].Result.GetCause() != api.Cause_CAUSE_NOT_STARTED {
		earlier := task.Attempts[at-1].Result
		h.console.Note(fmt.Sprintf("job %d: %s; running it again", job, earlier.GetReason()))
		// A retry that the user asked for shows all of its output. So does a terminal, whose reader has seen the note.
		h.repeat.rewind(earlier.GetCause() >= api.Cause_CAUSE_NODE_FAULT && !h.console.Stdout.Terminal)
	}
	out := &client.Outputs{Stdout: client.Output{To: h.stdout}, Stderr: client.Output{To: h.stderr}, Interleaved: h.console.Joined()}
	err := h.attach(ctx, task, attempt, out)
	if h.user != nil && out.Stdout.Offset > 0 {
		h.user.Close() // What follows, such as a cleanup, is shown at an ordinary terminal.
	}
	if err != nil {
		h.failed(fmt.Errorf("job %d: %w", job, err))
	}
}

func (h *Attached) attach(ctx context.Context, task *api.Task, attempt *api.Attempt, out *client.Outputs) error {
	var backoff rmconn.Backoff
	for try := 1; ; try++ {
		err := h.client.Attach(ctx, attempt.Id, h.input, out)
		if _, refused := errors.AsType[*client.Error](err); err != nil && !refused || err == nil && h.repeat.owed == 0 {
			return err
		}
		// What is missing matters only if this is the attempt that succeeds.
		result, ended, unknown := resultOf(ctx, h.client, task, attempt)
		switch {
		case unknown != nil:
			return unknown
		case ended && !result.Succeeded():
			return nil
		case ended && (out.Stdout.Offset < result.StdoutBytes || out.Stderr.Offset < result.StderrBytes):
			return fmt.Errorf("the task succeeded, but the end of its output is lost: %w", err)
		case ended && h.repeat.owed > 0:
			return errDiffers
		case ended:
			return nil
		case try == attachTries || backoff.Wait(ctx) != nil:
			return err
		}
	}
}

// resultOf asks how an attempt has ended. One that the RM no longer lists has ended, with no result.
func resultOf(ctx context.Context, c *client.Client, task *api.Task, attempt *api.Attempt) (result *api.Result, ended bool, err error) {
	now, err := c.Task(ctx, attempt.Id.GetJob(), task.Stage, task.Index)
	for _, other := range now.GetAttempts() {
		if other.Id.GetSerial() == attempt.Id.GetSerial() {
			return other.Result, other.Result != nil, nil
		}
	}
	return nil, true, err
}

var errDiffers = errors.New("the task was run again and its output differs from what was already passed on, so do not use it; run the job again")

// A repeat passes on a stream that may begin again. It drops what it has already passed on, if that is the same.
type repeat struct {
	to io.Writer
	// sum covers the bytes passed on, and again those of the new stream that were dropped.
	sum, again   maphash.Hash
	passed, owed int64
}

// rewind begins a new stream, which either continues the old one or follows it.
func (r *repeat) rewind(continues bool) {
	if !continues {
		r.sum.Reset()
		r.passed = 0
	}
	r.again.SetSeed(r.sum.Seed())
	r.owed = r.passed
}

func (r *repeat) Write(p []byte) (int, error) {
	old := int(min(r.owed, int64(len(p))))
	r.owed -= int64(old)
	if old > 0 {
		_, _ = r.again.Write(p[:old])
		if r.owed == 0 && r.again.Sum64() != r.sum.Sum64() {
			return 0, errDiffers
		}
	}
	n, err := r.to.Write(p[old:])
	_, _ = r.sum.Write(p[old : old+n])
	r.passed += int64(n)
	return old + n, err
}

// draining reports a writer's first error and then discards, so that a task that is being stopped is never blocked.
type draining struct {
	to     io.Writer
	failed func(error)
}

func (d *draining) Write(p []byte) (int, error) {
	if _, err := d.to.Write(p); err != nil {
		d.to = io.Discard
		d.failed(err)
	}
	return len(p), nil
}
