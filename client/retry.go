package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/pki"
	"github.com/rung/rung/internal/rmconn"
)

const (
	// longPatience is how long an outage may last under a client that was already talking to the RM.
	longPatience = 10 * time.Minute
	// shortPatience covers a failover, for a client that has only been told that no RM leads.
	shortPatience = 15 * time.Second
	warnAfter     = 3 * time.Second
)

// Error is a call's failure. status.Code gives its class.
type Error struct {
	// Path is where in a job the fault is, in the job file's keys, if the RM refused a job.
	Path   []string
	status *status.Status
}

func (e *Error) Error() string { return e.status.Message() }

// GRPCStatus lets status.Code read the error.
func (e *Error) GRPCStatus() *status.Status { return e.status }

// plain takes gRPC's prefix off an error's text.
func plain(err error) error {
	reply, ok := status.FromError(err)
	if _, done := errors.AsType[*Error](err); err == nil || !ok || done {
		return err
	}
	failure := &Error{status: reply}
	for _, detail := range reply.Details() {
		if fault, ok := detail.(*api.SpecFault); ok {
			failure.Path = fault.Path
		}
	}
	return failure
}

// retrying makes each unary call again for as long as no RM leads.
type retrying struct{ *Client }

func (r retrying) Invoke(ctx context.Context, method string, request, reply any, opts ...grpc.CallOption) error {
	return r.retry(ctx, longPatience, func(func()) error { return r.conn.Invoke(ctx, method, request, reply, opts...) })
}

func (r retrying) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	return r.conn.NewStream(ctx, desc, method, opts...)
}

type impatient struct{}

// WithoutRetries makes the calls under a context fail at once while no RM leads. It suits a caller that polls.
func WithoutRetries(ctx context.Context) context.Context {
	return context.WithValue(ctx, impatient{}, true)
}

// retry makes a call until it gives something other than UNAVAILABLE, or an outage outlasts patience.
// A streaming call reports each message through heard, which ends the outage.
func (c *Client) retry(ctx context.Context, patience time.Duration, call func(heard func()) error) error {
	var (
		backoff rmconn.Backoff
		since   time.Time
	)
	heard := func() {
		backoff, since = rmconn.Backoff{}, time.Time{}
		c.reached.Store(true)
		c.warned.Store(false)
	}
	for {
		began := time.Now()
		err := call(heard)
		switch {
		case err == nil:
			heard()
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case !rmconn.Unavailable(err):
			return plain(err)
		case ctx.Value(impatient{}) != nil, rmconn.Unreachable(err) && since.IsZero() && !c.reached.Load():
			return c.unavailable(err)
		case rmconn.Broken(err), time.Since(began) > shortPatience && !rmconn.Unreachable(err):
			heard() // An RM had the call, though it may have had nothing to say.
		}
		if since.IsZero() {
			since = time.Now()
		}
		if waited := time.Since(since); waited > patience || waited > shortPatience && !c.reached.Load() {
			return c.unavailable(err)
		} else if waited > warnAfter && c.options.Waiting != nil && !c.warned.Swap(true) {
			c.options.Waiting(c.unavailable(err))
		}
		if backoff.Wait(ctx) != nil {
			return context.Cause(ctx)
		}
	}
}

// unavailable words the lack of an RM.
func (c *Client) unavailable(err error) error {
	if !rmconn.Unreachable(err) {
		return plain(err)
	}
	message := fmt.Sprintf("cannot reach the RM at %s: %s", c.options.Addr, rmconn.Cause(err))
	switch {
	case c.reached.Load():
	case errors.Is(err, pki.ErrOtherCluster):
		message += "; check the address, or use `rung login` with a token of that cluster"
	case errors.Is(err, fs.ErrPermission):
		message += "; ask an admin for access to the socket and the directories above it"
	default:
		message += "; check that it is running (`rungd dev` starts a small cluster), or give its address with --addr or RUNG_ADDR"
	}
	return &Error{status: status.New(codes.Unavailable, message)}
}

// cut turns the end of a stream that should have gone on into a reason to resume it.
func cut(err error) error {
	if errors.Is(err, io.EOF) {
		return status.Error(codes.Unavailable, "the RM closed the stream early")
	}
	return err
}
