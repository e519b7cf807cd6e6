// Package jobs is what users do with jobs: submit, retry, change, cancel, list, watch, and read their logs and outputs.
//
// Every method takes the caller and checks its rights, and none knows by which protocol the call came.
// A job enters through submit.go.
package jobs

import (
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/catalog"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/files"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/internal/keylock"
	"github.com/rung/rung/rmlite/links"
	"github.com/rung/rung/rmlite/loop"
	"github.com/rung/rung/rmlite/people"
	"github.com/rung/rung/rmlite/record"
)

// Jobs lasts one term. Set every exported field.
type Jobs struct {
	Loop    *loop.Loop
	History history.History
	Catalog *catalog.Catalog
	Files   *files.Files
	Links   *links.Links
	People  *people.Directory
	// Remove takes a finished job out of history for good. It returns history.ErrAbsent for any other.
	Remove func(ctx context.Context, job uint64) error

	// requests keeps two calls with one request id apart.
	requests keylock.Locks
	// usage is held alone to merge rows of usage, so that no sum counts them twice.
	usage sync.RWMutex
	// merged is the end of the days whose usage is known to be merged.
	merged time.Time
	// refreshing keeps an earlier refresh of the accounts from overwriting a later one.
	refreshing sync.Mutex

	forecasts forecasts
}

// owned returns a job's summary if the caller may read its data and change it.
func (j *Jobs) owned(ctx context.Context, who auth.Caller, id uint64) (*api.Job, error) {
	if err := who.CheckSees(id); err != nil {
		return nil, err
	}
	job, err := j.Catalog.Summary(ctx, id)
	if err == nil && !who.Owns(job.User) {
		return nil, errs.Denied.Errorf("job %d is %s's; only they or an admin may do this", id, job.User)
	} else if err == nil && who.Name != job.User && who.Audit != nil {
		who.Audit(id, job.User)
	}
	return job, err
}

// Get returns a job with its stages.
func (j *Jobs) Get(ctx context.Context, who auth.Caller, id uint64) (*api.Job, error) {
	if err := who.CheckSees(id); err != nil {
		return nil, err
	}
	job, err := j.Catalog.Job(ctx, id)
	if err == nil {
		job.Advice = advise(job)
	}
	return job, err
}

// Spec returns what a job asked for.
func (j *Jobs) Spec(ctx context.Context, who auth.Caller, id uint64) (spec *api.JobSpec, err error) {
	if _, err := j.owned(ctx, who, id); err != nil {
		return nil, err
	}
	err = j.Catalog.Find(id, func(c *cluster.Cluster) (bool, error) {
		spec = c.Spec(id)
		return spec != nil, nil
	}, func() (err error) {
		var parts *record.Parts
		if parts, err = j.History.Parts(ctx, id); err == nil {
			spec = parts.Spec
		}
		return err
	})
	if len(spec.GetSealedEnv()) > 0 {
		spec = proto.CloneOf(spec)
		spec.SealedEnv = nil
	}
	return spec, err
}

// Why says what a job waits for, or how it ended.
func (j *Jobs) Why(ctx context.Context, who auth.Caller, id uint64) (*api.Explanation, error) {
	if err := who.CheckSees(id); err != nil {
		return nil, err
	}
	why := &api.Explanation{}
	var waits, hasStarted bool
	err := j.Catalog.Find(id, func(c *cluster.Cluster) (bool, error) {
		if live := c.Why(id, time.Now()); len(live.GetLines()) > 0 {
			stalls := j.Files.Stalls(id)
			why.Lines, why.Waits = slices.Concat(live.Lines, stalls, c.Summary(id).LossTexts()), live.Waits
			for _, stall := range stalls {
				why.Waits = append(why.Waits, &api.Wait{Code: api.WaitStorage, Text: stall})
			}
			waits, hasStarted = c.WaitsForRoom(id), c.Summary(id).StartedAt != nil
		}
		return len(why.Lines) > 0, nil
	}, func() error {
		saved, err := j.History.Job(ctx, id)
		line := "it has ended as " + saved.GetSummary().GetState().Word()
		if reason := saved.GetSummary().GetReason(); reason != "" {
			line = fmt.Sprintf("%s: %s", line, reason)
		}
		why.Lines = append([]string{line}, saved.GetSummary().LossTexts()...)
		return err
	})
	if err == nil && waits {
		why.Forecast, err = j.forecast(id)
	}
	if why.Forecast != nil {
		why.Lines = append(why.Lines, describeForecast(why.Forecast, hasStarted, time.Now())...)
	}
	return why, err
}

// Download writes a job's committed outputs, as a tar stream.
func (j *Jobs) Download(ctx context.Context, who auth.Caller, request *api.DownloadRequest, to io.Writer) error {
	if _, err := j.owned(ctx, who, request.Job); err != nil {
		return err
	}
	return j.Files.WriteOutputs(ctx, to, files.Selection{Job: request.Job, Globs: request.Globs, Failed: request.Failed})
}

// ListOutputs returns a page of a job's committed outputs.
func (j *Jobs) ListOutputs(ctx context.Context, who auth.Caller, request *api.ListOutputsRequest) (*api.ListOutputsReply, error) {
	if _, err := j.owned(ctx, who, request.Job); err != nil {
		return nil, err
	}
	return j.Files.ListOutputs(ctx, request)
}

// Redeem returns the caller that a task's token stands for.
func (j *Jobs) Redeem(token string) (auth.Caller, error) {
	var who auth.Caller
	err := j.Loop.Do(func(c *cluster.Cluster, _ time.Time) error {
		bearer, err := c.Redeem(token)
		if who = (auth.Caller{Roles: auth.Job, Name: bearer.User, Job: bearer.Job}); bearer.AsUser {
			who.Roles = auth.User
		}
		return err
	})
	return who, err
}
