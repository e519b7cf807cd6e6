package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/rmconn"
)

// Streams are the standard streams of a command that Exec runs.
type Streams struct {
	// Stdin may be nil. A read of it that is under way when the command ends is left to finish.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Resized gives the terminal's new sizes. It may be nil.
	Resized <-chan *api.Window
}

// Exec runs a command inside a running attempt's sandbox, and returns its exit code.
// It is never made twice, so it fails if the RM goes away.
func (c *Client) Exec(ctx context.Context, request *api.ExecRequest, streams Streams) (int, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer cancel(nil)
	stream, err := c.JobsClient.Exec(ctx)
	if err != nil {
		return 0, c.unavailable(err)
	}
	if streams.Stdin == nil {
		streams.Stdin = strings.NewReader("")
	}
	in := NewInput(streams.Stdin)
	defer in.Close()
	if err := in.rewind(); err != nil {
		return 0, err
	}
	sender.Go(func() {
		if err := sendExec(ctx, stream, request, in, streams.Resized); err != nil {
			cancel(err)
		}
	})
	code, err := receiveExec(stream, in, streams)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return code, err
}

// sendExec returns only a failure to read the input. When the stream breaks, the receiver learns why.
func sendExec(ctx context.Context, stream api.Jobs_ExecClient, request *api.ExecRequest, in *Input, resized <-chan *api.Window) (err error) {
	var sent int64
	closed := false
	for frame := (&api.Frame{Kind: &api.Frame_Exec{Exec: request}}); frame == nil || stream.Send(frame) == nil; {
		sent += int64(len(frame.GetData().GetBytes()))
		closed, frame = closed || frame.GetClose() != nil, nil
		if !closed {
			if frame, err = in.next(sent); err != nil {
				return err
			}
		}
		if frame != nil {
			continue
		}
		select {
		case <-in.arrived:
		case size := <-resized:
			frame = &api.Frame{Kind: &api.Frame_Resize{Resize: size}}
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}

func receiveExec(stream api.Jobs_ExecClient, in *Input, streams Streams) (int, error) {
	for {
		frame, err := stream.Recv()
		switch {
		case rmconn.Unavailable(err) || errors.Is(err, io.EOF):
			return 0, fmt.Errorf("the link to the command was lost: %w", plain(cut(err)))
		case err != nil:
			return 0, plain(err)
		case frame.GetEnd() != nil:
			return int(frame.GetEnd().ExitCode), nil
		case frame.GetAck() != nil:
			in.ack(frame.GetAck().Offset)
			continue
		}
		to := streams.Stdout
		if frame.GetData().GetStream() == api.Stream_STREAM_STDERR {
			to = streams.Stderr
		}
		if _, err := to.Write(frame.GetData().GetBytes()); err != nil {
			return 0, err
		}
	}
}
