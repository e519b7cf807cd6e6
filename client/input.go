package client

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/rung/rung/api"
)

const (
	// inputWindow is the most that is read ahead of the task. It is below the stream's flow-control window,
	// so that a task that does not read never holds up the acknowledgements of its output.
	inputWindow = 512 << 10
	// inputReplay is how much a task may take before a later attempt can no longer be given it all again.
	inputReplay = 4 << 20
	inputChunk  = 64 << 10
)

// ErrInputSpent means that an attempt cannot have its input from the start, because an earlier attempt took too much.
var ErrInputSpent = errors.New("an earlier attempt has used up its standard input; send the data as a file to let a task run twice")

// Input is the standard input of an attached task. It keeps what was read until the node has it.
type Input struct {
	from io.Reader
	// arrived wakes the sender, and taken the reader.
	arrived, taken chan struct{}
	start          sync.Once

	mu    sync.Mutex
	kept  []byte
	base  int64 // The offset of kept.
	acked int64
	end   error // io.EOF, or why reading failed.
}

// NewInput returns the input that r gives. Close it when the task has ended.
func NewInput(r io.Reader) *Input {
	return &Input{from: r, arrived: make(chan struct{}, 1), taken: make(chan struct{}, 1)}
}

// Close stops the reading, once a read that is under way returns.
func (in *Input) Close() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.end = io.ErrClosedPipe
	wake(in.taken)
}

func wake(signal chan struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}

// rewind prepares for a new attempt.
func (in *Input) rewind() error {
	in.start.Do(func() { go in.read() })
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.base > 0 {
		return ErrInputSpent
	}
	in.acked = 0
	return nil
}

func (in *Input) read() {
	buffer := make([]byte, inputChunk)
	for in.awaitRoom() {
		n, err := in.from.Read(buffer)
		in.mu.Lock()
		in.kept = append(in.kept, buffer[:n]...)
		if in.end == nil {
			in.end = err
		}
		in.mu.Unlock()
		wake(in.arrived)
	}
}

func (in *Input) awaitRoom() bool {
	for {
		in.mu.Lock()
		open, ahead := in.end == nil, in.base+int64(len(in.kept))-in.acked
		in.mu.Unlock()
		if !open || ahead < inputWindow {
			return open
		}
		<-in.taken
	}
}

func (in *Input) ack(offset int64) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.acked = max(in.acked, min(offset, in.base+int64(len(in.kept))))
	if in.acked > inputReplay {
		in.kept, in.base = in.kept[in.acked-in.base:], in.acked
	}
	wake(in.taken)
	wake(in.arrived)
}

// next returns the frame that follows the first sent bytes, or nil if there is none yet.
func (in *Input) next(sent int64) (*api.Frame, error) {
	in.mu.Lock()
	defer in.mu.Unlock()
	sent = max(sent, in.acked)
	switch rest := in.kept[sent-in.base:]; {
	case len(rest) > 0 && sent-in.acked < inputWindow:
		return stdinFrame(sent, rest[:min(len(rest), inputChunk)]), nil
	case len(rest) > 0 || in.end == nil:
		return nil, nil
	case errors.Is(in.end, io.EOF):
		return closeFrame(sent), nil
	default:
		return nil, fmt.Errorf("cannot read standard input: %w", in.end)
	}
}

func stdinFrame(offset int64, bytes []byte) *api.Frame {
	return &api.Frame{Kind: &api.Frame_Data{Data: &api.Data{Stream: api.Stream_STREAM_STDIN, Offset: offset, Bytes: bytes}}}
}

func closeFrame(offset int64) *api.Frame {
	return &api.Frame{Kind: &api.Frame_Close{Close: &api.Position{Stream: api.Stream_STREAM_STDIN, Offset: offset}}}
}
