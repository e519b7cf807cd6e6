package jobs

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/links"
)

// These bound what one look costs the cluster. The reply says how many tasks it leaves out.
const (
	mostNodesAsked = 256
	mostTasksAsked = 10_000
	usePatience    = 2 * time.Second
)

// Use asks the nodes what jobs' running tasks use now.
func (j *Jobs) Use(ctx context.Context, who auth.Caller, request *api.UseRequest) (*api.UseReply, error) {
	if len(request.Jobs) > api.MostJobsMeasured {
		return nil, errs.Invalid.Errorf("ask about at most %d jobs at once", api.MostJobsMeasured)
	}
	ids := slices.Compact(slices.Sorted(slices.Values(request.Jobs)))
	for _, id := range ids {
		if err := who.CheckSees(id); err != nil {
			return nil, err
		}
	}
	reply := &api.UseReply{}
	if err := j.Loop.Do(func(c *cluster.Cluster, _ time.Time) error {
		for _, id := range ids {
			if tasks, running := c.Running(id, request.Node, mostTasksAsked/len(ids)); running > 0 {
				reply.Jobs = append(reply.Jobs, &api.JobUse{Job: id, Running: running, Tasks: tasks})
			}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, usePatience)
	defer cancel()
	var asking sync.WaitGroup
	for node, tasks := range byNode(reply.Jobs) {
		asking.Go(func() { j.askUse(ctx, who, node, tasks) })
	}
	asking.Wait()
	for _, job := range reply.Jobs {
		sumUse(job, int(request.Tasks))
	}
	return reply, nil
}

// byNode takes the jobs' tasks in turn, so that one wide job does not use up all the nodes that are asked.
func byNode(jobs []*api.JobUse) map[string]map[uint64]*api.TaskUse {
	nodes := map[string]map[uint64]*api.TaskUse{}
	for turn, more := 0, true; more; turn++ {
		more = false
		for _, job := range jobs {
			if turn >= len(job.Tasks) {
				continue
			}
			task := job.Tasks[turn]
			more = true
			if nodes[task.Node] == nil && len(nodes) < mostNodesAsked {
				nodes[task.Node] = map[uint64]*api.TaskUse{}
			}
			if asked := nodes[task.Node]; asked != nil {
				asked[task.Attempt.Serial] = task
			}
		}
	}
	return nodes
}

// askUse fills in the use of a node's tasks, which it has by serial. A node that is slow, away or too old leaves them unmeasured.
func (j *Jobs) askUse(ctx context.Context, who auth.Caller, node string, tasks map[uint64]*api.TaskUse) {
	call := &api.UseCall{}
	for _, task := range tasks {
		call.Attempts = append(call.Attempts, task.Attempt)
	}
	take := func(frame *api.Frame) error {
		for _, told := range frame.GetUse().GetTasks() {
			if task := tasks[told.GetAttempt().GetSerial()]; task != nil {
				task.Use = proto.CloneOf(told.Use)
			}
		}
		return nil
	}
	window := j.Links.Budget.Open(who.Name)
	defer window.Close()
	_ = j.Links.Relay(ctx, node, &api.Call{Kind: &api.Call_Use{Use: call}}, links.Client{Send: take}, window)
}

// sumUse adds up the tasks that were measured, and keeps the first of them.
func sumUse(job *api.JobUse, keep int) {
	tasks := slices.DeleteFunc(job.Tasks, func(task *api.TaskUse) bool { return task.Use == nil })
	slices.SortFunc(tasks, func(a, b *api.TaskUse) int {
		return cmp.Or(cmp.Compare(a.Attempt.Stage, b.Attempt.Stage), cmp.Compare(a.Attempt.Index, b.Attempt.Index))
	})
	var size resource.Room
	for _, task := range tasks {
		job.Use, size = cmp.Or(job.Use, &api.Use{}), size.Add(task.Size.Value())
		job.Use.Add(task.Use)
	}
	job.Size, job.Measured, job.Tasks = api.NewRoom(size), uint32(len(tasks)), tasks[:min(len(tasks), keep)]
}
