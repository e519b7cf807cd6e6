// Package launch measures one node of the real binaries against Rung's targets. `make bench` runs it, and
// docs/performance.md gives the method.
package launch

import (
	"flag"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/bench/measure"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

var (
	arraySize = flag.Int("array", 5000, "the tasks in an array")
	jobCount  = flag.Int("jobs", 1000, "the number of separate jobs")
	samples   = flag.Int("samples", 100, "the samples for each latency")
)

func fork(int) error { return measure.Spawn(measure.True) }

// forkRate is the physical limit: the better of one and two callers for each core.
func forkRate(b *testing.B) float64 {
	return max(measure.Rate(b, 1000, runtime.NumCPU(), fork), measure.Rate(b, 1000, 2*runtime.NumCPU(), fork))
}

func BenchmarkArray(b *testing.B) {
	r := measure.NewRig(b, "")
	fmt.Printf("%s, %d cores\n", measure.Settings, runtime.NumCPU())
	before := forkRate(b)
	rate := r.ArrayRate(*arraySize)
	limit := max(before, forkRate(b))
	measure.Report("fork and exec", limit, "a second")
	measure.Report(fmt.Sprintf("an array of %d, submit to durable result", *arraySize), rate, "a second")
	measure.Report("the array over fork and exec", rate/limit, "", measure.AtLeast(0.5))
}

func BenchmarkSeparateJobs(b *testing.B) {
	rate := measure.NewRig(b, "").JobRate(*jobCount)
	measure.Report(fmt.Sprintf("%d jobs of one task", *jobCount), rate, "a second")
	measure.Report("the jobs over fork and exec", rate/forkRate(b), "")
}

// BenchmarkDevArray is what a new user would try first: the CLI, and the room that the host really has.
func BenchmarkDevArray(b *testing.B) {
	c := harness.New(b)
	d := c.NewRM("dev", "")
	d.Args = []string{"dev", "--dir", d.Dir, "--health", d.Health}
	c.Addr = filepath.Join(d.Dir, "rm.sock")
	d.Start()
	testenv.Eventually(b, "the cluster to be ready", func() bool { return strings.Contains(d.Log(), "is ready") })
	took := measure.Time(func() { c.Must("run", "--count", fmt.Sprint(*arraySize), "--", measure.True) })
	measure.Report(fmt.Sprintf("rung run --count %d on a default rungd dev", *arraySize), float64(*arraySize)/took.Seconds(), "a second")
}

func BenchmarkIdleLatency(b *testing.B) {
	r := measure.NewRig(b, "")
	bare := measure.Latencies(*samples/2, func() { measure.Check(b, fork(0)) })
	measure.Report("fork and exec, median", measure.Median(bare), "ms")
	client := r.IdleLatencies(*samples)
	measure.Report("one task through the Go client, median", measure.Median(client), "ms", measure.AtMost(15), measure.AtMost(10))
	measure.Report("one task through the Go client, p99", measure.Percentile(client, 99), "ms")
	cli := measure.Latencies(*samples/2, func() { r.Must("run", "--", measure.True) })
	measure.Report("one task through rung run, median", measure.Median(cli), "ms")
}

func BenchmarkOccupancy(b *testing.B) {
	r := measure.NewRig(b, "")
	var job *api.Job
	took := measure.Time(func() { job = r.Complete(measure.Job(measure.Stage(50*measure.Slots, "sleep", "0.1"))) })
	share := job.Usage.WallTime.AsDuration().Seconds() / (measure.Slots * took.Seconds())
	measure.Report("100 ms tasks on a full node: its room is occupied", 100*share, "%", measure.AtLeast(95))
	measure.Report("of which asleep, and not starting or exiting", 100*50*0.1/took.Seconds(), "%")
}

func BenchmarkMillionTasks(b *testing.B) {
	r := measure.NewRig(b, "")
	r.Complete(measure.Job(measure.Stage(1, measure.True)))
	before := processField(b, r.RM.Pid(), "status", "VmRSS")
	var job uint64
	took := measure.Time(func() { job = r.Start(measure.Job(measure.Stage(1_000_000, "sleep", "600"))) })
	awaitRunning(r, job, measure.Slots)
	time.Sleep(time.Second) // for whatever the RM does in the background
	measure.Report("an array of a million is accepted in", measure.Millis(took), "ms", measure.AtMost(1000))
	measure.Report("and the RM grows by", megabytes(processField(b, r.RM.Pid(), "status", "VmHWM")-before), "MB", measure.AtMost(20))
}

func awaitRunning(r *measure.Rig, job uint64, count int) {
	testenv.Eventually(r.T, "the tasks to run", func() bool {
		now, err := r.API.Job(r.T.Context(), job)
		measure.Check(r.T, err)
		return int(now.Tasks.Running) >= count
	})
}
