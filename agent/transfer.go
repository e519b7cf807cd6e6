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

// Each try may send a whole output again, so the pause before the next one doubles. A new link ends it.
const (
	firstTransferPause   = 50 * time.Millisecond
	longestTransferPause = 20 * time.Second
)

// transfer persists with a call that moves an attempt's files, and logs the first reason that it has to wait for.
// It cuts a call that makes no progress while the link is sound, as when the RM's blob store hangs.
func (a *Agent) transfer(ctx context.Context, t *attempt, call func(ctx context.Context, rm api.NodesClient, progressed func()) error) error {
	patience, pause, said := a.transferPatience, firstTransferPause, false
	return a.rms.persist(ctx, func(link context.Context, rm api.NodesClient) error {
		ctx, cancel := context.WithCancelCause(link)
		defer cancel(nil)
		timer := time.AfterFunc(patience, func() { cancel(errStalled) })
		defer timer.Stop()
		err := call(ctx, rm, func() { timer.Reset(patience) })
		if err != nil && errors.Is(context.Cause(ctx), errStalled) {
			// A search of many outputs, or the sync of a large one, may rightly be silent for long.
			err, patience = errStalled, 2*patience
		}
		if !rmconn.Unavailable(err) {
			return err
		}
		if !said {
			said = true
			a.logOf(t).Warn("the task's files wait for the RM, and the agent keeps trying", "reason", status.Convert(err).Message())
		}
		select {
		case <-time.After(pause):
			pause = min(2*pause, longestTransferPause)
		case <-link.Done():
		}
		return err
	})
}
