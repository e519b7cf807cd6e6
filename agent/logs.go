package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/isolation"
)

var wireStreams = [...]api.Stream{tasklog.Stdout: api.Stream_STREAM_STDOUT, tasklog.Stderr: api.Stream_STREAM_STDERR}

func offsetsOf(request *api.LogRequest) map[tasklog.Stream]int64 {
	return map[tasklog.Stream]int64{tasklog.Stdout: request.GetStdoutOffset(), tasklog.Stderr: request.GetStderrOffset()}
}

func (c *call) logs(request *api.LogRequest) error {
	process := c.process()
	if request.GetFollow() {
		process = c.awaitProcess()
	}
	live := request.GetFollow() && process != nil && !isClosed(process.Done())
	dir, offsets := filepath.Join(c.dirs.logs, c.id.Key()), offsetsOf(request)
	ctx, fail := context.WithCancelCause(c.ctx)
	defer fail(nil)
	send := func(stream tasklog.Stream) {
		from := offsets[stream]
		if from < 0 || ctx.Err() != nil {
			return
		}
		size, err := tasklog.Size(dir, stream)
		if tail := request.GetTailBytes(); tail > 0 {
			from = max(from, size-tail)
		}
		if err == nil && live {
			err = c.sendLive(ctx, process, dir, stream, from)
		} else if err == nil {
			_, err = c.sendKept(ctx, dir, stream, from, size, 0)
		}
		if err != nil {
			fail(err)
		}
	}
	switch {
	case request.WantsInterleaved():
		var followed *isolation.Attempt
		if live {
			followed = process
		}
		if err := c.sendInterleaved(ctx, request, dir, followed); err != nil {
			fail(err)
		}
	case live:
		// Stacks are much of what a call costs, so stdout has no goroutine of its own.
		var stderr sync.WaitGroup
		stderr.Go(func() { send(tasklog.Stderr) })
		send(tasklog.Stdout)
		stderr.Wait()
	default:
		send(tasklog.Stdout)
		send(tasklog.Stderr)
	}
	if err := context.Cause(ctx); err != nil {
		return err
	}
	// This comes last, since the janitor may have pruned the log while it was read.
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) && c.mayHaveWritten(process) {
		return fmt.Errorf("the log has been pruned from %s; an admin can keep logs longer with `logs` in the agent's configuration", c.name)
	}
	return nil
}

func (c *call) mayHaveWritten(process *isolation.Attempt) bool {
	if c.attempt == nil {
		return !c.silent
	}
	return process != nil && isClosed(process.Done()) && process.Outcome().Written != tasklog.Sizes{}
}

// sendLive goes on until the attempt has ended.
func (c *call) sendLive(ctx context.Context, process *isolation.Attempt, dir string, stream tasklog.Stream, offset int64) error {
	var probe [1]byte
	for caughtUp := false; ; caughtUp = true {
		first, err := process.Follow(ctx, stream, offset, probe[:])
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		size, err := tasklog.Size(dir, stream)
		if err != nil {
			return err
		}
		var expected int64
		if caughtUp {
			expected = expectAfter(size - offset)
		}
		if offset, err = c.sendKept(ctx, dir, stream, offset, max(size, first.Next()), expected); err != nil {
			return err
		}
	}
}

// sendKept stops at size, so that it ends even if the task writes faster than the client reads. It returns the next offset.
func (c *call) sendKept(ctx context.Context, dir string, stream tasklog.Stream, offset, size, expected int64) (int64, error) {
	for offset < size {
		err := c.sendData(ctx, size-offset+expected, func(buf []byte) (*api.Data, error) {
			chunk, err := tasklog.Read(dir, stream, offset, buf)
			offset = chunk.Next()
			return &api.Data{Stream: wireStreams[stream], Offset: chunk.Offset, Bytes: chunk.Data}, err
		})
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return offset, err
		}
	}
	return offset, nil
}
