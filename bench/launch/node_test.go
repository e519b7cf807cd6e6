package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/bench/measure"
	"github.com/rung/rung/client"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

func processField(b *testing.B, pid int, file, name string) float64 {
	return float64(harness.ProcessField(b, pid, file, name))
}

func megabytes(kib float64) float64 { return kib * 1024 / 1e6 }

func BenchmarkIdleAgent(b *testing.B) {
	// The span takes in the checks that run only once a minute.
	const warmUp, span = 2 * time.Second, 65 * time.Second
	agent := measure.NewRig(b, "").Agent
	pid := agent.Pid()
	time.Sleep(warmUp)
	before := agent.CPUTime()
	time.Sleep(span)
	measure.Report("an idle agent's CPU", 100*(agent.CPUTime()-before).Seconds()/span.Seconds(), "% core", measure.AtMost(0.5))
	measure.Report("an idle agent's own memory, without its program's file", megabytes(processField(b, pid, "status", "RssAnon")), "MB")
	measure.Report("the PSS of it and its spare sandboxes", megabytes(rungMemory(b, pid)), "MB")
}

// rungMemory is the PSS of the agent and of every init, in KiB. This PID namespace holds no others.
func rungMemory(b *testing.B, agent int) float64 {
	sum := processField(b, agent, "smaps_rollup", "Pss")
	names, err := filepath.Glob("/proc/[0-9]*/comm")
	measure.Check(b, err)
	for _, file := range names {
		if name, _ := os.ReadFile(file); string(name) == "rung-init\n" { // Other processes come and go.
			pid, err := strconv.Atoi(filepath.Base(filepath.Dir(file)))
			measure.Check(b, err)
			sum += processField(b, pid, "smaps_rollup", "Pss")
		}
	}
	return sum
}

func BenchmarkRunningTasks(b *testing.B) {
	const count = 200
	r := measure.NewRig(b, "")
	agent := r.Agent.Pid()
	memory, threads := processField(b, agent, "smaps_rollup", "Pss"), processField(b, agent, "status", "Threads")
	awaitRunning(r, r.Start(measure.Job(tiny(measure.Stage(count, "sleep", "600")))), count)
	time.Sleep(time.Second) // for the last inits to finish starting
	measure.Report("Rung's PSS for each of 200 running tasks", megabytes(rungMemory(b, agent)-memory)/count, "MB", measure.AtMost(2))
	measure.Report("the agent's threads with none running", threads, "")
	measure.Report("the agent's threads with 200 running", processField(b, agent, "status", "Threads"), "")
}

const spin = "sh -c 'while :; do :; done'"

const spinFor = 3 * time.Second

func spinner(millicores int64) *api.StageSpec {
	return &api.StageSpec{
		Command: []string{"sh", "-c", fmt.Sprintf("timeout --foreground %v %s; times", spinFor.Seconds(), spin)},
		Size:    &api.Room{Millicores: millicores, MemoryBytes: 64 << 20},
	}
}

// spinnerShare is the CPU that a spinner with half a core gets.
func spinnerShare(r *measure.Rig) float64 {
	stage := spinner(500)
	stage.Name = "main"
	return spun(r, r.Attempt(r.Complete(measure.Job(stage)).Id, "main"))
}

// spun is the CPU that a spinner got, by its own shell's account.
func spun(r *measure.Rig, attempt *api.Attempt) float64 {
	var text strings.Builder
	measure.Check(r.T, r.API.Logs(r.T.Context(), attempt.Id, &client.Outputs{Stdout: client.Output{To: &text}}, false))
	var used time.Duration
	for field := range strings.FieldsSeq(text.String()) {
		part, err := time.ParseDuration(field)
		measure.Check(r.T, err)
		used += part
	}
	return used.Seconds() / spinFor.Seconds()
}

func BenchmarkSpinner(b *testing.B) {
	r := measure.NewRig(b, "", "--cpu", fmt.Sprint(runtime.NumCPU()))
	measure.Report("a spinner with 0.5 CPU, alone", spinnerShare(r), "CPU", measure.AtLeast(0.45), measure.AtMost(0.55))
	beside := func(what string, count int, script string) {
		hogs := measure.Stage(count, "sh", "-c", script)
		hogs.Size, hogs.Burst = &api.Room{Millicores: 500, MemoryBytes: 256 << 20}, true
		job := r.Start(measure.Job(hogs))
		awaitRunning(r, job, count)
		measure.Report("the same beside "+what, spinnerShare(r), "CPU", measure.AtLeast(0.45))
		r.Cancel(job)
	}
	beside("hogs that fill the rest of the room and burst", 2*runtime.NumCPU()-1, "for i in 1 2 3 4; do "+spin+" & done; wait")
	beside("a hog that runs out of memory again and again", 1, "while :; do tail /dev/zero; done 2>/dev/null")
}

// BenchmarkCleanupBesideHogs has work that spins on every core of the host.
func BenchmarkCleanupBesideHogs(b *testing.B) {
	r := measure.NewRig(b, "", "--cpu", fmt.Sprint(runtime.NumCPU()))
	jobs := make([]uint64, *samples+1)
	for i := range jobs {
		job := withCleanup(tiny(measure.Stage(1, "sleep", "600")))
		if i == *samples {
			job.Cleanup = spinner(250)
		}
		jobs[i] = r.Start(job)
		awaitStart(r, jobs[i])
	}
	hogs := measure.Stage(1, "sh", "-c", fmt.Sprintf("for i in $(seq %d); do %s & done; wait", 4*runtime.NumCPU(), spin))
	hogs.Size, hogs.Burst = &api.Room{Millicores: 500, MemoryBytes: 256 << 20}, true
	awaitRunning(r, r.Start(measure.Job(hogs)), 1)
	reportDelays("beside hogs on every core", func(i int) float64 {
		r.Cancel(jobs[i])
		return delay(r, jobs[i])
	})
	r.Cancel(jobs[*samples])
	measure.Report("a cleanup that spins with 0.25 CPU, beside them", spun(r, r.Attempt(jobs[*samples], "cleanup")), "CPU", measure.AtLeast(0.225))
}

func BenchmarkFullDisk(b *testing.B) {
	disk := testenv.SmallDisk(b, 64*resource.MiB)
	r := measure.NewRig(b, "log_dir: "+disk)
	reaches := func(state api.NodeState) time.Duration {
		return measure.Time(func() {
			testenv.Eventually(b, "the node to be "+state.String(), func() bool {
				reply, err := r.API.ListNodes(b.Context(), &api.ListNodesRequest{})
				measure.Check(b, err)
				return reply.Nodes[0].State == state
			})
		})
	}
	// The second filling comes just after a check, which is the worst moment.
	var stop, back time.Duration
	for range 2 {
		measure.Check(b, os.WriteFile(disk+"/filler", make([]byte, 61*resource.MiB), 0o600))
		stop = max(stop, reaches(api.NodeState_NODE_STATE_UNHEALTHY))
		job := r.Start(measure.Job(measure.Stage(1, measure.True)))
		if r.Attempt(job, "main") != nil {
			b.Fatal("the RM dispatched to a node whose disk is full")
		}
		measure.Check(b, os.Remove(disk+"/filler"))
		back = max(back, reaches(api.NodeState_NODE_STATE_READY))
		r.Await(job, api.State_STATE_SUCCEEDED)
	}
	measure.Report("from a full disk to the RM ceasing to dispatch, at worst", stop.Seconds(), "s", measure.AtMost(3))
	measure.Report("from its clearing to the node's return, at worst", back.Seconds(), "s")
}
