package cluster_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/cluster"
)

const (
	exitedCause    = api.Cause_CAUSE_EXITED
	nodeFaultCause = api.Cause_CAUSE_NODE_FAULT
)

func TestEachKindOfFailureGetsItsNumberOfTries(t *testing.T) {
	for name, c := range map[string]struct {
		stage   *api.StageSpec
		cause   api.Cause
		started bool
		want    int
	}{
		"its own":                     {&api.StageSpec{}, exitedCause, true, 1},
		"its own, with retries":       {&api.StageSpec{Retries: 2}, exitedCause, true, 3},
		"the node's":                  {&api.StageSpec{}, nodeFaultCause, true, 4},
		"the node's, with no rerun":   {&api.StageSpec{NoRerun: true}, nodeFaultCause, true, 1},
		"the node's, before a start":  {&api.StageSpec{NoRerun: true}, nodeFaultCause, false, 30},
		"an image that no node pulls": {&api.StageSpec{Image: "registry.invalid/app"}, nodeFaultCause, false, 10},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			next := s.take
			if c.started {
				next = s.start
			}
			job := s.submit(c.stage, false)
			if got := s.tries(job, next, c.cause); got != c.want {
				t.Fatalf("%d tries, want %d", got, c.want)
			}
			if c.want < 30 {
				s.endedAs(job, api.State_STATE_FAILED, "the node's reason")
			}
		})
	}
}

func TestWhyGivesTheReasonOfATaskThatBacksOff(t *testing.T) {
	s := newScene(t)
	job := s.submit(&api.StageSpec{}, false)
	s.end(s.take(), nodeFaultCause, api.NoExitCode)
	s.end(s.take(), nodeFaultCause, api.NoExitCode)
	if why := strings.Join(s.Why(job, s.now).GetLines(), "\n"); !strings.Contains(why, "main/0 on n1: the node's reason") {
		t.Error(why)
	}
}

func TestACleanupWaitsForAStoppingAttemptButNotForAStuckOne(t *testing.T) {
	s := newScene(t)
	job := s.submit(&api.StageSpec{}, true)
	work := s.start()
	s.must(s.Cancel(job, "", "ada", s.now))
	if s.pass(time.Minute, true); len(s.stopped) != 1 || len(s.assigned) != 0 {
		t.Fatalf("%d stops and %d assignments while the attempt runs", len(s.stopped), len(s.assigned))
	}
	s.report(&api.Report{Stuck: []*api.AttemptID{work.Id}})
	cleanup := s.start()
	if cleanup.Kind != api.StageKind_STAGE_KIND_CLEANUP || cleanup.Outcome != api.State_STATE_CANCELLED || !cleanup.Reserved {
		t.Errorf("got %v with %v", cleanup.Order, cleanup.Assignment)
	}
	s.end(cleanup, exitedCause, 0)
	s.endedAs(job, api.State_STATE_CANCELLED, "ada")
}

func TestACleanupHasThreeTriesWhoeversTheFault(t *testing.T) {
	for _, cause := range []api.Cause{exitedCause, nodeFaultCause} {
		s := newScene(t)
		job := s.submit(&api.StageSpec{}, true)
		s.end(s.start(), exitedCause, 0)
		if got := s.tries(job, s.start, cause); got != 3 {
			t.Errorf("%v: %d tries", cause, got)
		}
		s.endedAs(job, api.State_STATE_FAILED, "cleanup failed")
	}
}

func TestAfterARestartAReportedAttemptStandsAndAnotherIsReplaced(t *testing.T) {
	s := newScene(t)
	job := s.submit(&api.StageSpec{Count: 2, NoRerun: true}, false)
	kept, void := s.take(), s.take()
	s.restartRM()
	s.connect(kept)
	again := s.take()
	if again.Id.Index != void.Id.Index || again.Id.Serial <= void.Id.Serial || again.Number != 1 {
		t.Errorf("%v replaced %v", again.Order, void.Order)
	}
	s.end(void, exitedCause, 1)
	s.end(kept, exitedCause, 0)
	s.end(again, exitedCause, 0)
	s.endedAs(job, api.State_STATE_SUCCEEDED, "")
}

func TestAfterARebootATaskThatMayHaveRunIsNotRerunAgainstItsWish(t *testing.T) {
	s := newScene(t)
	job := s.submit(&api.StageSpec{NoRerun: true}, false)
	s.take()
	s.boot = "second"
	s.connect()
	s.endedAs(job, api.State_STATE_FAILED, "rebooted")
}

func TestAHelloThatWasOvertakenVoidsNothing(t *testing.T) {
	s := newScene(t)
	s.link++
	overtaken := s.link
	s.connect()
	job := s.submit(&api.StageSpec{NoRerun: true}, false)
	running := s.take()
	if s.Connect(overtaken, s.hello(), "/rack", s.now) == nil {
		t.Error("the old hello was taken")
	}
	s.end(running, exitedCause, 0)
	s.endedAs(job, api.State_STATE_SUCCEEDED, "")
}

func TestTimeInWhichTheRMWasFrozenLosesNoNode(t *testing.T) {
	s := newScene(t)
	job := s.submit(&api.StageSpec{NoRerun: true}, false)
	running := s.start()
	s.now = s.now.Add(time.Hour)
	s.flush()
	s.end(running, exitedCause, 0)
	s.endedAs(job, api.State_STATE_SUCCEEDED, "")
}

func TestOnlyABusyRMLetsTheNewsOfAStartWait(t *testing.T) {
	s := newScene(t)
	s.submit(&api.StageSpec{Count: 2000, MaxRunning: 1}, false)
	delays := map[uint32]int{}
	for range 1100 {
		next := s.take()
		delays[next.StartDelayMillis]++
		s.end(next, exitedCause, 0)
	}
	s.end(s.take(), nodeFaultCause, 1)
	again := s.take()
	if again.Number != 2 || again.StartDelayMillis != 0 {
		t.Errorf("the attempt after a failure is %v", again.Order)
	}
	s.pass(2*time.Second, true)
	s.end(again, exitedCause, 0)
	if calm := s.take().StartDelayMillis; delays[0] != 1000 || delays[1000] != 100 || calm != 0 {
		t.Errorf("assignments by their delay: %v, and %d after a lull", delays, calm)
	}
}

func TestAStageKeepsItsStartThroughARestart(t *testing.T) {
	s := newScene(t)
	id := s.submit(&api.StageSpec{}, false)
	began := s.now
	s.start()
	s.pass(2*time.Second, true)
	s.restartRM()
	if job, _ := s.Job(id, 0); !job.Stages[0].StartedAt.AsTime().Equal(began) {
		t.Errorf("got %v", job.Stages[0])
	}
}

func TestAnAttachedMasterRunsNoTaskAndItsJobEndsWithoutIt(t *testing.T) {
	s := newScene(t)
	spec := &api.JobSpec{Attached: true, Stages: []*api.StageSpec{{Master: true, Command: []string{"driver"}}}}
	s.must(jobspec.Normalize(spec))
	reply, err := s.Submit(cluster.Submission{User: "ada", RequestID: "request", Spec: spec}, s.now)
	s.must(err)
	s.pass(30*time.Second, true)
	s.restartRM()
	s.connect()
	s.pass(2*time.Minute, true)
	s.endedAs(reply.Job, api.State_STATE_CANCELLED, "went away")
}
