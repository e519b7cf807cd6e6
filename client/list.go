package client

import (
	"context"
	"fmt"
	"iter"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
)

// pages yields the entries of one page after another, for as long as fetch says that there are more.
// A reader who goes past the first page likely wants them all, so from then on one page is fetched ahead.
func pages[T proto.Message](ctx context.Context, yield func(T, error) bool, fetch func(context.Context) (page []T, more bool, err error)) {
	ctx, cancel := context.WithCancel(ctx)
	var ahead errgroup.Group
	defer func() { cancel(); _ = ahead.Wait() }()
	page, more, err := fetch(ctx)
	for first := true; err == nil; first = false {
		present, last := page, !more
		next := func() (err error) {
			page, more, err = fetch(ctx)
			return err
		}
		if !first && !last {
			ahead.Go(next)
		}
		for _, entry := range present {
			if !yield(entry, nil) {
				return
			}
		}
		if last {
			return
		}
		if first {
			ahead.Go(next)
		}
		err = ahead.Wait()
	}
	var none T
	yield(none, err)
}

// Jobs yields the jobs that match, newest first. The filter's Limit is the size of a page.
func (c *Client) Jobs(ctx context.Context, filter *api.ListJobsRequest) iter.Seq2[*api.Job, error] {
	return func(yield func(*api.Job, error) bool) {
		request := proto.CloneOf(filter)
		pages(ctx, yield, func(ctx context.Context) ([]*api.Job, bool, error) {
			reply, err := c.ListJobs(ctx, request)
			request.Before = reply.GetNext()
			return reply.GetJobs(), request.Before != 0, err
		})
	}
}

// Tasks yields the tasks of one stage that match, by index. The filter's Limit is the size of a page.
func (c *Client) Tasks(ctx context.Context, filter *api.ListTasksRequest) iter.Seq2[*api.Task, error] {
	return func(yield func(*api.Task, error) bool) {
		request := proto.CloneOf(filter)
		pages(ctx, yield, func(ctx context.Context) ([]*api.Task, bool, error) {
			reply, err := c.ListTasks(ctx, request)
			request.From = reply.GetNext()
			return reply.GetTasks(), request.From != 0, err
		})
	}
}

// Nodes yields every node, by name.
func (c *Client) Nodes(ctx context.Context) iter.Seq2[*api.Node, error] {
	return func(yield func(*api.Node, error) bool) {
		request := &api.ListNodesRequest{}
		pages(ctx, yield, func(ctx context.Context) ([]*api.Node, bool, error) {
			reply, err := c.ListNodes(ctx, request)
			request.After = reply.GetNext()
			return reply.GetNodes(), request.After != "", err
		})
	}
}

// Task returns one task.
func (c *Client) Task(ctx context.Context, job uint64, stage string, index uint32) (*api.Task, error) {
	reply, err := c.ListTasks(ctx, &api.ListTasksRequest{Job: job, Stage: stage, From: index, Limit: 1})
	if err != nil {
		return nil, err
	}
	if len(reply.Tasks) == 0 || reply.Tasks[0].Index != index {
		return nil, fmt.Errorf("stage %q of job %d has no task %d; indexes start at 0", stage, job, index)
	}
	return reply.Tasks[0], nil
}

// Latest returns a task's newest attempt, or nil if it has none.
func Latest(task *api.Task) *api.Attempt {
	if len(task.GetAttempts()) == 0 {
		return nil
	}
	return task.Attempts[len(task.Attempts)-1]
}
