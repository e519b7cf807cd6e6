package agent

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
)

// errStalled is unavailability, so that persist makes the call again.
var errStalled = status.Error(codes.Unavailable, "the RM sent nothing")

// stallWatch cuts a fetch that makes no progress while the link is sound, as when the RM's blob store hangs.
type stallWatch struct {
	// patience doubles with each stall, since a search of many outputs may rightly be silent for long.
	patience time.Duration
	log      *slog.Logger
	timer    *time.Timer
}

func (w *stallWatch) over(call nodeCall) nodeCall {
	return func(ctx context.Context, rm api.NodesClient) error {
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		w.timer = time.AfterFunc(w.patience, func() { cancel(errStalled) })
		defer w.timer.Stop()
		if err := call(ctx, rm); err == nil || !errors.Is(context.Cause(ctx), errStalled) {
			return err
		}
		w.log.Warn("a fetch has stalled, and is made again; check the RM's blob store", "silence", w.patience)
		w.patience *= 2
		return errStalled
	}
}

func (w *stallWatch) progressed() { w.timer.Reset(w.patience) }
