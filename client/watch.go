package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"

	"github.com/rung/rung/api"
)

// Wait returns a job once it has ended, cleanup and all. A job that failed is no error.
func (c *Client) Wait(ctx context.Context, job uint64) (ended *api.Job, err error) {
	// The watch is silent until the end. Only a client that has had an answer waits out a long outage,
	// and knows of the other RMs.
	if !c.reached.Load() {
		if _, err := c.Job(ctx, job); err != nil {
			return nil, err
		}
	}
	err = c.watch(ctx, &api.WatchRequest{Job: job, EndOnly: true}, func(now *api.Job) bool {
		ended = now
		return true
	})
	return ended, err
}

// WaitStage returns a stage once it, or its job, has ended.
func (c *Client) WaitStage(ctx context.Context, job uint64, name string) (*api.Stage, error) {
	var stage *api.Stage
	for now, err := range c.Watch(ctx, job) {
		if err != nil {
			return nil, err
		}
		if stage, err = FindStage(now, name); err != nil || stage.State.Ended() {
			return stage, err
		}
	}
	return stage, nil
}

// FindStage returns the stage of that name.
func FindStage(job *api.Job, name string) (*api.Stage, error) {
	const mostShown = 12
	var names []string
	for _, stage := range job.Stages {
		if stage.Name == name {
			return stage, nil
		}
		if len(names) < mostShown {
			names = append(names, stage.Name)
		}
	}
	return nil, fmt.Errorf("job %d has no stage %.70q; its stages include %v", job.Id, name, names)
}

// Watch yields a job, with all of its stages, now and as it changes until it ends. The caller may keep each value.
func (c *Client) Watch(ctx context.Context, job uint64) iter.Seq2[*api.Job, error] {
	return func(yield func(*api.Job, error) bool) {
		if err := c.watch(ctx, &api.WatchRequest{Job: job}, func(now *api.Job) bool { return yield(now, nil) }); err != nil {
			yield(nil, err)
		}
	}
}

func (c *Client) watch(ctx context.Context, request *api.WatchRequest, more func(*api.Job) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return c.retry(ctx, longPatience, func(heard func()) error {
		stream, err := c.WatchJob(ctx, request)
		if err != nil {
			return err
		}
		var stages []*api.Stage
		for {
			job, err := stream.Recv()
			if err != nil {
				return cut(err)
			}
			heard()
			stages = merge(stages, job.Stages)
			job.Stages = stages
			if !more(job) || job.State.Ended() {
				return nil
			}
		}
	})
}

// merge returns a copy of stages with the changed ones in their places.
func merge(stages, changed []*api.Stage) []*api.Stage {
	stages = slices.Clone(stages)
	for _, stage := range changed {
		at, found := slices.BinarySearchFunc(stages, stage.Number, func(s *api.Stage, number uint32) int { return int(s.Number) - int(number) })
		if found {
			stages[at] = stage
		} else {
			stages = slices.Insert(stages, at, stage)
		}
	}
	return stages
}

// Failure returns nil for a job that succeeded, and otherwise an error that says how it ended.
func Failure(job *api.Job) error {
	switch job.State {
	case api.State_STATE_SUCCEEDED:
		return nil
	case api.State_STATE_CANCELLED:
		return errors.New(withReason(fmt.Sprintf("job %d was cancelled", job.Id), job.Reason))
	default:
		return errors.New(withReason(fmt.Sprintf("job %d %s", job.Id, job.State.Word()), job.Reason))
	}
}

func withReason(text, reason string) string {
	if reason == "" {
		return text
	}
	return text + ": " + reason
}
