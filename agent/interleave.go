package agent

import (
	"context"
	"errors"
	"io"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/isolation"
)

// interleaver sends both streams of a log in the order in which they were written.
type interleaver struct {
	*call
	order tasklog.Order
	// sent is how far each stream has gone out.
	sent tasklog.Sizes
}

// sendInterleaved sends what is there, and if live is not nil goes on until that attempt has ended.
func (c *call) sendInterleaved(ctx context.Context, request *api.LogRequest, dir string, live *isolation.Attempt) error {
	w := &interleaver{call: c, order: tasklog.Order{Dir: dir}, sent: tasklog.Sizes{request.GetStdoutOffset(), request.GetStderrOffset()}}
	for first := true; ; first = false {
		last := live == nil || isClosed(live.Done())
		// The sizes are read before the marks, so that no byte within them has a mark that is not seen.
		sizes, err := tasklog.SizesOf(dir)
		if err != nil {
			return err
		}
		if tail := request.GetTailBytes(); first && tail > 0 {
			for stream, size := range sizes {
				w.sent[stream] = max(w.sent[stream], size-tail)
			}
		}
		if err := w.catchUp(ctx, sizes, !first); err != nil || last {
			return err
		}
		if err := live.AwaitOutput(ctx, w.sent); err != nil {
			return err
		}
	}
}

func (w *interleaver) catchUp(ctx context.Context, sizes tasklog.Sizes, following bool) error {
	end := sizes[tasklog.Stdout] + sizes[tasklog.Stderr]
	if following {
		end += expectAfter(end - w.sent[tasklog.Stdout] - w.sent[tasklog.Stderr])
	}
	if w.order.Refresh() {
		for mark := range tasklog.Marks(&w.order) {
			if err := w.sendUpTo(ctx, mark, end); err != nil {
				return err
			}
		}
	}
	return w.sendUpTo(ctx, sizes, end)
}

// sendUpTo sends each stream up to a mark. end is where both together are expected to get, for the RM to size its credit by.
func (w *interleaver) sendUpTo(ctx context.Context, mark tasklog.Sizes, end int64) error {
	for stream, size := range mark {
		for sent := &w.sent[stream]; *sent < size; {
			ready := max(size-*sent, end-w.sent[tasklog.Stdout]-w.sent[tasklog.Stderr])
			err := w.sendData(ctx, ready, func(buf []byte) (*api.Data, error) {
				chunk, err := tasklog.Read(w.order.Dir, tasklog.Stream(stream), *sent, buf[:min(int64(len(buf)), size-*sent)])
				// After a gap, what is kept may begin past the mark.
				chunk.Data = chunk.Data[:min(int64(len(chunk.Data)), max(size-chunk.Offset, 0))]
				*sent = chunk.Next()
				return &api.Data{Stream: wireStreams[stream], Offset: chunk.Offset, Bytes: chunk.Data}, err
			})
			if errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}
