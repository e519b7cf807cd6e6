package agent

import (
	"context"
	"errors"
	"slices"
	"sync"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/tasklog"
)

const (
	// maxPendingInput is well above what the client leaves unacknowledged.
	maxPendingInput = 4 << 20
	// everything acknowledges a stream that the client does not want.
	everything = 1 << 62
)

// attach follows the logs, while it passes the client's input and acknowledgements to the task.
func (c *call) attach(request *api.LogRequest) error {
	in := newPendingInput()
	c.listen(func(frame *api.Frame) error {
		if ack, process := frame.GetAck(), c.process(); ack != nil && process != nil {
			if stream := slices.Index(wireStreams[:], ack.GetStream()); stream >= 0 {
				process.Ack(tasklog.Stream(stream), ack.GetOffset())
			}
		}
		return in.add(frame)
	})
	if process := c.awaitProcess(); process != nil {
		for stream, offset := range offsetsOf(request) {
			if offset < 0 {
				offset = everything
			}
			process.Ack(stream, offset)
		}
		var feeder sync.WaitGroup
		defer feeder.Wait()
		ctx, cancel := context.WithCancel(c.ctx)
		defer cancel()
		feeder.Go(func() { c.feed(ctx, process, in) })
	}
	request.Follow = true
	return c.logs(request)
}

// standardInput is that of a task, or of a command beside it.
type standardInput interface {
	WriteStdin(ctx context.Context, offset int64, data []byte) (taken int64, err error)
	CloseStdin(ctx context.Context) error
}

// feed stops at the first error: the task has closed its input or ended, and its result tells the rest.
func (c *call) feed(ctx context.Context, process standardInput, in *pendingInput) {
	for {
		select {
		case <-in.arrived:
		case <-ctx.Done():
			return
		}
		offset, data, closed := in.take()
		for part := range slices.Chunk(data, frameSize) {
			taken, err := process.WriteStdin(ctx, offset, part)
			if err != nil || c.send(&api.Frame{Kind: &api.Frame_Ack{Ack: &api.Position{Stream: api.Stream_STREAM_STDIN, Offset: taken}}}) != nil {
				return
			}
			offset += int64(len(part))
		}
		if closed {
			_ = process.CloseStdin(ctx)
			return
		}
	}
}

// pendingInput holds what the task has not read yet. Were the listener to wait for the task instead, it would miss
// the acknowledgements for which the task may itself be waiting.
type pendingInput struct {
	arrived chan struct{}

	mu     sync.Mutex
	offset int64
	data   []byte
	closed bool
}

func newPendingInput() *pendingInput { return &pendingInput{arrived: make(chan struct{}, 1)} }

func (in *pendingInput) add(frame *api.Frame) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch data := frame.GetData(); {
	case frame.GetClose() != nil:
		in.closed = true
	case data == nil:
		return nil
	case len(in.data) == 0:
		in.offset, in.data = data.GetOffset(), data.GetBytes()
	case data.GetOffset() != in.offset+int64(len(in.data)) || len(in.data) > maxPendingInput:
		return errors.New("the client sent input out of order, or without waiting for acknowledgements")
	default:
		in.data = append(in.data, data.GetBytes()...)
	}
	signal(in.arrived)
	return nil
}

func (in *pendingInput) take() (offset int64, data []byte, closed bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	data, in.data = in.data, nil
	return in.offset, data, in.closed
}
