package files

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/rmlite/blob"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// Whoever finds an output damaged or missing marks it as suspect. A mark only says that the output must be checked
// before it is relied on, so one that an admin has put back is served again.

// mostNamed is how many damaged outputs an error names.
const mostNamed = 10

func isDamage(err error) bool {
	return errors.Is(err, bundle.ErrDamaged) || errors.Is(err, blob.ErrNotFound)
}

// suspects returns the Keys of a job's attempts whose outputs are marked.
func (f *Files) suspects(ctx context.Context, job uint64) (map[string]bool, error) {
	keys, prefix := map[string]bool{}, record.SuspectsOf(job)
	return keys, f.History.Store.Scan(ctx, store.Range{Prefix: prefix}, func(key string, _ []byte) bool {
		keys[key[len(prefix):]] = true
		return true
	})
}

func (f *Files) suspect(id *api.AttemptID) error {
	err := f.Catalog.WriteFor(id.Job, func() []store.Op { return []store.Op{record.Mark(record.SuspectsOf(id.Job) + id.Key())} })
	if errs.NotFound.Has(err) { // The job has left history meanwhile.
		return nil
	}
	return err
}

// damage is what one reading of a job's outputs found.
type damage struct {
	first error
	// tasks are the first of count.
	tasks []string
	count int
}

func (d *damage) add(task string, cause error) {
	d.count++
	if d.count == 1 {
		d.first = cause
	}
	if d.count <= mostNamed {
		d.tasks = append(d.tasks, task)
	}
}

func (d *damage) names() string {
	tasks := strings.Join(d.tasks, ", ")
	if more := d.count - len(d.tasks); more > 0 {
		tasks += fmt.Sprintf(" and %d more", more)
	}
	return tasks
}

func (d *damage) err(job uint64) error {
	switch tasks := d.names(); d.count {
	case 0:
		return nil
	case 1:
		return errs.DataLoss.Errorf("the stored output of %s is damaged or missing (%w); `rung retry %d` runs that task again", tasks, d.first, job)
	default:
		return errs.DataLoss.Errorf("the stored outputs of %s are damaged or missing (the first: %w); `rung retry %d` runs those tasks again", tasks, d.first, job)
	}
}

// FindDamaged notes in a finished job the tasks whose outputs are damaged or missing. It checks the outputs that are
// suspect, and all those of a job that succeeded, since a retry has nothing else to do there.
func (f *Files) FindDamaged(ctx context.Context, parts *record.Parts) error {
	job := parts.Job.Summary
	suspects, err := f.suspects(ctx, job.Id)
	all := job.State == api.State_STATE_SUCCEEDED
	if err != nil || len(suspects) == 0 && !all {
		return err
	}
	for number := range parts.Stages {
		if err := f.History.Tasks(ctx, job.Id, uint32(number), 0, func(task *record.Task) (bool, error) {
			id := committedOutput(task.Summary)
			if id == nil || !all && !suspects[id.Key()] {
				return true, nil
			}
			err := f.Blobs.withBundle(ctx, record.OutputBlob(id), (*bundle.Bundle).Verify)
			if isDamage(err) {
				parts.AddDamaged(id.Stage, id.Index)
				return true, nil
			}
			return true, err
		}); err != nil {
			return err
		}
	}
	return nil
}

// Superseded returns the records by which the outputs of tasks that run again are removed.
func Superseded(parts *record.Parts) (ops []store.Op) {
	for _, tasks := range parts.Tasks {
		for _, task := range tasks {
			if id := committedOutput(task.Summary); id != nil {
				ops = append(ops, record.UndecidedMark(id), record.Delete(record.SuspectsOf(id.Job)+id.Key()))
			}
		}
	}
	return ops
}
