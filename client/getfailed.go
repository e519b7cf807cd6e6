package client

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
)

// GetFailed is Get, or GetFlat, for what tasks that have not succeeded left under $RUNG_OUT. Those files may be incomplete.
func (c *Client) GetFailed(ctx context.Context, job uint64, dir string, flat bool, globs ...string) error {
	// An RM that does not know of failed files would send the results in their place, so one must be seen first.
	if err := c.checkFailedFiles(ctx, job); err != nil {
		return err
	}
	var rename bundle.Rename
	if flat {
		rename = flatten()
	}
	return c.get(ctx, &api.DownloadRequest{Job: job, Globs: globs, Failed: true}, dir, rename)
}

func (c *Client) checkFailedFiles(ctx context.Context, id uint64) error {
	job, err := c.Job(ctx, id)
	if err != nil {
		return err
	}
	states := []api.State{api.State_STATE_PENDING, api.State_STATE_RUNNING, api.State_STATE_FAILED, api.State_STATE_CANCELLED}
	for _, stage := range job.Stages {
		if stage.TasksLost {
			continue
		}
		for task, err := range c.Tasks(ctx, &api.ListTasksRequest{Job: id, Stage: stage.Name, States: states, Attempted: true}) {
			if err != nil || task.FailedFiles != nil {
				return err
			}
		}
	}
	return noFailedFiles(id)
}

func noFailedFiles(job uint64) error {
	return plain(status.Errorf(codes.NotFound, "job %d has no files of failed tasks; a task keeps what it wrote under $RUNG_OUT "+
		"when it fails, times out or is preempted, and until it succeeds", job))
}
