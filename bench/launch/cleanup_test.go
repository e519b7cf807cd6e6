package launch

import (
	"fmt"
	"net"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/bench/measure"
	"github.com/rung/rung/internal/testenv"
)

const queued = 10_000

// tiny lets a few hundred tasks run at once.
func tiny(stage *api.StageSpec) *api.StageSpec {
	stage.Size = &api.Room{Millicores: 10, MemoryBytes: 16 << 20}
	stage.Burst = true
	return stage
}

// withCleanup is a job whose task goes ahead of the queue, so that its cleanup falls due while the queue is deep.
func withCleanup(stage *api.StageSpec) *api.JobSpec {
	job := measure.Job(stage)
	job.Priority, job.Cleanup = 1, &api.StageSpec{Command: []string{measure.True}}
	return job
}

// delay runs from the end of a job's last task to the start of its cleanup, both as their inits saw them.
func delay(r *measure.Rig, job uint64) float64 {
	due := r.Attempt(job, "main").Result.EndedAt.AsTime()
	return measure.Millis(r.Attempt(job, "cleanup").StartedAt.AsTime().Sub(due))
}

func reportDelays(when string, sample func(i int) float64) {
	delays := make([]float64, *samples)
	for i := range delays {
		delays[i] = sample(i)
	}
	what := fmt.Sprintf("a cleanup's delay %s, p99 (median %.1f)", when, measure.Median(delays))
	measure.Report(what, measure.Percentile(delays, 99), "ms", measure.AtMost(50))
}

func mustBeQueued(r *measure.Rig, job uint64, count int) {
	now, err := r.API.Job(r.T.Context(), job)
	if measure.Check(r.T, err); int(now.Tasks.Pending) < count {
		r.T.Fatalf("only %d tasks were still queued", now.Tasks.Pending)
	}
}

// BenchmarkCleanup keeps the node's room and its cores full with tasks that do nothing but launch.
func BenchmarkCleanup(b *testing.B) {
	r := measure.NewRig(b, "")
	load := r.Start(measure.Job(measure.Stage(100*queued, measure.True)))
	ending := func(command string, want api.State) func(int) float64 {
		return func(int) float64 { return delay(r, r.Await(r.Start(withCleanup(measure.Stage(1, command))), want).Id) }
	}
	reportDelays("after success", ending(measure.True, api.State_STATE_SUCCEEDED))
	reportDelays("after failure", ending("/bin/false", api.State_STATE_FAILED))
	reportDelays("after cancel", func(int) float64 {
		job := r.Start(withCleanup(measure.Stage(1, "sleep", "600")))
		awaitStart(r, job)
		r.Cancel(job)
		return delay(r, job)
	})
	mustBeQueued(r, load, queued)
}

func awaitStart(r *measure.Rig, job uint64) {
	testenv.Eventually(r.T, "the task to start", func() bool { return r.Attempt(job, "main").GetStartedAt() != nil })
}

// BenchmarkCleanupBesideStuckLaunches has all the work wait for a registry that never answers.
func BenchmarkCleanupBesideStuckLaunches(b *testing.B) {
	r := measure.NewRig(b, "")
	jobs := make([]uint64, *samples)
	for i := range jobs {
		jobs[i] = r.Start(withCleanup(tiny(measure.Stage(1, "sleep", "600"))))
		awaitStart(r, jobs[i])
	}
	registry, err := net.Listen("tcp", "127.0.0.1:0")
	measure.Check(b, err)
	defer registry.Close()
	stage := tiny(measure.Stage(2*queued, measure.True))
	stage.Image, stage.Size.Millicores = registry.Addr().String()+"/stuck", 100
	load := r.Start(measure.Job(stage))
	pull, err := registry.Accept()
	measure.Check(b, err)
	defer pull.Close()
	reportDelays("beside stuck launches", func(i int) float64 {
		r.Cancel(jobs[i])
		return delay(r, jobs[i])
	})
	mustBeQueued(r, load, queued)
	if r.Attempt(load, "main").GetResult() != nil {
		b.Fatal("the launches did not stay stuck")
	}
}

// BenchmarkCleanupInOneLane is the baseline. One user's work of one priority is first in, first out, so a cleanup
// that is submitted as work waits as it would in a launcher with no other lane.
func BenchmarkCleanupInOneLane(b *testing.B) {
	r := measure.NewRig(b, "")
	r.Start(measure.Job(measure.Stage(queued, measure.True)))
	cleanup := r.Complete(measure.Job(measure.Stage(1, measure.True)))
	waited := r.Attempt(cleanup.Id, "main").StartedAt.AsTime().Sub(cleanup.SubmittedAt.AsTime())
	measure.Report("a cleanup's delay in one first-in-first-out lane", measure.Millis(waited), "ms")
}
