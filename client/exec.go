package client

import (
	"context"
	"errors"
	"fmt"
	"io"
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
	ctx, cancel := context.WithCancel(ctx)
	var sender sync.WaitGroup
	defer sender.Wait()
	defer cancel()
	stream, err := c.JobsClient.Exec(ctx)
	if err != nil {
		return 0, c.unavailable(err)
	}
	input := make(chan *api.Frame)
	go readFrames(ctx, streams.Stdin, input)
	sender.Go(func() {
		for frame := (&api.Frame{Kind: &api.Frame_Exec{Exec: request}}); stream.Send(frame) == nil; {
			select {
			case frame = <-input:
			case size := <-streams.Resized:
				frame = &api.Frame{Kind: &api.Frame_Resize{Resize: size}}
			case <-ctx.Done():
				return
			}
		}
	})
	return receiveExec(stream, streams)
}

func receiveExec(stream api.Jobs_ExecClient, streams Streams) (int, error) {
	for {
		frame, err := stream.Recv()
		switch {
		case rmconn.Unavailable(err) || errors.Is(err, io.EOF):
			return 0, fmt.Errorf("the link to the command was lost: %w", plain(cut(err)))
		case err != nil:
			return 0, plain(err)
		case frame.GetEnd() != nil:
			return int(frame.GetEnd().ExitCode), nil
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

func readFrames(ctx context.Context, from io.Reader, frames chan<- *api.Frame) {
	var sent int64
	offer := func(frame *api.Frame) bool {
		select {
		case frames <- frame:
			return true
		case <-ctx.Done():
			return false
		}
	}
	for from != nil {
		buffer := make([]byte, inputChunk)
		n, err := from.Read(buffer)
		if n > 0 && !offer(stdinFrame(sent, buffer[:n])) {
			return
		}
		if sent += int64(n); err != nil {
			break
		}
	}
	offer(closeFrame(sent))
}
