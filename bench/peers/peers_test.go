// Package peers runs /bin/true through Rung, crun, runc and a bare fork and exec, in turn, and writes
// bench/out/peers.json. `make bench-peers-host` runs it, and docs/performance.md gives the method.
package peers

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rung/rung/bench/measure"
	"github.com/rung/rung/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

var (
	rounds    = flag.Int("rounds", 5, "how many times each system takes its turn")
	arraySize = flag.Int("array", 5000, "the tasks in Rung's array, and in a turn of fork and exec")
	jobCount  = flag.Int("jobs", 1000, "the separate jobs in Rung's turn")
	seconds   = flag.Float64("seconds", 5, "about how long a container runtime's turn lasts")
)

// contender is a system and the way to measure it.
type contender struct {
	name string
	measure.System
	rate func() float64
	idle func(count int) []float64
}

const mostPerCore = 8

// spawning is a contender that is a command for each task. It runs at the concurrency that does best in a trial.
func spawning(b *testing.B, name, version, settings string, run func(int) error) *contender {
	var best float64
	var abreast int
	trial := int(1.5 * measure.Rate(b, 50, runtime.NumCPU(), run))
	for perCore := 1; perCore <= mostPerCore; perCore *= 2 {
		n := perCore * runtime.NumCPU()
		if rate := measure.Rate(b, trial, n, run); rate > best {
			best, abreast = rate, n
		}
	}
	count := min(*arraySize, int(*seconds*best))
	return &contender{
		name:   name,
		System: measure.System{Version: version, Settings: fmt.Sprintf("%d tasks, %d at a time; %s", count, abreast, settings)},
		rate:   func() float64 { return measure.Rate(b, count, abreast, run) },
		idle:   func(count int) []float64 { return measure.Latencies(count, func() { measure.Check(b, run(0)) }) },
	}
}

func contenders(b *testing.B) []*contender {
	kernel, err := os.ReadFile("/proc/sys/kernel/osrelease")
	measure.Check(b, err)
	parent := ownCgroups(b)
	r := measure.NewRig(b, "")
	rung := func(name, load string, rate func() float64) *contender {
		system := measure.System{Version: strings.TrimSpace(r.Must("--version")), Settings: load + "; " + measure.Settings}
		return &contender{name: name, System: system, rate: rate, idle: r.IdleLatencies}
	}
	host := fmt.Sprintf("Linux %s, %d cores", strings.TrimSpace(string(kernel)), runtime.NumCPU())
	return []*contender{
		spawning(b, "fork", host, "no isolation", func(int) error { return measure.Spawn(measure.True) }),
		rung("rung", fmt.Sprintf("an array of %d", *arraySize), func() float64 { return r.ArrayRate(*arraySize) }),
		container(b, "crun", parent),
		rung("rung_separate_jobs", fmt.Sprintf("%d jobs of one task", *jobCount), func() float64 { return r.JobRate(*jobCount) }),
		container(b, "runc", parent),
	}
}

// settle keeps the work that one system has put off out of the next one's turn.
func settle() {
	time.Sleep(3 * time.Second)
	syscall.Sync()
}

func BenchmarkPeers(b *testing.B) {
	all, idle := contenders(b), map[string][]float64{}
	for round := range *rounds {
		for turn := range all {
			c := all[(round+turn)%len(all)]
			settle()
			c.Runs = append(c.Runs, c.rate())
			settle()
			idle[c.name] = append(idle[c.name], c.idle(15)...)
		}
	}
	systems := map[string]*measure.System{}
	for _, c := range all {
		c.TasksPerSecond, c.Min, c.Max = measure.Median(c.Runs), slices.Min(c.Runs), slices.Max(c.Runs)
		c.IdleMillis, systems[c.name] = measure.Median(idle[c.name]), &c.System
		what := fmt.Sprintf("%s (%.0f to %.0f; one alone %.1f ms)", c.name, c.Min, c.Max, c.IdleMillis)
		measure.Report(what, c.TasksPerSecond, "a second")
	}
	measure.SavePeers(b, systems)
	measure.SaveChart(b,
		measure.Bar{Label: "fork and exec, no isolation", System: systems["fork"]},
		measure.Bar{Label: "Rung, an array", System: systems["rung"], Ours: true},
		measure.Bar{Label: "Rung, separate jobs", System: systems["rung_separate_jobs"], Ours: true},
		measure.Bar{Label: "crun", System: systems["crun"]},
		measure.Bar{Label: "runc", System: systems["runc"]})
	rate := func(name string) float64 { return systems[name].TasksPerSecond }
	measure.Report("Rung's array over the faster of crun and runc", rate("rung")/max(rate("crun"), rate("runc")), "", measure.AtLeast(2))
	measure.Report("Rung's separate jobs over the same", rate("rung_separate_jobs")/max(rate("crun"), rate("runc")), "")
	measure.Report("Rung's array over fork and exec", rate("rung")/rate("fork"), "", measure.AtLeast(1.0/3))
}
