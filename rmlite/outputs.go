package rmlite

import (
	"archive/tar"
	"context"
	"fmt"
	"math"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/record"
)

// wanted is a glob over outputs, and whether it has matched.
type wanted struct {
	jobspec.Glob
	text    string
	matched bool
}

// sendOutputs streams the committed outputs that match globs, or all if there are none. index stands for {index}.
func (l *leader) sendOutputs(stream grpc.ServerStreamingServer[api.Chunk], id uint64, texts []string, index uint32) error {
	ctx := stream.Context()
	job, err := l.job(ctx, id)
	if err != nil {
		return err
	}
	everything := len(texts) == 0
	if everything {
		texts = []string{"*"}
	}
	globs := make([]*wanted, len(texts))
	for i, text := range texts {
		glob, err := jobspec.ParseGlob(text, index)
		if err != nil {
			return status.Error(codes.InvalidArgument, err.Error())
		}
		globs[i] = &wanted{Glob: glob, text: text, matched: everything}
	}
	return sendTar(stream, func(tw *tar.Writer) error {
		for _, stage := range job.Stages {
			if err := l.writeStage(ctx, tw, id, stage, only(globs, func(g *wanted) bool { return g.MatchStage(stage.Name) })); err != nil {
				return err
			}
		}
		if unmatched := only(globs, func(g *wanted) bool { return !g.matched }); len(unmatched) > 0 {
			return status.Errorf(codes.NotFound, "%q matches no output of job %d; outputs are what succeeded tasks wrote under $RUNG_OUT, named STAGE/INDEX/PATH",
				unmatched[0].text, id)
		}
		return nil
	})
}

func only(globs []*wanted, keep func(*wanted) bool) []*wanted {
	return slices.DeleteFunc(slices.Clone(globs), func(g *wanted) bool { return !keep(g) })
}

func (l *leader) writeStage(ctx context.Context, tw *tar.Writer, job uint64, stage *api.Stage, globs []*wanted) error {
	if len(globs) == 0 {
		return nil
	}
	first, last := indexBounds(globs)
	return l.history.Tasks(ctx, job, stage.Number, first, func(task *record.Task) (bool, error) {
		index := task.Summary.Index
		id, mine := committedOutput(task.Summary), only(globs, func(g *wanted) bool { return g.MatchIndex(index) })
		if id == nil || len(mine) == 0 {
			return index < last, nil
		}
		prefix := fmt.Sprintf("%s/%d", stage.Name, index)
		err := l.withBundle(ctx, record.OutputBlob(id), func(b *bundle.Bundle) error {
			_, err := b.Select(tw, prefix, func(name string) (matched bool) {
				for _, g := range mine {
					if g.MatchPath(name) {
						g.matched, matched = true, true
					}
				}
				return matched
			})
			return err
		})
		if err != nil {
			return false, fmt.Errorf("the output of %s: %w", prefix, err)
		}
		return index < last, nil
	})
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
	if last := task.Attempts[len(task.Attempts)-1]; last.Result.Succeeded() && last.Result.OutputBytes > 0 {
		return last.Id
	}
	return nil
}
