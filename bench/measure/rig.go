package measure

import (
	"fmt"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/e2e/harness"
)

// Settings describes a Rig.
const Settings = "an RM and an agent as separate processes with default settings; room for 4 CPU and 8GiB; tasks of 1 CPU and 1GiB"

// Slots is how many tasks of the default size fill a Rig's node.
const Slots = 4

// Rig is an RM, one agent and a client.
type Rig struct {
	*harness.Cluster
	RM, Agent *harness.Daemon
	API       *client.Client
	// Image is what the loads of True run in. Empty means the host's files.
	Image string
}

// NewRig starts the daemons. The agent gets the text of a configuration file, and further flags.
func NewRig(t testing.TB, config string, args ...string) *Rig {
	r := &Rig{Cluster: harness.New(t)}
	r.RM = r.StartRM("")
	r.Agent = r.StartAgent("node", config, args...)
	r.API = r.Client()
	return r
}

// Stage is count tasks of the default size.
func Stage(count int, command ...string) *api.StageSpec {
	return &api.StageSpec{Name: "main", Count: uint32(count), Command: command}
}

// Job has one stage.
func Job(stage *api.StageSpec) *api.JobSpec { return &api.JobSpec{Stages: []*api.StageSpec{stage}} }

// Start submits a job.
func (r *Rig) Start(spec *api.JobSpec) uint64 {
	r.T.Helper()
	job, err := r.API.Start(r.T.Context(), spec)
	Check(r.T, err)
	return job
}

// Await waits for a job's end, which must be in that state.
func (r *Rig) Await(job uint64, want api.State) *api.Job {
	r.T.Helper()
	ended, err := r.API.Wait(r.T.Context(), job)
	Check(r.T, err)
	if ended.State != want {
		r.T.Fatalf("job %d %s, want %s: %s", job, ended.State.Word(), want.Word(), ended.Reason)
	}
	return ended
}

// Complete takes a job from its submission to a durable success.
func (r *Rig) Complete(spec *api.JobSpec) *api.Job {
	r.T.Helper()
	return r.Await(r.Start(spec), api.State_STATE_SUCCEEDED)
}

// Cancel cancels a job, and waits for its end.
func (r *Rig) Cancel(job uint64) {
	r.T.Helper()
	_, err := r.API.Cancel(r.T.Context(), &api.CancelRequest{Job: job})
	Check(r.T, err)
	r.Await(job, api.State_STATE_CANCELLED)
}

// Attempt is the latest attempt of the first task of a job's stage, or nil.
func (r *Rig) Attempt(job uint64, stage string) *api.Attempt {
	r.T.Helper()
	task, err := r.API.Task(r.T.Context(), job, stage, 0)
	Check(r.T, err)
	return client.Latest(task)
}

// In returns the same rig, with its loads in an image.
func (r *Rig) In(image string) *Rig {
	in := *r
	in.Image = image
	return &in
}

func (r *Rig) trivialJob(count int) *api.JobSpec {
	stage := Stage(count, True)
	stage.Image = r.Image
	return Job(stage)
}

// ArrayRate is the tasks a second of one job.
func (r *Rig) ArrayRate(count int) float64 {
	r.T.Helper()
	var job *api.Job
	took := Time(func() { job = r.Complete(r.trivialJob(count)) })
	if int(job.Tasks.Succeeded) != count {
		r.T.Fatalf("%d of %d tasks succeeded", job.Tasks.Succeeded, count)
	}
	return float64(count) / took.Seconds()
}

// JobRate is the jobs a second when each has one task. Sixteen callers each submit one and wait for it.
// The jobs come from the users in turn, or else from root.
func (r *Rig) JobRate(count int, users ...*client.Client) float64 {
	r.T.Helper()
	if len(users) == 0 {
		users = []*client.Client{r.API}
	}
	return Rate(r.T, count, 16, func(i int) error {
		user := users[i%len(users)]
		job, err := user.Start(r.T.Context(), r.trivialJob(1))
		if err != nil {
			return fmt.Errorf("submit: %w", err)
		}
		ended, err := user.Wait(r.T.Context(), job)
		if err != nil {
			return err
		}
		return client.Failure(ended)
	})
}

// IdleLatencies times jobs of one task on the idle node, in milliseconds.
func (r *Rig) IdleLatencies(count int) []float64 {
	return Latencies(count, func() { r.Complete(r.trivialJob(1)) })
}
