package files

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
)

// A page of outputs ends at the first of these, so that it takes about as long in a job of any size.
const (
	outputsInPage = 1000
	bundlesInPage = 200
	tasksInPage   = 20_000
)

// outputPlace is where a page begins: at a task, past some of its files.
type outputPlace struct{ stage, index, files uint32 }

const placeFormat = "%d.%d.%d"

func (p outputPlace) String() string { return fmt.Sprintf(placeFormat, p.stage, p.index, p.files) }

// outputPage is one call of ListOutputs.
type outputPage struct {
	*api.ListOutputsReply
	files                 *Files
	job                   uint64
	limit, bundles, tasks int
}

// ListOutputs returns a page of a job's committed outputs, from their bundles' indexes. The caller has checked the reader's rights.
func (f *Files) ListOutputs(ctx context.Context, request *api.ListOutputsRequest) (*api.ListOutputsReply, error) {
	var from outputPlace
	if request.After != "" {
		if _, err := fmt.Sscanf(request.After, placeFormat, &from.stage, &from.index, &from.files); err != nil {
			return nil, errs.Invalid.Errorf("%.40q is not the `next` of a page of outputs", request.After)
		}
	}
	globs, err := parseWanted(Selection{Globs: request.Globs})
	if err != nil {
		return nil, err
	}
	job, err := f.Catalog.Job(ctx, request.Job)
	if err != nil {
		return nil, err
	}
	page := &outputPage{ListOutputsReply: &api.ListOutputsReply{}, files: f, job: job.Id, limit: int(min(cmp.Or(request.Limit, outputsInPage), outputsInPage))}
	for _, stage := range job.Stages {
		mine := only(globs, func(g *wanted) bool { return g.MatchStage(stage.Name) })
		if stage.Number < from.stage || len(mine) == 0 || stage.OutputsLost {
			continue
		}
		if stage.Number > from.stage {
			from = outputPlace{stage: stage.Number}
		}
		if err := page.addStage(ctx, stage, mine, from); err != nil || page.Next != "" {
			return page.ListOutputsReply, err
		}
	}
	return page.ListOutputsReply, nil
}

func (p *outputPage) addStage(ctx context.Context, stage *api.Stage, globs []*wanted, from outputPlace) error {
	first, last := indexBounds(globs)
	return p.files.History.Tasks(ctx, p.job, stage.Number, max(first, from.index), func(task *record.Task) (bool, error) {
		at := outputPlace{stage: stage.Number, index: task.Summary.Index}
		if at.index == from.index {
			at = from
		}
		p.tasks++
		if p.tasks > tasksInPage || p.bundles == bundlesInPage {
			p.Next = at.String()
			return false, nil
		}
		id, mine := committedOutput(task.Summary), only(globs, func(g *wanted) bool { return g.MatchIndex(at.index) })
		if id == nil || len(mine) == 0 {
			return at.index < last, nil
		}
		err := p.addTask(ctx, fmt.Sprintf("%s/%d", stage.Name, at.index), id, mine, at)
		return at.index < last && p.Next == "", err
	})
}

func (p *outputPage) addTask(ctx context.Context, task string, id *api.AttemptID, globs []*wanted, at outputPlace) error {
	p.bundles++
	err := p.files.Blobs.withPart(ctx, record.OutputBlob(id), pathPrefixes(globs), func(b *bundle.Bundle) error {
		files := b.Files(func(name string) bool {
			return slices.ContainsFunc(globs, func(g *wanted) bool { return g.MatchPath(name) })
		})
		for ; int(at.files) < len(files); at.files++ {
			if len(p.Outputs) == p.limit {
				p.Next = at.String()
				break
			}
			file := files[at.files]
			p.Outputs = append(p.Outputs, &api.Output{Path: task + "/" + strings.ToValidUTF8(file.Name, "\uFFFD"), Size: file.Size, Link: file.Link})
		}
		return nil
	})
	if isDamage(err) {
		var found damage
		found.add(task, err)
		return found.err(p.job)
	}
	return err
}
