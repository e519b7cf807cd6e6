package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/isolation"
)

// storeOutput sends what the task left in $RUNG_OUT to the RM, and returns the size of the bundle.
func (a *Agent) storeOutput(t *attempt, out *os.Root) (size int64, err error) {
	size, err = a.sendOut(t.ctx, t, out, false)
	if err != nil && t.ctx.Err() != nil {
		return 0, &fault{api.Cause_CAUSE_STOPPED, stopReason}
	}
	if err != nil {
		return 0, fmt.Errorf("cannot keep what the task wrote to $RUNG_OUT: %w", err)
	}
	return size, nil
}

// sendOut packs and uploads $RUNG_OUT. The files of a failed attempt are given up at the first stall.
func (a *Agent) sendOut(ctx context.Context, t *attempt, out *os.Root, failed bool) (size int64, err error) {
	ctx, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	most := min(cmp.Or(t.note.Disk, jobspec.MaxOutputBytes), jobspec.MaxOutputBytes)
	view := t.view(out)
	defer view.close()
	err = a.transfer(ctx, t, func(ctx context.Context, rm api.NodesClient, progressed func()) error {
		stream, err := rm.StoreOutput(ctx)
		if err != nil {
			return err
		}
		size, err = upload(stream, &api.OutputPart{Attempt: t.id, Failed: failed},
			func(bytes []byte) *api.OutputPart {
				progressed()
				return &api.OutputPart{Bytes: bytes}
			},
			func(w io.Writer) error {
				// The disk limit does not bound this: a sparse file takes no disk, but its full length in a bundle.
				_, err := bundle.Pack(w, view, isolation.OutDir, bundle.Limits{Bytes: most})
				return blamePacking(err)
			})
		if failed && err != nil && errors.Is(context.Cause(ctx), errStalled) {
			giveUp(errStalled)
		}
		return err
	})
	if errors.Is(context.Cause(ctx), errStalled) {
		err = errStalled
	}
	return size, refusal(err, api.Cause_CAUSE_STOPPED)
}

// blamePacking blames the task for what it left, unless the host itself failed.
func blamePacking(err error) error {
	for _, hosts := range []error{nil, syscall.EIO, syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM} {
		if errors.Is(err, hosts) {
			return err
		}
	}
	return badJob(err.Error())
}

// upload sends first, then all that write gives, and returns how many bytes that was.
func upload[Part api.OutputPart | api.LogsPart](
	stream grpc.ClientStreamingClient[Part, emptypb.Empty], first *Part, part func([]byte) *Part, write func(io.Writer) error,
) (size int64, err error) {
	sendErr := stream.Send(first)
	w := api.NewChunkWriter(func(bytes []byte) error {
		if sendErr == nil {
			size += int64(len(bytes))
			sendErr = stream.Send(part(bytes))
		}
		return sendErr
	})
	if err = write(w); err == nil {
		err = w.Flush()
	}
	switch {
	case errors.Is(sendErr, io.EOF):
		// The RM has ended the call, and its answer says why.
	case sendErr != nil:
		return 0, sendErr
	case err != nil:
		return 0, err
	}
	_, err = stream.CloseAndRecv()
	return size, err
}
