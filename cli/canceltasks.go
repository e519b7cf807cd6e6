package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/indexes"
)

// namesTasks reports whether an argument of `rung cancel` is STAGE/INDEXES, and not a job.
func namesTasks(arg string) bool { return strings.Contains(arg, "/") }

// tasksToCancel reads `JOB STAGE/INDEXES...`, or `JOB --index INDEXES` with any --stage.
func tasksToCancel(args []string, stage string, flagged indexes.Set) ([]*api.CancelTasksRequest, error) {
	named := slices.DeleteFunc(slices.Clone(args), func(arg string) bool { return !namesTasks(arg) })
	jobs, err := jobsOrOwn(slices.DeleteFunc(slices.Clone(args), namesTasks), stage)
	if err != nil {
		return nil, err
	}
	if len(jobs) != 1 || len(named) > 0 && (stage != "" || flagged != nil) {
		return nil, misuse("to cancel tasks, give one job and then either STAGE/INDEXES, or --index with any --stage")
	}
	if flagged != nil {
		return []*api.CancelTasksRequest{{Job: jobs[0], Stage: stage, Indexes: flagged}}, nil
	}
	var requests []*api.CancelTasksRequest
	for _, arg := range named {
		stage, list, _ := strings.Cut(arg, "/")
		chosen, err := indexes.Parse(list)
		if err != nil {
			return nil, usageError{err}
		}
		requests = append(requests, &api.CancelTasksRequest{Job: jobs[0], Stage: stage, Indexes: chosen})
	}
	return requests, nil
}

func cancelTasks(ctx context.Context, c *client.Client, requests []*api.CancelTasksRequest, wait bool) error {
	for _, request := range requests {
		if _, err := c.CancelTasks(ctx, request); err != nil {
			return err
		}
	}
	for i := 0; wait && i < len(requests); i++ {
		if err := awaitCancelled(ctx, c, requests[i]); err != nil {
			return err
		}
	}
	return nil
}

// awaitCancelled waits until no node holds any of the tasks.
func awaitCancelled(ctx context.Context, c *client.Client, request *api.CancelTasksRequest) error {
	job, err := c.Job(ctx, request.Job)
	if err != nil {
		return err
	}
	at := slices.IndexFunc(job.Stages, func(stage *api.Stage) bool {
		return stage.Name == request.Stage || request.Stage == "" && stage.Kind == api.StageKind_STAGE_KIND_WORK
	})
	if at < 0 {
		return fmt.Errorf("job %d has no stage %.60q; `rung status %[1]d` lists them", job.Id, request.Stage)
	}
	onNodes := &api.ListTasksRequest{Job: job.Id, Stage: job.Stages[at].Name, States: unfinished, Attempted: true}
	for ; ; time.Sleep(poll) {
		left := false
		for task, err := range c.Tasks(ctx, onNodes) {
			if err != nil {
				return err
			}
			left = left || indexes.Set(request.Indexes).Has(task.Index)
		}
		if !left {
			return nil
		}
	}
}
