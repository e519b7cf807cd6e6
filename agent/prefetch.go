package agent

import (
	"golang.org/x/sync/errgroup"

	"github.com/rung/rung/agent/filecache"
	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
)

const (
	// The fetch of a small file is mostly a wait for the RM. Large ones would only compete for the link and the disk.
	largestPrefetched = resource.MiB
	prefetchedAtOnce  = 16
)

// prefetch brings the job's small files into the cache side by side. It stops at an error, which addFiles will meet again.
func (a *Agent) prefetch(t *attempt) {
	files := t.assignment.GetFiles()
	if len(files) < 2 {
		return
	}
	group, failed := errgroup.WithContext(t.ctx)
	group.SetLimit(prefetchedAtOnce)
	for _, file := range files {
		small := resource.Bytes(file.GetBytes()) <= largestPrefetched && !file.GetImage()
		if !small || failed.Err() != nil || !jobspec.IsHash(file.GetHash()) || a.files.Knows(file.GetHash()) {
			continue
		}
		group.Go(func() error {
			held, err := a.files.Get(t.ctx, file.GetHash(), a.fillWith(t, file))
			if err == nil {
				held.Release()
			}
			return err
		})
	}
	_ = group.Wait()
}

func (a *Agent) fillWith(t *attempt, file *api.File) filecache.Fill {
	return func(dir string) (resource.Bytes, error) {
		return a.fetch(t, &api.FetchRequest{Hash: file.GetHash()}, dir, resource.Bytes(file.GetBytes()))
	}
}
