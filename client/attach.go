package client

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/rung/rung/api"
)

// Attach holds the streams of an attempt of an attached job until it ends. No byte is dropped or repeated,
// even across a failover, and the task is blocked for as long as out is. One Input may serve attempt after attempt.
func (c *Client) Attach(ctx context.Context, attempt *api.AttemptID, in *Input, out *Outputs) error {
	if err := in.rewind(); err != nil {
		return err
	}
	return c.retry(ctx, longPatience, func(heard func()) error {
		ctx, cancel := context.WithCancelCause(ctx)
		var sender sync.WaitGroup
		defer sender.Wait()
		defer cancel(nil)
		stream, err := c.JobsClient.Attach(ctx)
		if err != nil {
			return err
		}
		a := &attachment{stream: stream, in: in, out: out, written: make(chan struct{}, 1)}
		first := &api.Frame{Kind: &api.Frame_Attach{Attach: out.request(attempt, true)}}
		sender.Go(func() {
			if err := a.send(ctx, first); err != nil {
				cancel(err)
			}
		})
		if err = a.receive(heard); err != nil && ctx.Err() != nil {
			return context.Cause(ctx)
		}
		return err
	})
}

// An attachment is one Attach stream.
type attachment struct {
	stream api.Jobs_AttachClient
	in     *Input
	out    *Outputs
	// delivered holds, by api.Stream, the offsets that are yet to be acknowledged, and written says that there are some.
	delivered [3]atomic.Int64
	written   chan struct{}
}

func (a *attachment) receive(heard func()) error {
	for {
		frame, err := a.stream.Recv()
		if err != nil {
			return cut(err)
		}
		heard()
		switch kind := frame.Kind.(type) {
		case *api.Frame_End:
			return nil
		case *api.Frame_Ack:
			a.in.ack(kind.Ack.Offset)
		case *api.Frame_Data:
			stream, output := api.Stream_STREAM_STDOUT, a.out.Of(kind.Data.Stream)
			if output == &a.out.Stderr {
				stream = api.Stream_STREAM_STDERR
			}
			if lost := kind.Data.Offset - output.Offset; lost > 0 {
				return fmt.Errorf("the node no longer has %d bytes of the task's output", lost)
			}
			if err := output.deliver(kind.Data); err != nil {
				return err
			}
			a.delivered[stream].Store(output.Offset)
			wake(a.written)
		}
	}
}

// send returns only a failure to read the input. When the stream breaks, the receiver learns why.
func (a *attachment) send(ctx context.Context, first *api.Frame) error {
	var sent int64
	closed := false
	for frames := []*api.Frame{first}; ; frames = a.acks() {
		if !closed {
			frame, err := a.in.next(sent)
			if err != nil {
				return err
			}
			if frame != nil {
				frames, closed = append(frames, frame), frame.GetClose() != nil
				sent = frame.GetData().GetOffset() + int64(len(frame.GetData().GetBytes()))
			}
		}
		if len(frames) > 0 {
			if !a.sendAll(frames) {
				return nil
			}
			continue
		}
		select {
		case <-a.written:
		case <-a.in.arrived:
		case <-ctx.Done():
			return nil
		}
	}
}

func (a *attachment) sendAll(frames []*api.Frame) bool {
	for _, frame := range frames {
		if a.stream.Send(frame) != nil {
			return false
		}
	}
	return true
}

func (a *attachment) acks() []*api.Frame {
	var frames []*api.Frame
	for stream := range a.delivered {
		if offset := a.delivered[stream].Swap(0); offset > 0 {
			frames = append(frames, &api.Frame{Kind: &api.Frame_Ack{Ack: &api.Position{Stream: api.Stream(stream), Offset: offset}}})
		}
	}
	return frames
}
