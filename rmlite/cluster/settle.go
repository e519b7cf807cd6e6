package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/blacklist"
	"github.com/rung/rung/rmlite/record"
)

const (
	// maxLosses is how often a task that has started is run again after a node's fault.
	maxLosses = 3
	// cleanupTries is how often a cleanup is started, whoever's fault its failures are.
	cleanupTries = 3
	// maxFalseStarts is how often in a row nodes may fail to start a task in an image. A node cannot tell its own
	// network's fault from a reference to a registry that will never answer.
	maxFalseStarts = 10
	// maxTooLarge is how many tries find a node too small for a task's files before the task fails. Nodes' disks may differ.
	maxTooLarge = 4
	// steadyAfter is how long an attempt must run to end a streak of quick failures.
	steadyAfter = time.Minute
	maxBackoff  = 30 * time.Second
)

func (c *Cluster) started(t *task, at *timestamppb.Timestamp) {
	attempt, s := t.attempt(), t.stage
	if at == nil || attempt.StartedAt != nil {
		return
	}
	attempt.StartedAt = at
	c.setState(t, running)
	// The report may have been delayed, and the node's clock may be wrong.
	began := slices.MaxFunc([]time.Time{attempt.AssignedAt.AsTime(), t.due, at.AsTime()}, time.Time.Compare)
	if began.After(c.now) {
		began = c.now
	}
	c.sched.Started(t.slot, began)
	wait := &c.waits[api.LaneOf(s.Summary.Kind, s.spec)]
	*wait += (began.Sub(t.due) - *wait) / 8
	c.countWait(s.job.Summary.Queue, began.Sub(t.due))
	c.out.lazy = append(c.out.lazy, t)
	c.countLateStart(t)
	c.markRunning(s, at)
}

// markRunning keeps the first start of what was retried.
func (c *Cluster) markRunning(s *stage, at *timestamppb.Timestamp) {
	if s.Summary.State == pending {
		s.Summary.State, s.Summary.StartedAt = running, cmp.Or(s.Summary.StartedAt, at)
	}
	if j := s.job; j.Summary.State == pending {
		j.Summary.State, j.Summary.StartedAt = running, cmp.Or(j.Summary.StartedAt, at)
		c.out.lazy = append(c.out.lazy, j)
		c.tellDependents(j)
	}
}

// settle ends a task's attempt with a result, and decides what becomes of the task, its stage and its job.
func (c *Cluster) settle(t *task, result *api.Result) {
	s, attempt, stopping := t.stage, t.attempt(), t.Stopping
	if stopping == "" && result.Cause != api.Cause_CAUSE_NOT_STARTED {
		c.sched.Judged(t.slot, !result.Succeeded())
	}
	c.countEnd(t, result.Usage)
	c.release(t)
	t.Stopping = ""
	t.discount(result)
	switch {
	case result.Cause == api.Cause_CAUSE_NOT_STARTED && s.kind == onDemand: // Its master must hear of it.
	case result.Cause == api.Cause_CAUSE_NOT_STARTED:
		t.Summary.Attempts = t.Summary.Attempts[:len(t.Summary.Attempts)-1]
	case stopping == "":
		if result.Cause == api.Cause_CAUSE_STOPPED {
			result.Cause = api.Cause_CAUSE_LOST
		}
		c.blame(t, attempt, result)
	case result.Cause == api.Cause_CAUSE_STOPPED:
		result.Reason = stopping
	}
	attempt.Result = result
	if result.FailedFilesBytes > 0 {
		c.setFailedFiles(t, attempt.Id)
	}
	s.Summary.Usage = api.SumUsage(s.Summary.Usage, charge(result.Usage, t.size()))
	if result.LogCut && result.Succeeded() {
		s.Summary.CutLogs++
	}
	c.saveTask(t)

	switch {
	case s.Stopping != undecided && result.Succeeded():
		c.finish(t, succeeded)
	case s.Stopping == succeeded:
		c.settleDismissed(t, attempt)
	case s.Stopping != undecided:
		c.finish(t, s.Stopping)
	case s.kind == onDemand:
		c.settleOnDemand(t, result)
	case t.Cancelled && !result.Succeeded(), t.Summary.Index >= s.spec.Count:
		c.finish(t, cancelled)
	case s.kind.isGang():
		c.settleMember(t, attempt)
	default:
		c.settleTask(t, attempt)
	}
	if t.Summary.State == succeeded {
		c.setFailedFiles(t, nil)
	}
	c.closeIfDone(s)
	if s.ended() {
		c.advance(s.job)
	}
}

func (c *Cluster) settleTask(t *task, attempt *api.Attempt) {
	state, wait := t.stage.judge(&t.Tries, attempt)
	switch state {
	case failed:
		c.fail(t, attempt.Result)
	case pending:
		c.setState(t, pending)
		if t.stage.kind == master {
			c.dropMastersRoom(t.stage.job)
		}
		last := t.last()
		c.after(wait, func() {
			if t.Summary.State == pending && t.last() == last && t.attempt() == nil {
				c.requeue(t)
			}
		})
	default:
		c.finish(t, state)
	}
}

// settleMember ends the attempt of a gang's member. When one must run again, they all do.
func (c *Cluster) settleMember(t *task, attempt *api.Attempt) {
	s, name := t.stage, taskName(t.stage.spec.Name, t.Summary.Index)
	state := pending
	if !s.Regrouping {
		failures := s.Tries.GetFailures()
		state, _ = s.judge(&s.Tries, attempt)
		s.Retrying = s.Tries.GetFailures() > failures
	}
	ranAlready := mayHaveRun(attempt) || s.Summary.Tasks.Succeeded > 0
	if state == pending && (attempt.Stuck || (s.spec.NoRerun && !s.Retrying && ranAlready)) {
		state = failed
		attempt.Result.Reason = "its gang would have to start again, and cannot: " + cmp.Or(attempt.Result.Reason, "another member was lost")
	}
	switch {
	case state == pending:
		c.setState(t, pending)
		c.regroup(s, fmt.Sprintf("%s ended, so the gang starts again", name))
	case state == failed:
		c.fail(t, attempt.Result)
		c.stopStage(s, cancelled, fmt.Sprintf("%s failed, and a gang fails as one", name))
	case s.kind == ledGang && t.Summary.Index == 0:
		c.finish(t, succeeded)
		c.stopStage(s, succeeded, "the gang's leader finished")
	default:
		c.finish(t, succeeded)
	}
}

// regroup stops a gang's members, and offers them all again when the last has stopped.
func (c *Cluster) regroup(s *stage, reason string) {
	if !s.Regrouping {
		s.Regrouping = true
		for _, index := range sortedKeys(s.tasks) {
			if t := s.tasks[index]; t.attempt() != nil {
				c.stop(t, reason)
			} else {
				c.setState(t, pending)
				c.save(t)
			}
		}
	}
	if s.held > 0 {
		return
	}
	s.Regrouping = false
	c.after(backoff(s.Tries), func() {
		if s.Stopping == undecided {
			c.offer(s)
		}
	})
}

// judge counts an ended attempt, and says whether its task has succeeded, has failed, or is to run again after a wait.
func (s *stage) judge(counted **record.Tries, attempt *api.Attempt) (api.State, time.Duration) {
	result := attempt.Result
	switch {
	case attempt.Stuck:
		return failed, 0 // another attempt would overlap it
	case result.Succeeded() && !s.kind.isService():
		return succeeded, 0
	case result.Cause == api.Cause_CAUSE_STOPPED && s.spec.NoRerun && attempt.StartedAt != nil && !s.kind.isService():
		result.Reason += "; it says `rerun: false`, so it is not run again"
		return failed, 0
	case result.Cause == api.Cause_CAUSE_NOT_STARTED, result.Cause == api.Cause_CAUSE_STOPPED:
		return pending, 0
	}
	if *counted == nil {
		*counted = &record.Tries{}
	}
	tries := *counted
	tries.Streak++
	if result.Usage.GetWallTime().AsDuration() >= steadyAfter {
		tries.Streak = 1
	}
	switch lost := s.lostThroughNoFault(result); {
	case result.Cause == api.Cause_CAUSE_NO_SPACE:
		tries.TooLarge = 0
	case result.Cause == api.Cause_CAUSE_TOO_LARGE:
		tries.TooLarge++
	case lost && s.spec.NoRerun && mayHaveRun(attempt):
		result.Reason += "; it says `rerun: false`, so it is not run again"
		return failed, 0
	case lost && attempt.StartedAt != nil:
		tries.Losses++
	case result.Cause == api.Cause_CAUSE_NODE_FAULT && s.spec.Image != "" && !s.kind.isService() &&
		tries.Streak >= maxFalseStarts+tries.Failures+tries.Losses:
		result.Reason += fmt.Sprintf("; it failed to start %d times in a row, so check the reference and that the nodes can reach its registry", maxFalseStarts)
		return failed, 0
	case !lost:
		tries.Failures++
	}
	if s.exhausted(tries) {
		return failed, 0
	}
	return pending, backoff(tries)
}

// mayHaveRun reports whether the command may have started. A lost attempt counts, since its node cannot be asked.
func mayHaveRun(attempt *api.Attempt) bool {
	return attempt.StartedAt != nil || attempt.Result.Cause == api.Cause_CAUSE_LOST
}

// lostThroughNoFault reports whether an attempt ended for a reason outside its task. A master that a signal killed counts.
func (s *stage) lostThroughNoFault(result *api.Result) bool {
	killed := result.Cause == api.Cause_CAUSE_EXITED && result.ExitCode > 128
	return result.Cause == api.Cause_CAUSE_LOST || result.Cause == api.Cause_CAUSE_NODE_FAULT || (s.kind == master && killed)
}

func (s *stage) exhausted(tries *record.Tries) bool {
	switch {
	case s.kind.isService():
		return false
	case tries.TooLarge >= maxTooLarge:
		return true
	case s.Summary.Kind == api.StageKind_STAGE_KIND_CLEANUP:
		return tries.Failures+tries.Losses >= cleanupTries
	default:
		return tries.Failures > s.spec.Retries || tries.Losses > maxLosses
	}
}

// backoff is nothing after a first failure, and doubles from a quarter of a second with each further one.
func backoff(tries *record.Tries) time.Duration {
	if tries.GetStreak() < 2 {
		return 0
	}
	return min(maxBackoff, time.Second/4<<min(tries.Streak-2, 10))
}

// blame tells the blacklist how an attempt ended. It is not called for one that the RM itself stopped.
func (c *Cluster) blame(t *task, attempt *api.Attempt, result *api.Result) {
	s := t.stage
	evidence := blacklist.Result{
		Job: s.job.id, Stage: int(s.Summary.Number), Task: taskName(s.spec.Name, t.Summary.Index),
		User: s.job.Summary.User, Node: attempt.Node, Reason: result.Reason, Ran: result.Usage.GetWallTime().AsDuration(),
		Retry: attempt.Number > 1,
	}
	switch cause := result.Cause; {
	case result.Succeeded():
		evidence.Kind = blacklist.Succeeded
	case cause == api.Cause_CAUSE_EXITED, cause == api.Cause_CAUSE_BAD_JOB:
		evidence.Kind = blacklist.Failed
	case cause == api.Cause_CAUSE_NODE_FAULT:
		evidence.Kind = blacklist.NodeFault
	default:
		return // It passed a limit of its own, or was lost.
	}
	if !result.Succeeded() && s.demand != nil {
		evidence.Choices = c.sched.Choices(s.demand, attempt.Node, blacklist.ManyChoices)
	}
	c.blacklist.Record(evidence, c.now)
}

// resultByRM is a result that the RM gives an attempt when its node cannot.
func (c *Cluster) resultByRM(cause api.Cause, reason string) *api.Result {
	return &api.Result{Cause: cause, ExitCode: api.NoExitCode, Reason: reason, EndedAt: timestamppb.New(c.now)}
}
