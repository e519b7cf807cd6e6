package files

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
)

func (f *Files) grant(node string, id *api.AttemptID) (grant cluster.Grant, err error) {
	err = f.Loop.Do(func(c *cluster.Cluster, _ time.Time) (err error) {
		grant, err = c.Grant(node, id)
		return err
	})
	return grant, err
}

// Fetch gives a node a file of an attempt that it holds, or the attempt's inputs, as a tar stream.
func (f *Files) Fetch(ctx context.Context, node string, request *api.FetchRequest, to io.Writer) error {
	id := request.Attempt
	grant, err := f.grant(node, id)
	if err != nil {
		return err
	}
	switch {
	case request.FailedFiles:
		err = f.writePrevious(ctx, to, grant.Previous)
	case request.Hash == "":
		err = f.writeInputs(ctx, to, grant, id)
	default:
		err = f.writeUpload(ctx, to, grant, request.Hash)
	}
	if !isDamage(err) {
		err = f.stalls.note(id.Job, fetching, err)
	}
	return err
}

func (f *Files) writeInputs(ctx context.Context, to io.Writer, grant cluster.Grant, id *api.AttemptID) error {
	chosen := Selection{Job: id.Job, Globs: grant.Stage.Inputs, Index: id.Index}
	if grant.Cleanup {
		chosen.Without = func(tasks string) error {
			return f.Loop.Do(func(c *cluster.Cluster, now time.Time) error { return c.CleanupLacks(id, tasks, now) })
		}
	}
	return f.WriteOutputs(ctx, to, chosen)
}

func (f *Files) writeUpload(ctx context.Context, to io.Writer, grant cluster.Grant, sum string) error {
	if !slices.Contains(record.Uploads(grant.Files, grant.Stage), sum) {
		return errs.Denied.New("that file is not one of the attempt's")
	}
	name, err := f.uploadName(ctx, grant.User, sum)
	if err != nil {
		return err
	}
	err = f.Blobs.writeTar(to, func(s *tarStream) error {
		if done, err := s.referToBundle(ctx, name, ""); done || err != nil {
			return err
		}
		return f.Blobs.withBundle(ctx, name, func(b *bundle.Bundle) error {
			return selectAll(b, s.Writer)
		})
	})
	if errors.Is(err, bundle.ErrDamaged) {
		// Without it, the next submission uploads a sound copy.
		err = errors.Join(err, f.Blobs.store.Delete(ctx, name))
	}
	return err
}

// StoreOutput keeps what an attempt on a node wrote under $RUNG_OUT.
func (f *Files) StoreOutput(ctx context.Context, node string, id *api.AttemptID, from io.Reader) error {
	grant, err := f.grant(node, id)
	if err != nil {
		return err
	}
	kept := &record.Blob{Name: record.OutputBlob(id), User: grant.User}
	err = f.room.store(kept.Name, from, f.Blobs.Space, func(content io.Reader) error {
		return f.putAs(ctx, output, id.Job, kept, content, record.UndecidedMark(id))
	})
	if errs.Unavailable.Has(err) {
		err = cmp.Or(f.handRoomOn(id), err)
	}
	return f.stalls.note(id.Job, storing, err)
}

// handRoomOn frees the room of an attempt that has exited, and whose files are not stored yet.
func (f *Files) handRoomOn(id *api.AttemptID) error {
	return f.Loop.Do(func(c *cluster.Cluster, now time.Time) error {
		c.OutputWaits(id, now)
		return nil
	})
}
