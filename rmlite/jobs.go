package rmlite

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/history"
	"github.com/rung/rung/rmlite/record"
)

// lookUp finds something of a job: with hot while the job is unfinished, and with old after.
// It looks twice, since a retry can take the job back out of history between the two.
func (l *leader) lookUp(job uint64, hot func(*cluster.Cluster) (bool, error), old func() error) error {
	for range 2 {
		var found bool
		if err := l.do(func(c *cluster.Cluster, _ time.Time) (err error) {
			found, err = hot(c)
			return err
		}); err != nil || found {
			return err
		}
		if err := old(); !errors.Is(err, history.ErrAbsent) {
			return err
		}
	}
	return status.Errorf(codes.NotFound, "there is no job %d, or it is older than the history that is kept; `rung jobs` lists them", job)
}

// summary returns a job without its stages.
func (l *leader) summary(ctx context.Context, id uint64) (job *api.Job, err error) {
	err = l.lookUp(id, func(c *cluster.Cluster) (bool, error) {
		job = c.Summary(id)
		return job != nil, nil
	}, func() error {
		saved, err := l.history.Job(ctx, id)
		job = saved.GetSummary()
		return err
	})
	return job, err
}

// owned returns a job's summary if the caller may read its data and change it.
func (l *leader) owned(ctx context.Context, who caller, id uint64) (*api.Job, error) {
	if err := who.checkSees(id); err != nil {
		return nil, err
	}
	job, err := l.summary(ctx, id)
	if err == nil && !who.owns(job.User) {
		return nil, status.Errorf(codes.PermissionDenied, "job %d is %s's; only they or an admin may do this", id, job.User)
	} else if err == nil && who.name != job.User {
		l.audit(ctx, who, nil, slog.Uint64("job", id), slog.String("user", job.User))
	}
	return job, err
}

func (l *leader) job(ctx context.Context, id uint64) (*api.Job, error) {
	job, _, err := l.jobSince(ctx, id, 0)
	return job, err
}

// jobSince returns a job with the stages that changed since a version, and its version now.
func (l *leader) jobSince(ctx context.Context, id, since uint64) (job *api.Job, version uint64, err error) {
	err = l.lookUp(id, func(c *cluster.Cluster) (bool, error) {
		job, version = c.Job(id, since)
		return job != nil, nil
	}, func() error {
		parts, err := l.history.Parts(ctx, id)
		if err != nil {
			return err
		}
		job = parts.Job.Summary
		for _, stage := range parts.Stages {
			job.Stages = append(job.Stages, stage.Summary)
		}
		return nil
	})
	return job, version, err
}

// GetJob returns a job with its stages.
func (jobsService) GetJob(ctx context.Context, ref *api.JobRef) (*api.Job, error) {
	l, who := callOf(ctx)
	if err := who.checkSees(ref.Job); err != nil {
		return nil, err
	}
	return l.job(ctx, ref.Job)
}

// GetSpec returns what a job asked for.
func (jobsService) GetSpec(ctx context.Context, ref *api.JobRef) (spec *api.JobSpec, err error) {
	l, who := callOf(ctx)
	if _, err := l.owned(ctx, who, ref.Job); err != nil {
		return nil, err
	}
	err = l.lookUp(ref.Job, func(c *cluster.Cluster) (bool, error) {
		spec = c.Spec(ref.Job)
		return spec != nil, nil
	}, func() (err error) {
		var parts *record.Parts
		if parts, err = l.history.Parts(ctx, ref.Job); err == nil {
			spec = parts.Spec
		}
		return err
	})
	return spec, err
}

// WhyJob says what a job waits for, or how it ended.
func (jobsService) WhyJob(ctx context.Context, ref *api.JobRef) (*api.Explanation, error) {
	l, who := callOf(ctx)
	if err := who.checkSees(ref.Job); err != nil {
		return nil, err
	}
	why := &api.Explanation{}
	err := l.lookUp(ref.Job, func(c *cluster.Cluster) (bool, error) {
		if why.Lines = c.Why(ref.Job, time.Now()); len(why.Lines) > 0 {
			why.Lines = append(why.Lines, l.stalls.explain(ref.Job)...)
		}
		return len(why.Lines) > 0, nil
	}, func() error {
		saved, err := l.history.Job(ctx, ref.Job)
		line := "it has ended as " + saved.GetSummary().GetState().Word()
		if reason := saved.GetSummary().GetReason(); reason != "" {
			line = fmt.Sprintf("%s: %s", line, reason)
		}
		why.Lines = []string{line}
		return err
	})
	return why, err
}
