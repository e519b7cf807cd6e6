package isolation

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"sync"

	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/isolation/internal/wire"
)

func (a *Attempt) logDir() string { return filepath.Join(a.host.cfg.LogDir, a.Key) }

// Follow is tasklog.Read, but waits for bytes. It returns io.EOF only after the attempt's last one.
func (a *Attempt) Follow(ctx context.Context, stream tasklog.Stream, offset int64, buf []byte) (tasklog.Chunk, error) {
	for {
		ended := a.ended()
		chunk, err := tasklog.Read(a.logDir(), stream, offset, buf)
		if ended || !errors.Is(err, io.EOF) {
			return chunk, err
		}
		if err := a.await(ctx, wire.Position{Stream: stream, Offset: offset}); err != nil {
			return chunk, err
		}
	}
}

// AwaitOutput returns when either stream may have passed its size, or the attempt has ended.
func (a *Attempt) AwaitOutput(ctx context.Context, sizes tasklog.Sizes) error {
	return a.await(ctx, wire.Position{Stream: tasklog.Stdout, Offset: sizes[tasklog.Stdout]}, wire.Position{Stream: tasklog.Stderr, Offset: sizes[tasklog.Stderr]})
}

// await returns when a stream may have passed its offset, or the attempt has ended.
func (a *Attempt) await(ctx context.Context, positions ...wire.Position) error {
	grew := a.nextGrowth()
	for _, position := range positions {
		a.send(wire.Request{Watch: &position})
	}
	select {
	case <-grew:
	case <-a.done:
	case <-a.host.closed:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
}

func (a *Attempt) nextGrowth() <-chan struct{} {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.grew == nil {
		a.grew = make(chan struct{})
	}
	return a.grew
}

// Ack lets an attached attempt overwrite the stream's bytes before offset, and so write more.
func (a *Attempt) Ack(stream tasklog.Stream, offset int64) {
	a.send(wire.Request{Ack: &wire.Position{Stream: stream, Offset: offset}})
}

// stdin keeps a connection for input between writes. It is apart from the controlling one because it blocks.
type stdin struct {
	mu   sync.Mutex
	idle *wire.Conn
}

// swap keeps conn, and returns the one that was kept before.
func (s *stdin) swap(conn *wire.Conn) *wire.Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idle, conn = conn, s.idle
	return conn
}

func (s *stdin) hangUp() {
	if conn := s.swap(nil); conn != nil {
		conn.Close()
	}
}

// WriteStdin gives an attached task the bytes at offset, and returns how many it has had in all. It skips those
// that the task has had, takes none that would leave a hole, and blocks while the task does not read.
func (a *Attempt) WriteStdin(ctx context.Context, offset int64, data []byte) (int64, error) {
	// Init holds each part in memory.
	const part = 64 << 10
	for {
		n := min(len(data), part)
		taken, err := a.input(ctx, wire.Input{Offset: offset, Data: data[:n]})
		offset, data = offset+int64(n), data[n:]
		if err != nil || len(data) == 0 || taken < offset {
			return taken, err
		}
	}
}

// CloseStdin ends an attached task's input.
func (a *Attempt) CloseStdin(ctx context.Context) error {
	_, err := a.input(ctx, wire.Input{Close: true})
	return err
}

func (a *Attempt) input(ctx context.Context, input wire.Input) (offset int64, err error) {
	conn := a.stdin.swap(nil)
	if conn == nil {
		if conn, err = a.dial(ctx, wire.Hello{Stdin: true}); err != nil {
			return 0, err
		}
	}
	keep := context.AfterFunc(ctx, func() { conn.Close() })
	var taken wire.Taken
	if err = wire.Send(conn, input); err == nil {
		taken, err = wire.Receive[wire.Taken](conn)
	}
	if !keep() || err != nil {
		conn.Close()
		return 0, whyCut(ctx)
	}
	if other := a.stdin.swap(conn); other != nil {
		other.Close()
	}
	if a.ended() {
		a.stdin.hangUp()
	}
	return taken.Offset, nil
}

// whyCut explains a connection that ended early. Init ends one only when its attempt is over.
func whyCut(ctx context.Context) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return ErrEnded
}

// dial opens a further connection to init. It first waits for an answer on the controlling one,
// which the new one could otherwise overtake with the attempt still unread.
func (a *Attempt) dial(ctx context.Context, hello wire.Hello) (*wire.Conn, error) {
	if err := a.await(ctx, wire.Position{Offset: -1}); err != nil {
		return nil, err
	}
	if a.ended() {
		return nil, ErrEnded
	}
	hello.Key = a.Key
	conn, err := wire.Dial(a.host.dirs.sandbox(a.record.Sandbox), hello)
	if err != nil && a.ended() {
		return nil, ErrEnded
	}
	return conn, err
}
