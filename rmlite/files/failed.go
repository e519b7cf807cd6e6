package files

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
)

// The files of an attempt that did not succeed are a blob like any output. Only its task's FailedFiles leads to it.

// askAgainAfter is how long their upload may go on after their task was cancelled.
const askAgainAfter = time.Second

var errUnwanted = errs.Precondition.New("the task was cancelled, so its files are not kept")

// StoreFailedFiles keeps what an attempt that did not succeed wrote under $RUNG_OUT. Unlike an output, they never
// wait for room or for storage that is away, since the news of the failure would wait with them.
func (f *Files) StoreFailedFiles(ctx context.Context, node string, id *api.AttemptID, from io.Reader) error {
	grant, err := f.grant(node, id)
	if err != nil {
		return err
	} else if !grant.WantsFailedFiles {
		return errUnwanted
	}
	if grant.Stopping { // Whoever it was preempted for need not wait for the upload.
		if err := f.handRoomOn(id); err != nil {
			return err
		}
	}
	storing, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	go f.stopWhenUnwanted(storing, node, id, stop)
	kept := &record.Blob{Name: record.OutputBlob(id), User: grant.User}
	err = f.putAs(storing, failedFiles, id.Job, kept, stoppable{storing, from}, record.UndecidedMark(id))
	switch {
	case err == nil:
		return nil
	case errors.Is(context.Cause(storing), errUnwanted):
		return errUnwanted
	case errs.Unavailable.Has(err) && f.Loop.Context().Err() == nil:
		return errs.Exhausted.New(err.Error())
	default:
		return err
	}
}

func (f *Files) stopWhenUnwanted(ctx context.Context, node string, id *api.AttemptID, stop context.CancelCauseFunc) {
	for {
		select {
		case <-time.After(askAgainAfter):
		case <-ctx.Done():
			return
		}
		if grant, err := f.grant(node, id); err == nil && !grant.WantsFailedFiles {
			stop(errUnwanted)
		}
	}
}

// stoppable ends with its context.
type stoppable struct {
	ctx  context.Context
	from io.Reader
}

func (s stoppable) Read(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.from.Read(p)
}

// writePrevious gives an attempt the files that an earlier one of its task left.
func (f *Files) writePrevious(ctx context.Context, to io.Writer, id *api.AttemptID) error {
	if id == nil {
		return errs.NotFound.New("no earlier attempt of the task left files")
	}
	err := f.Blobs.writeTar(to, func(s *tarStream) error {
		return f.Blobs.withBundle(ctx, record.OutputBlob(id), func(b *bundle.Bundle) error {
			return selectAll(b, s.Writer)
		})
	})
	if isDamage(err) {
		return errs.DataLoss.Errorf("the files of the earlier attempt are damaged or missing: %w", err)
	}
	return err
}

func selectAll(b *bundle.Bundle, to *tar.Writer) error {
	_, err := b.Select(to, "", nil)
	return err
}

// writeFailed is writeStage for failed files. A task that waits to run again has them too, and is not in history.
func (w *outputWriter) writeFailed(ctx context.Context, stage *api.Stage, globs []*wanted) error {
	if len(globs) == 0 || stage.OutputsLost {
		return nil
	}
	var kept map[uint32]*api.AttemptID
	if err := w.files.Loop.Do(func(c *cluster.Cluster, _ time.Time) error {
		kept = c.FailedFiles(w.job, stage.Number)
		return nil
	}); err != nil {
		return err
	}
	first, last := indexBounds(globs)
	if err := w.files.History.Tasks(ctx, w.job, stage.Number, first, func(task *record.Task) (bool, error) {
		index := task.Summary.Index
		delete(kept, index)
		if task.Summary.FailedFiles != nil {
			kept[index] = task.Summary.FailedFiles
		}
		return index < last, nil
	}); err != nil {
		return err
	}
	for _, index := range slices.Sorted(maps.Keys(kept)) {
		if mine := only(globs, func(g *wanted) bool { return g.MatchIndex(index) }); len(mine) > 0 {
			if err := w.writeTask(ctx, fmt.Sprintf("%s/%d", stage.Name, index), kept[index], mine); err != nil {
				return err
			}
		}
	}
	return nil
}
