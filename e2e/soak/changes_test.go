package soak

import (
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
)

// changes are the holds and updates of a job that the RM has acknowledged.
type changes struct {
	// held lasts from the answer to the hold until the call that releases it. onHold is set from the hold's call until then.
	held   span
	onHold bool
	// From these times on the job's first stage runs two tasks at a time, or each for a second.
	limitedAt, retimedAt time.Time
}

// change holds a job, or updates it. Its work may have ended already, and the RM's disk may be full.
func (s *soak) change(j *job, dice *rand.Rand) {
	var err error
	var since *time.Time
	switch ctx, roll := s.T.Context(), dice.IntN(4); {
	case roll < 2 || j.application != nil || j.spec.Stages[0].Gang:
		j.onHold, since = true, &j.held.from
		_, err = s.client.Hold(ctx, &api.HoldRequest{Job: j.id})
	case roll == 2:
		since = &j.limitedAt
		_, err = s.client.Update(ctx, &api.UpdateRequest{Job: j.id, Stage: "map", MaxRunning: new(uint32(2))})
	default:
		since = &j.retimedAt
		_, err = s.client.Update(ctx, &api.UpdateRequest{Job: j.id, Stage: "map", TimeLimit: durationpb.New(time.Second)})
	}
	switch status.Code(err) {
	case codes.OK:
		*since = time.Now()
	case codes.FailedPrecondition, codes.ResourceExhausted:
	default:
		s.T.Errorf("changing job %d: %v", j.id, err)
	}
}

// release ends the holds of all but the newest jobs.
func (s *soak) release(spared int) {
	for _, j := range s.jobs[:max(0, len(s.jobs)-spared)] {
		if !j.onHold {
			continue
		}
		j.onHold, j.held.to = false, time.Now()
		if _, err := s.client.Release(s.T.Context(), &api.JobRef{Job: j.id}); err != nil && status.Code(err) != codes.FailedPrecondition {
			s.T.Errorf("releasing job %d: %v", j.id, err)
		}
	}
}

func (s *soak) checkNotHeld(j *job, task *api.Task, attempt *api.Attempt) {
	if task.Stage != "cleanup" && !j.held.from.IsZero() && j.held.holds(attempt.AssignedAt.AsTime()) {
		s.T.Errorf("job %d was held, and got %v", j.id, attempt)
	}
}

// checkChanges holds the attempts that came after an update to the new limits.
func (s *soak) checkChanges(j *job, deeds map[attemptName]*deed) {
	if !j.held.from.IsZero() {
		s.saw(heldJobs)
	}
	for _, did := range deeds {
		if did.stage != "map" || did.recorded == nil {
			continue
		}
		after := func(update time.Time) bool { return !update.IsZero() && did.recorded.AssignedAt.AsTime().After(update) }
		if did.recorded.Result.GetCause() == api.Cause_CAUSE_TIME_LIMIT {
			s.saw(retimed)
		}
		if after(j.retimedAt) && did.exit != "" && j.spec.Stages[0].Env["TICKS"] == longTicks {
			s.T.Errorf("job %d: %v outlasted its new time limit", j.id, did.recorded)
		}
		if !after(j.limitedAt) {
			continue
		}
		running := 0
		for _, other := range deeds {
			if other.stage == "map" && other.ranAt(did.began) && !declaredLost(other.recorded.GetResult()) {
				running++
			}
		}
		if s.saw(limited); running > 2 {
			s.T.Errorf("job %d: %v was one of %d, after max_running became 2", j.id, did.recorded, running)
		}
	}
}
