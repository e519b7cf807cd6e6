package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rung/rung/agent/diskspace"
	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/direct"
	"github.com/rung/rung/internal/resource"
)

// fetch makes dir and unpacks into it what a request names. It returns the disk
// that they take. expected is how much of that is known beforehand.
func (a *Agent) fetch(t *attempt, what *api.FetchRequest, dir string, expected resource.Bytes) (size resource.Bytes, err error) {
	if err := errors.Join(os.Mkdir(dir, 0o700), os.Chmod(dir, 0o755)); err != nil {
		return 0, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return 0, err
	}
	defer root.Close()
	hash, on := what.GetHash(), a.disks.home
	if hash == "" {
		on = t.on
	}
	once := func(ctx context.Context, rm api.NodesClient, directly bool, progressed func()) error {
		claim := a.claimer(t, on)()
		defer claim.Close()
		if err := claim.Expect(ctx, expected); err != nil {
			return err
		}
		stream, err := rm.Fetch(ctx, &api.FetchRequest{Attempt: t.id, Hash: hash, FailedFiles: what.GetFailedFiles(), Direct: directly})
		if err != nil {
			return err
		}
		next, stop := direct.Chunks(ctx, api.Borrowing[api.Chunk](stream))
		defer stop()
		var limit resource.Bytes
		if hash == "" {
			limit = t.note.Disk
		}
		err = receive(ctx, root, claim, limit, func() (*api.Chunk, error) {
			defer progressed()
			return next()
		})
		size = claim.Written()
		return err
	}
	err = a.transfer(t.ctx, t, func(ctx context.Context, rm api.NodesClient, progressed func()) error {
		return a.rms.store.Try(ctx,
			func(ctx context.Context, directly bool) error { return once(ctx, rm, directly, progressed) },
			func(why error) { a.logOf(t).Warn("the task's files come through the RM instead", "reason", why) })
	})
	if short := a.shortage(t, err); short != nil {
		return 0, short
	}
	return size, refusal(err, api.Cause_CAUSE_NOT_STARTED)
}

// receive unpacks a stream of files within a claim, and within a task's disk limit unless that is zero.
func receive(ctx context.Context, root *os.Root, claim *diskspace.Claim, limit resource.Bytes, next func() (*api.Chunk, error)) error {
	var broken error
	chunks := api.NewChunkReader(nil, func() (chunk *api.Chunk, _ error) {
		chunk, broken = next()
		return chunk, broken
	})
	err := bundle.Extract(chunks, root, func(content io.Reader, size int64) (io.Reader, error) {
		if limit > 0 && resource.Bytes(size) > limit-claim.Written() {
			broken = &fault{api.Cause_CAUSE_DISK_LIMIT,
				fmt.Sprintf("they are larger than its disk limit of %s; raise `disk:`, or share them among more tasks", limit)}
			return nil, broken
		}
		return claim.Admit(ctx, content, size)
	})
	switch {
	case broken != nil && !errors.Is(broken, io.EOF):
		return broken
	case errors.Is(err, bundle.ErrLimit):
		return badJob(err.Error())
	}
	return err
}
