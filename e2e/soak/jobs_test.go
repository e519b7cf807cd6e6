package soak

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

// job is one that was submitted. id is 0 if the RM refused it.
type job struct {
	id        uint64
	spec      *api.JobSpec
	cancelled bool
	end       *api.Job
	changes
	// application is nil for other jobs.
	application *application
}

// prelude has a task record in the ledger, with the host's uptime, where it starts, that it still runs, and how it ends.
const prelude = `
note() { read -r now _ </proc/uptime; echo "$RUNG_STAGE $RUNG_INDEX $RUNG_ATTEMPT $now $*" >>"$LEDGER/$RUNG_JOB"; }
tick() { sleep 0.25; note runs; }
finish() { note $1; exit $1; }
note start $RUNG_NODE $(stat -c %d .) $RUNG_DEVICES
`

// script writes its attempt's number as its output. A reducer also checks its inputs, and exits with 99 if they are wrong.
const script = prelude + `
echo working
[ -z "$RUNG_JOB_DIR" ] || echo kept >"$RUNG_JOB_DIR/$RUNG_INDEX" || finish 28
while [ $((TICKS -= 1)) -ge 0 ]; do tick; done
[ $RUNG_STAGE != reduce ] || [ "$(cat "$RUNG_IN"/map/*/attempt | grep -c '^attempt [0-9]*$')" = $MAPS ] || finish 99
echo attempt $RUNG_ATTEMPT >"$RUNG_OUT/attempt" || finish 28
[ $((RUNG_INDEX + RUNG_ATTEMPT)) != $FAIL ] || finish 3
finish 0`

// longTicks take four seconds.
const longTicks = "16"

func someWork(dice *rand.Rand) map[string]string {
	return map[string]string{"TICKS": []string{"0", "1", "4", longTicks}[dice.IntN(4)], "FAIL": fmt.Sprint(dice.IntN(12))}
}

func (s *soak) stage(name string, count uint32, dice *rand.Rand) *api.StageSpec {
	return &api.StageSpec{
		Name: name, Count: count, Command: []string{"/bin/sh", "-c", script},
		Size:    api.NewRoom(resource.Room{CPU: 250, Memory: 64 * resource.MiB}),
		Mounts:  []*api.Mount{{Path: s.ledger.Dir, Writable: true}},
		Env:     someWork(dice),
		Retries: dice.Uint32N(2),
	}
}

func (s *soak) newSpec(dice *rand.Rand) *api.JobSpec {
	first := s.stage("map", 1+dice.Uint32N(8), dice)
	spec := &api.JobSpec{Name: fmt.Sprint("soak-", len(s.jobs)), Stages: []*api.StageSpec{first}}
	switch dice.IntN(7) {
	case 0:
		first.NoRerun, first.Retries = true, 0
	case 1:
		first.Gang = true
	case 2:
		reduce := s.stage("reduce", 2, dice)
		reduce.Inputs, reduce.Env["MAPS"] = []string{"map/*/attempt"}, fmt.Sprint(first.Count)
		spec.Stages = append(spec.Stages, reduce)
	case 3:
		first.Count, first.Size.Gpus = min(first.Count, 5), 1
	case 4:
		first.Size.Millicores, first.JobDirBytes = 1000, int64(resource.MiB)
	}
	if dice.IntN(2) == 0 {
		spec.Cleanup = s.stage("cleanup", 1, dice)
		spec.Cleanup.Retries, spec.Cleanup.Env["TICKS"] = 0, "0"
	}
	return spec
}

func (s *soak) submitUntil(ctx context.Context, dice *rand.Rand) {
	defer s.release(0)
	for ; ctx.Err() == nil; pause(dice, time.Second) {
		j := &job{spec: s.newSpec(dice)}
		var err error
		if len(s.jobs)%8 == 1 {
			err = s.startApplication(j, dice)
		} else {
			j.id, err = s.client.Start(context.WithoutCancel(ctx), j.spec)
		}
		if err != nil && status.Code(err) != codes.ResourceExhausted {
			s.T.Errorf("%s was neither taken nor refused for want of room: %v", j.spec.Name, err)
		}
		s.jobs = append(s.jobs, j)
		if s.release(2); j.id != 0 && dice.IntN(3) == 0 {
			s.change(j, dice)
		}
		if victim := s.jobs[max(0, len(s.jobs)-2)]; dice.IntN(8) == 0 && victim.id != 0 {
			victim.cancelled = true
			if _, err := s.client.Cancel(context.WithoutCancel(ctx), &api.CancelRequest{Job: victim.id}); err != nil {
				s.T.Errorf("cancelling job %d: %v", victim.id, err)
			}
		}
	}
}

func (s *soak) awaitJobs() {
	for _, j := range s.jobs {
		if j.id == 0 || j.end != nil {
			continue
		}
		ctx, cancel := context.WithTimeout(context.Background(), 2*testenv.Patience)
		var err error
		if j.end, err = s.client.Wait(ctx, j.id); err != nil {
			s.T.Fatalf("job %d was acknowledged and did not end: %v\n%s%s", j.id, err, s.Rung("why", fmt.Sprint(j.id)).Stdout, s.Rung("nodes").Stdout)
		}
		cancel()
	}
}
