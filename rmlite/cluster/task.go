package cluster

import (
	"cmp"
	"fmt"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/sched"
	"github.com/rung/rung/rmlite/store"
)

// These bound a stage's summary of failures.
const (
	maxFailureGroups = 10
	maxFailedIndexes = 256
)

// task is a task that has been assigned at least once, and may run again.
type task struct {
	*record.Task
	stage *stage
	// slot and node are those of its present attempt.
	slot *sched.Slot
	node *node

	// due is when it began to wait for room.
	due time.Time
	// queued is set while it waits for room, and recalled once its node has been asked to give its attempt back.
	queued, recalled bool
	// retired says that it has moved to history.
	retired bool
	// unstored is set while its attempt has exited, and its output waits for the RM's storage.
	unstored bool
}

func taskName(stage string, index uint32) string { return fmt.Sprintf("%s/%d", stage, index) }

func (t *task) hot() bool { return !t.retired }

// size is the room that an attempt of the task holds.
func (t *task) size() *api.Room { return cmp.Or(t.Summary.Size, t.stage.spec.Size) }

// last is the task's latest attempt, or nil.
func (t *task) last() *api.Attempt {
	if attempts := t.Summary.Attempts; len(attempts) > 0 {
		return attempts[len(attempts)-1]
	}
	return nil
}

// attempt is the attempt that a node holds, or nil.
func (t *task) attempt() *api.Attempt {
	if last := t.last(); last.GetResult() == nil {
		return last
	}
	return nil
}

func (c *Cluster) setState(t *task, state api.State) {
	*t.stage.count(t.Summary.State)--
	*t.stage.count(state)++
	t.Summary.State = state
	c.progress(t.stage)
}

func (c *Cluster) saveTask(t *task) {
	c.save(t)
	c.saveStage(t.stage)
}

// requeue lets a pending task wait for room, away from the nodes that it has been on if possible.
func (c *Cluster) requeue(t *task) {
	if t.queued || t.stage.demand == nil || t.stage.onHold() {
		return
	}
	var avoid []string
	for _, attempt := range t.Summary.Attempts {
		avoid = append(avoid, attempt.Node)
	}
	t.queued, t.due = true, c.now
	c.sched.Requeue(t.stage.demand, int(t.Summary.Index), avoid, c.now)
}

// stop asks the node to end a task's attempt. If the node is away, it is asked when it returns.
func (c *Cluster) stop(t *task, reason string) {
	if t.Stopping != "" {
		return
	}
	t.Stopping = reason
	c.save(t)
	if t.Unlaunched {
		c.takeBack(t, api.Cause_CAUSE_STOPPED, reason)
	} else if l := t.node.link; l != nil {
		t.orderStop(c.orders(l))
	}
}

// recall asks the node to give back an attempt if it has not begun. The attempt is the node's until it says so.
func (c *Cluster) recall(t *task) {
	if t.Unlaunched {
		c.takeBack(t, api.Cause_CAUSE_NOT_STARTED, fmt.Sprintf("node %s stopped taking work", t.node.name))
	} else if l := t.node.link; l != nil && !t.recalled && t.attempt().StartedAt == nil {
		t.recalled = true
		orders := c.orders(l)
		orders.Recall = append(orders.Recall, t.attempt().Id)
	}
}

// finish gives a task its final state.
func (c *Cluster) finish(t *task, state api.State) {
	t.Stranded = 0
	c.setState(t, state)
	c.noteFinished(t)
	c.saveTask(t)
	if !t.stage.kind.keepsTasks() {
		c.retire(t)
	}
}

func (c *Cluster) fail(t *task, result *api.Result) {
	t.stage.noteFailure(t.Summary.Index, result)
	c.finish(t, failed)
}

// retire moves a finished task to history, which commits its result and its output.
func (c *Cluster) retire(t *task) {
	t.retired = true
	delete(t.stage.tasks, t.Summary.Index)
	c.save(t)
	c.tellFollowers(t)
}

func (s *stage) noteFailure(index uint32, result *api.Result) {
	if len(s.Failed) < maxFailedIndexes {
		s.Failed = append(s.Failed, index)
	}
	groups := s.Summary.Failures
	for _, group := range groups {
		if group.Cause == result.GetCause() && group.ExitCode == result.GetExitCode() {
			group.Count++
			return
		}
	}
	group := &api.Failure{Cause: result.GetCause(), ExitCode: result.GetExitCode(), Count: 1, Index: index, Reason: result.GetReason()}
	switch len(groups) {
	case maxFailureGroups:
		groups[len(groups)-1].Count++
		return
	case maxFailureGroups - 1:
		group.Cause, group.ExitCode, group.Reason = api.Cause_CAUSE_UNSPECIFIED, api.NoExitCode, "other reasons, such as: "+group.Reason
		group.Mixed = true
	}
	s.Summary.Failures = append(s.Summary.Failures, group)
}

func (t *task) appendOps(ops []store.Op) []store.Op {
	job, stage, index := t.stage.job.id, t.stage.Summary.Number, record.Index(t.Summary.Index)
	hot := record.HotJob(job) + record.PartTask + record.Index(stage) + index
	if !t.retired {
		return append(ops, record.Put(hot, t.Task))
	}
	return append(ops, record.Delete(hot), record.Put(record.StageTasks(job, stage)+index, t.Task))
}
