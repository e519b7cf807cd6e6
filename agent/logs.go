package agent

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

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
	followers, ctx := errgroup.WithContext(c.ctx)
	if !live {
		followers.SetLimit(1)
	}
	for _, stream := range []tasklog.Stream{tasklog.Stdout, tasklog.Stderr} {
		if offsets[stream] < 0 {
			continue
		}
		followers.Go(func() error {
			size, err := tasklog.Size(dir, stream)
			if err != nil {
				return err
			}
			from := offsets[stream]
			if tail := request.GetTailBytes(); tail > 0 {
				from = max(from, size-tail)
			}
			if !live {
				return c.sendKept(dir, stream, from, size)
			}
			buf := make([]byte, frameSize)
			return c.sendChunks(stream, from, func(offset int64) (tasklog.Chunk, error) { return process.Follow(ctx, stream, offset, buf) })
		})
	}
	if err := followers.Wait(); err != nil {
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

// sendKept stops at size, so that it ends even if the task writes faster than the client reads.
func (c *call) sendKept(dir string, stream tasklog.Stream, from, size int64) error {
	buf := make([]byte, max(0, min(frameSize, size-from)))
	return c.sendChunks(stream, from, func(offset int64) (tasklog.Chunk, error) {
		if offset >= size {
			return tasklog.Chunk{}, io.EOF
		}
		return tasklog.Read(dir, stream, offset, buf)
	})
}

func (c *call) sendChunks(stream tasklog.Stream, offset int64, read func(offset int64) (tasklog.Chunk, error)) error {
	for {
		chunk, err := read(offset)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := c.sendData(wireStreams[stream], chunk.Offset, chunk.Data); err != nil {
			return err
		}
		offset = chunk.Next()
	}
}
