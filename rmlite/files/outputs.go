package files

import (
	"archive/tar"
	"context"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
)

// wanted is a glob over outputs, and whether it has matched.
type wanted struct {
	jobspec.Glob
	text    string
	matched bool
}

// Selection chooses among a job's outputs.
type Selection struct {
	Job uint64
	// Globs are of the form STAGE/INDEX/PATH. With none, every output is chosen.
	Globs []string
	// Index stands for {index} in them.
	Index uint32
	// Failed chooses among the files of tasks that have not succeeded, in place of the committed outputs.
	Failed bool
	// Without is set for a reader that takes whatever exists. A glob may then match nothing, and outputs that are damaged
	// are left out whole. It is told whose those are, and the stream ends well unless it returns an error.
	Without func(tasks string) error
}

// WriteOutputs writes the chosen committed outputs as a tar stream. The caller has checked the reader's rights.
//
// It passes over those that are damaged, and names them at the end in an errs.DataLoss. But a stream cannot go on after
// half a file. Then the error is errs.Unavailable, and the next call knows which outputs to check before it sends them.
func (f *Files) WriteOutputs(ctx context.Context, to io.Writer, chosen Selection) error {
	id := chosen.Job
	job, err := f.Catalog.Job(ctx, id)
	if err != nil {
		return err
	}
	globs, err := parseWanted(chosen)
	if err != nil {
		return err
	}
	suspects, err := f.suspects(ctx, id)
	if err != nil {
		return err
	}
	return f.Blobs.writeTar(to, func(tw *tarStream) error {
		w := &outputWriter{files: f, job: id, tar: tw, suspects: suspects, checkAll: chosen.Without != nil}
		write := w.writeStage
		if chosen.Failed {
			write = w.writeFailed
		}
		for _, stage := range job.Stages {
			if err := write(ctx, stage, only(globs, func(g *wanted) bool { return g.MatchStage(stage.Name) })); err != nil {
				return err
			}
		}
		if err := f.checkKept(ctx, job, globs); err != nil && !w.broken {
			return err
		}
		unmatched := only(globs, func(g *wanted) bool { return !g.matched })
		switch damaged := w.damage.err(id); {
		case w.broken:
			return errs.Unavailable.Errorf("%w", damaged)
		case damaged != nil && chosen.Without != nil:
			return chosen.Without(w.damage.names())
		case damaged != nil && chosen.Failed:
			return errs.DataLoss.Errorf("the stored files of %s are damaged or missing: %w", w.damage.names(), w.damage.first)
		case damaged != nil:
			return damaged
		case len(unmatched) > 0 && chosen.Failed:
			return errs.NotFound.Errorf("%q matches no file that a failed task of job %d left under $RUNG_OUT; they are named STAGE/INDEX/PATH", unmatched[0].text, id)
		case len(unmatched) > 0:
			return errs.NotFound.Errorf("%q matches no output of job %d; outputs are what succeeded tasks wrote under $RUNG_OUT, named STAGE/INDEX/PATH",
				unmatched[0].text, id)
		}
		return nil
	})
}

func parseWanted(chosen Selection) ([]*wanted, error) {
	texts, everything := chosen.Globs, len(chosen.Globs) == 0
	if everything {
		texts = []string{"*"}
	} else if len(texts) > jobspec.MaxInputs {
		return nil, errs.Invalid.Errorf("give at most %d globs", jobspec.MaxInputs)
	}
	globs := make([]*wanted, len(texts))
	for i, text := range texts {
		glob, err := jobspec.ParseGlob(text, chosen.Index)
		if err != nil {
			return nil, errs.Invalid.New(err.Error())
		}
		globs[i] = &wanted{Glob: glob, text: text, matched: everything || chosen.Without != nil}
	}
	return globs, nil
}

func only(globs []*wanted, keep func(*wanted) bool) []*wanted {
	return slices.DeleteFunc(slices.Clone(globs), func(g *wanted) bool { return !keep(g) })
}

// outputWriter is one call of WriteOutputs.
type outputWriter struct {
	files    *Files
	job      uint64
	tar      *tarStream
	suspects map[string]bool
	checkAll bool
	damage   damage
	// broken is set once the stream has half a file. The rest is then only checked, so that one more call is enough.
	broken bool
}

// checksFirst reports whether an output is checked before any of it is sent.
func (w *outputWriter) checksFirst(id *api.AttemptID) bool {
	return w.checkAll || w.broken || w.suspects[id.Key()]
}

func (w *outputWriter) writeStage(ctx context.Context, stage *api.Stage, globs []*wanted) error {
	if len(globs) == 0 || stage.OutputsLost {
		return nil
	}
	first, last := indexBounds(globs)
	return w.files.History.Tasks(ctx, w.job, stage.Number, first, func(task *record.Task) (bool, error) {
		index := task.Summary.Index
		id, mine := committedOutput(task.Summary), only(globs, func(g *wanted) bool { return g.MatchIndex(index) })
		if id == nil || len(mine) == 0 {
			return index < last, nil
		}
		name := fmt.Sprintf("%s/%d", stage.Name, index)
		if done, err := w.referToTask(ctx, name, task.Summary, mine); done || err != nil {
			return index < last, err
		}
		return index < last, w.writeTask(ctx, name, id, mine)
	})
}

// referToTask sends the address of a task's whole output, if the globs choose all of it and it is not known to be damaged.
func (w *outputWriter) referToTask(ctx context.Context, name string, task *api.Task, globs []*wanted) (done bool, err error) {
	attempt := task.Attempts[len(task.Attempts)-1]
	partial := slices.ContainsFunc(globs, func(g *wanted) bool { return !g.Whole() })
	if partial || w.checksFirst(attempt.Id) || attempt.Result.OutputBytes < leastDirect {
		return false, nil
	}
	done, err = w.tar.referToBundle(ctx, record.OutputBlob(attempt.Id), name)
	for _, g := range globs {
		g.matched = g.matched || done
	}
	return done, err
}

func (w *outputWriter) writeTask(ctx context.Context, task string, id *api.AttemptID, globs []*wanted) error {
	match := func(name string) (matched bool) {
		for _, g := range globs {
			if g.MatchPath(name) {
				g.matched, matched = true, true
			}
		}
		return matched
	}
	err := w.files.Blobs.withPart(ctx, record.OutputBlob(id), pathPrefixes(globs), func(b *bundle.Bundle) error {
		if w.checksFirst(id) {
			if _, err := b.Select(tar.NewWriter(io.Discard), task, match); err != nil || w.broken {
				return err
			}
		}
		_, err := w.tar.referToLargeFiles(ctx, record.OutputBlob(id), b).Select(w.tar.Writer, task, match)
		return err
	})
	if err == nil {
		return nil
	} else if !isDamage(err) {
		return fmt.Errorf("the output of %s: %w", task, err)
	}
	w.damage.add(task, err)
	// Flush fails if the last file is not whole.
	w.broken = w.broken || w.tar.Flush() != nil
	if w.suspects[id.Key()] {
		return nil
	}
	return w.files.suspect(id)
}

func pathPrefixes(globs []*wanted) (prefixes []string) {
	for _, g := range globs {
		prefixes = append(prefixes, g.PathPrefix())
	}
	return prefixes
}

// indexBounds spares a task that reads one earlier task's output a scan of the whole stage.
func indexBounds(globs []*wanted) (first, last uint32) {
	first = math.MaxUint32
	for _, g := range globs {
		index, literal := g.Index()
		if !literal {
			return 0, math.MaxUint32
		}
		first, last = min(first, index), max(last, index)
	}
	return first, last
}

// committedOutput returns the one attempt whose output counts, or nil.
func committedOutput(task *api.Task) *api.AttemptID {
	if task.State != api.State_STATE_SUCCEEDED || len(task.Attempts) == 0 {
		return nil
	}
	if last := task.Attempts[len(task.Attempts)-1]; last.Result.GetOutputBytes() > 0 {
		return last.Id
	}
	return nil
}
