package client

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/direct"
)

// Get writes a job's committed outputs to dir/STAGE/INDEX/. Globs have the form STAGE/INDEX/PATH, and none means all.
// Finding nothing is an error. Results that their owner has got whole may later be removed to make room.
func (c *Client) Get(ctx context.Context, job uint64, dir string, globs ...string) error {
	return c.get(ctx, &api.DownloadRequest{Job: job, Globs: globs}, dir, nil)
}

// GetFlat is Get without the folders STAGE/INDEX/. It stops at a path that two tasks wrote, and keeps the first.
func (c *Client) GetFlat(ctx context.Context, job uint64, dir string, globs ...string) error {
	return c.get(ctx, &api.DownloadRequest{Job: job, Globs: globs}, dir, flatten())
}

func flatten() bundle.Rename {
	writers := map[string]string{}
	return func(name string, isDir bool) (string, error) {
		stage, rest, _ := strings.Cut(name, "/")
		index, path, _ := strings.Cut(rest, "/")
		if isDir {
			return path, nil
		}
		task := stage + "/" + index
		if first, taken := writers[path]; taken && first != task { // A download that was cut begins again.
			return "", fmt.Errorf("%s and %s both wrote %q, so their outputs cannot share a folder", first, task, path)
		}
		writers[path] = task
		return path, nil
	}
}

func (c *Client) get(ctx context.Context, request *api.DownloadRequest, dir string, rename bundle.Rename) error {
	job, err := c.Job(ctx, request.Job)
	if err != nil {
		return err
	}
	found := false
	noting := func(name string, isDir bool) (string, error) {
		found = true
		if rename == nil {
			return name, nil
		}
		return rename(name, isDir)
	}
	err = c.retry(ctx, longPatience, func(func()) error {
		return c.store.Try(ctx, func(ctx context.Context, directly bool) error {
			request.Direct = directly
			return c.download(ctx, request, dir, noting)
		}, nil)
	})
	switch {
	case err != nil || found && request.Failed:
	case request.Failed:
		return noFailedFiles(request.Job)
	case !found:
		return plain(status.Errorf(codes.NotFound, "job %d has no outputs; a task keeps only what it writes under $RUNG_OUT, and only if it succeeds", request.Job))
	default:
		c.Fetched(ctx, job, request.Globs...)
	}
	return err
}

func (c *Client) download(ctx context.Context, request *api.DownloadRequest, dir string, rename bundle.Rename) error {
	stream, err := c.Download(ctx, request)
	if err != nil {
		return err
	}
	next, stop := direct.Chunks(ctx, api.Borrowing[api.Chunk](stream))
	defer stop()
	// A refusal comes first, and should leave no empty directory.
	first, err := next()
	if err != nil {
		return cut(err)
	}
	c.reached.Store(true)
	var broken error
	err = save(dir, rename, api.NewChunkReader(first.Bytes, func() (chunk *api.Chunk, _ error) {
		chunk, broken = next()
		return chunk, broken
	}))
	if err != nil && broken != nil {
		return cut(broken)
	}
	return err
}

func save(dir string, rename bundle.Rename, tar io.Reader) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	return bundle.Save(tar, root, rename)
}
