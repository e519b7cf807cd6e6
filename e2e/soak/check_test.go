package soak

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/yarn/app"
)

// check holds the ledger against the RM, and returns how many attempts started.
func (s *soak) check() int {
	known := map[string][]uint64{}
	for j, err := range s.client.Jobs(context.Background(), &api.ListJobsRequest{}) {
		if err != nil {
			s.T.Fatal(err)
		}
		known[j.Name] = append(known[j.Name], j.Id)
	}
	var all []*deed
	for _, j := range s.jobs {
		if ids := known[j.spec.Name]; (j.id == 0) != (len(ids) == 0) || len(ids) > 1 || (len(ids) == 1 && ids[0] != j.id) {
			s.T.Errorf("%s was acknowledged as job %d, and the RM has it as %v", j.spec.Name, j.id, ids)
		}
		if j.id != 0 {
			deeds := s.deeds(j.id)
			s.checkTasks(j, deeds)
			s.checkOrder(j, deeds)
			s.checkChanges(j, deeds)
			s.checkApplication(j, deeds)
			all = slices.AppendSeq(all, maps.Values(deeds))
		}
	}
	all = slices.DeleteFunc(all, func(d *deed) bool { return d.recorded == nil }) // checkOrder has reported those.
	for _, a := range s.agents {
		here := slices.DeleteFunc(slices.Clone(all), func(d *deed) bool { return d.node != a.Name })
		s.checkRoom(a, here)
		s.checkDisks(a, here)
	}
	return len(all)
}

func (s *soak) checkTasks(j *job, deeds map[attemptName]*deed) {
	if j.end.State == api.State_STATE_CANCELLED && !j.cancelled {
		s.T.Errorf("nobody cancelled job %d", j.id)
	}
	outputs := s.T.TempDir()
	defer os.RemoveAll(outputs)
	fetched := s.client.Get(context.Background(), j.id, outputs)
	if status.Code(fetched) == codes.NotFound {
		fetched = nil // A job may be cancelled before any task succeeds. Each task is checked below to have had no output.
	}
	if fetched != nil && (status.Code(fetched) != codes.DataLoss || s.seen["damage a blob"] == 0) {
		s.T.Errorf("the outputs of job %d: %v", j.id, fetched)
	}
	for _, stage := range j.end.Stages {
		for task, err := range s.client.Tasks(context.Background(), &api.ListTasksRequest{Job: j.id, Stage: stage.Name}) {
			if err != nil {
				s.T.Fatal(err)
			}
			s.checkAttempts(j, task, deeds)
			if j.application != nil {
				continue // Its sidecar decides what the exit codes mean.
			}
			want := s.checkTask(j, task, deeds)
			if got, _ := os.ReadFile(filepath.Join(outputs, stage.Name, fmt.Sprint(task.Index), "attempt")); fetched == nil && string(got) != want {
				s.T.Errorf("job %d has the output %q for %v", j.id, got, task)
			}
		}
	}
}

// checkAttempts gives each deed the RM's word on it, and holds that the RM gave up none while it heard no node (promise 4).
// It may give up one that it has asked to stop.
func (s *soak) checkAttempts(j *job, task *api.Task, deeds map[attemptName]*deed) {
	mayBeStopped := j.cancelled || j.spec.Stages[0].Gang || j.application != nil && task.Stage != app.MasterStage
	for _, attempt := range task.Attempts {
		if did := deeds[attemptName{task.Stage, task.Index, attempt.Number}]; did != nil {
			did.recorded = attempt
		}
		s.checkNotHeld(j, task, attempt)
		for _, outage := range s.outages {
			switch ended := attempt.Result.GetEndedAt().AsTime(); {
			case declaredLost(attempt.Result) && outage.holds(ended) && !mayBeStopped:
				s.T.Errorf("job %d: the RM heard no node, and gave up %v", j.id, attempt)
			case attempt.Result.Succeeded() && attempt.StartedAt.AsTime().Before(outage.from) && ended.After(outage.from):
				s.saw(outlivedOutage)
			}
		}
	}
}

// checkTask returns the output that the task should have.
func (s *soak) checkTask(j *job, task *api.Task, deeds map[attemptName]*deed) (output string) {
	for _, attempt := range task.Attempts {
		did, result := deeds[attemptName{task.Stage, task.Index, attempt.Number}], attempt.Result
		// A shell that could not begin, on a full disk, has a code of its own.
		if noted := did != nil && did.exit != ""; result.GetCause() == api.Cause_CAUSE_EXITED &&
			((noted && did.exit != fmt.Sprint(result.ExitCode)) || (!noted && result.ExitCode == 0) || result.ExitCode == 99) {
			s.T.Errorf("job %d: %v is on record, and the attempt did %+v", j.id, attempt, did)
		}
		if output = ""; result.Succeeded() && task.State == api.State_STATE_SUCCEEDED {
			output = fmt.Sprintf("attempt %d\n", attempt.Number)
		}
	}
	switch owed := task.Stage == "cleanup" && len(deeds) > 0; {
	case !task.State.Ended(), task.State == api.State_STATE_SUCCEEDED && output == "":
		s.T.Errorf("job %d ended with %v", j.id, task)
	case owed && len(task.Attempts) == 0:
		s.T.Errorf("job %d ran, and its cleanup did not", j.id)
	case task.State != api.State_STATE_SUCCEEDED && j.end.State == api.State_STATE_SUCCEEDED:
		s.T.Errorf("job %d succeeded with %v", j.id, task)
	}
	return output
}

// checkOrder finds attempts that ran side by side, or again, where they may not. Every task has a writable mount, so
// one that was lost has been paused before another starts, unless it says rerun: false (promises 2 and 3).
func (s *soak) checkOrder(j *job, deeds map[attemptName]*deed) {
	for name, did := range deeds {
		if did.recorded == nil {
			s.T.Errorf("job %d: attempt %v ran, and is not on record", j.id, name)
			continue
		}
		for laterName, later := range deeds {
			again := laterName.stage == name.stage && laterName.index == name.index && laterName.number > name.number
			follows := again || (laterName.stage == "cleanup" && name.stage != "cleanup")
			noRerun, lost := name.stage == "map" && j.spec.Stages[0].NoRerun, declaredLost(did.recorded.Result)
			switch {
			case again && noRerun:
				s.T.Errorf("job %d: %v says rerun: false, and ran again", j.id, name)
			case follows && later.began < did.ended && (!lost || !noRerun):
				s.T.Errorf("job %d: %v began while %v ran, which is on record as %v", j.id, laterName, name, did.recorded)
			case again && lost:
				s.saw(replacedAWriter)
			}
		}
	}
}

// declaredLost is true only if the node fell silent. A node that lost a record must have killed the attempt first.
func declaredLost(result *api.Result) bool {
	return result.GetCause() == api.Cause_CAUSE_LOST && strings.Contains(result.Reason, "silent")
}
