package files

import (
	"context"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/loop"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// Part is some of a job's blobs.
type Part struct {
	// Outputs has the numbers of stages.
	Outputs     []uint32
	Logs, Files bool
}

// Shed gives up part of a job that stays in history. The caller holds the job's lock, and has had the job say what it
// loses. The blobs go when the trash is emptied. What a crash leaves goes with the next Shed, or with the job.
func (f *Files) Shed(ctx context.Context, job uint64, user string, part Part) (freed Freed, err error) {
	if part.Files {
		if freed.Blobs, err = f.releaseUploads(ctx, job, user); err != nil {
			return freed, err
		}
	}
	if part.Logs { // The keys that name a copy go before the copy does.
		if freed.Records, err = f.Loop.DeleteAll(ctx, f.History.Store, record.JobLogs(job)); err != nil {
			return freed, err
		}
	}
	var ops []store.Op
	var bytes int64
	flush := func() error {
		if len(ops) == 0 {
			return nil
		}
		err := f.writeStored(user, -bytes, ops...)
		freed.Blobs += bytes
		ops, bytes = nil, 0
		return err
	}
	if err := f.scanBlobs(ctx, record.BlobsOf(job), func(b jobBlob) error {
		if b.output == nil && !part.Logs || b.output != nil && !slices.Contains(part.Outputs, b.output.Stage) {
			return nil
		}
		bytes += b.Size
		freed.Records += record.Size(b.key, []byte(b.Name+b.User))
		ops = append(ops, record.Delete(b.key), record.Time(record.Trash+b.Name, time.Now()))
		if len(ops) < loop.DeletionsAtOnce {
			return nil
		}
		return flush()
	}); err != nil {
		return freed, err
	}
	return freed, flush()
}

// Withdraw stops keeping a job's uploads for the submission that made it, so that they go as soon as the job does.
func (f *Files) Withdraw(ctx context.Context, parts *record.Parts) error {
	job := parts.Job.Summary
	f.uploads.Lock()
	defer f.uploads.Unlock()
	var ops []store.Op
	for _, sum := range record.Uploads(parts.Spec.GetFiles(), parts.Specs()...) {
		key := record.Offered + record.UploadID(job.User, sum)
		offered, err := f.History.Store.Get(ctx, key)
		if err != nil {
			return err
		}
		// With its files lost, the job no longer leads to the upload, and the mark is all that does.
		if offered != nil && record.TimeOf(offered).Before(job.EndedAt.AsTime()) && !job.HasLost(api.Loss_LOSS_FILES) {
			ops = append(ops, record.Delete(key))
		}
	}
	return f.Loop.Write(ops...)
}

// checkKept fails if some globs select from a stage whose outputs were shed. It is called once a job's outputs have been
// read, and looks at a finished job again, since what was removed or reopened meanwhile was passed over in silence.
func (f *Files) checkKept(ctx context.Context, job *api.Job, globs []*wanted) (err error) {
	if ended := job.EndedAt; job.State.Ended() {
		if job, err = f.Catalog.Job(ctx, job.Id); err != nil {
			return err
		}
		if !proto.Equal(job.EndedAt, ended) {
			return errs.Aborted.Errorf("job %d was retried while its outputs were read, so some may be left out; get them again after `rung wait %[1]d`", job.Id)
		}
	}
	for _, stage := range job.Stages {
		switch {
		case !stage.OutputsLost || !slices.ContainsFunc(globs, func(g *wanted) bool { return g.MatchStage(stage.Name) }):
		case job.IsResult(stage):
			return errs.DataLoss.Errorf("the outputs of stage %q of job %d were removed to make room, after %s had fetched them; use that copy, or submit the job again",
				stage.Name, job.Id, job.User)
		default:
			err = errs.DataLoss.Errorf("the outputs of stage %q of job %d were removed to make room, as it is not the last; "+
				"name the stages that you want, as in `rung get %[2]d DIR STAGE`", stage.Name, job.Id)
		}
	}
	return err
}
