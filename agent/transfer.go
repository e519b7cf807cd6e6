package agent

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/rmconn"
)

// errStalled is unavailability, so that persist makes the call again.
var errStalled = status.Error(codes.Unavailable, "the transfer stalled; check the RM's blob store")

// transfer persists with a call that moves an attempt's files, and logs the first reason that it has to wait for.
// It cuts a call that makes no progress while the link is sound, as when the RM's blob store hangs.
func (a *Agent) transfer(t *attempt, call func(ctx context.Context, rm api.NodesClient, progressed func()) error) error {
	patience, said := a.transferPatience, false
	return a.rms.persist(t.ctx, func(ctx context.Context, rm api.NodesClient) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		timer := time.AfterFunc(patience, func() { cancel(errStalled) })
		defer timer.Stop()
		err := call(ctx, rm, func() { timer.Reset(patience) })
		if err != nil && errors.Is(context.Cause(ctx), errStalled) {
			// A search of many outputs, or the sync of a large one, may rightly be silent for long.
			err, patience = errStalled, 2*patience
		}
		if rmconn.Unavailable(err) && !said {
			said = true
			a.logOf(t).Warn("the task's files wait for the RM, and the agent keeps trying", "reason", status.Convert(err).Message())
		}
		return err
	})
}
