// Package peers runs /bin/true through Rung, crun, runc, bubblewrap and a bare fork and exec, in turn, and writes
// bench/out/peers.json. `make bench-peers-host` runs it, and docs/performance.md gives the method.
package peers

import (
	"flag"
	"fmt"
	"os"
	"regexp"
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
	samples   = flag.Int("samples", 15, "the single tasks that are timed in each turn")
	only      = flag.String("only", "", "a pattern for the names of the rows to run; rung_run names those of one task")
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
func spawning(b *testing.B, version, settings string, run func(int) error) *contender {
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
		System: measure.System{Version: version, Settings: fmt.Sprintf("%d tasks, %d at a time; %s", count, abreast, settings)},
		rate:   func() float64 { return measure.Rate(b, count, abreast, run) },
		idle:   func(count int) []float64 { return measure.Latencies(count, func() { measure.Check(b, run(0)) }) },
	}
}

func wanted(b *testing.B, name string) bool {
	matches, err := regexp.MatchString(*only, name)
	measure.Check(b, err)
	return matches
}

func contenders(b *testing.B, parent string, r, inImage *measure.Rig) (all []*contender) {
	kernel, err := os.ReadFile("/proc/sys/kernel/osrelease")
	measure.Check(b, err)
	host := fmt.Sprintf("Linux %s, %d cores", strings.TrimSpace(string(kernel)), runtime.NumCPU())
	array, jobs := fmt.Sprintf("an array of %d", *arraySize), fmt.Sprintf("%d jobs of one task", *jobCount)
	rung := func(r *measure.Rig, load string, rate func() float64) *contender {
		system := measure.System{Version: strings.TrimSpace(r.Must("--version")), Settings: load + "; " + measure.Settings}
		return &contender{System: system, rate: rate, idle: r.IdleLatencies}
	}
	for _, entry := range []struct {
		name string
		make func() *contender
	}{
		{"fork", func() *contender {
			return spawning(b, host, "no isolation", func(int) error { return measure.Spawn(measure.True) })
		}},
		{"rung", func() *contender { return rung(r, array, func() float64 { return r.ArrayRate(*arraySize) }) }},
		{"crun", func() *contender { return container(b, "crun", parent) }},
		{"rung_separate_jobs", func() *contender { return rung(r, jobs, func() float64 { return r.JobRate(*jobCount) }) }},
		{"runc", func() *contender { return container(b, "runc", parent) }},
		{"rung_image", func() *contender {
			return rung(inImage, array+imageSettings, func() float64 { return inImage.ArrayRate(*arraySize) })
		}},
		{"bubblewrap", func() *contender { return bubblewrap(b) }},
		{"rung_image_separate_jobs", func() *contender {
			return rung(inImage, jobs+imageSettings, func() float64 { return inImage.JobRate(*jobCount) })
		}},
		{"rung_separate_users", func() *contender {
			users := connectUsers(b, r, *jobCount)
			return rung(r, jobs+", each from another user", func() float64 { return r.JobRate(*jobCount, users...) })
		}},
	} {
		if wanted(b, entry.name) {
			c := entry.make()
			c.name, all = entry.name, append(all, c)
		}
	}
	return all
}

// quiesce keeps the work that one system has put off out of the next one's turn.
func quiesce() {
	time.Sleep(3 * time.Second)
	syscall.Sync()
}

func BenchmarkPeers(b *testing.B) {
	parent := ownCgroups(b)
	r := measure.NewRig(b, "")
	inImage := r.In(cachedImage(b, r))
	all, idle := contenders(b, parent, r, inImage), map[string][]float64{}
	for round := range *rounds {
		for turn := range all {
			c := all[(round+turn)%len(all)]
			quiesce()
			c.Runs = append(c.Runs, c.rate())
			quiesce()
			idle[c.name] = append(idle[c.name], c.idle(*samples)...)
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
	saveChart(b, systems)
	reportRatios(systems)
	if wanted(b, "rung_run") {
		reportOneTask(r, inImage.Image)
	}
}

func saveChart(b *testing.B, systems map[string]*measure.System) {
	var bars []measure.Bar
	for _, bar := range []struct{ name, label string }{
		{"fork", "fork and exec, no isolation"},
		{"rung", "Rung, an array"},
		{"rung_image", "Rung, an array in an image"},
		{"rung_separate_jobs", "Rung, separate jobs"},
		{"rung_image_separate_jobs", "Rung, jobs in an image"},
		{"rung_separate_users", "Rung, jobs of different users"},
		{"bubblewrap", "bubblewrap, no cgroups"},
		{"crun", "crun"},
		{"runc", "runc"},
	} {
		if system := systems[bar.name]; system != nil {
			bars = append(bars, measure.Bar{Label: bar.label, System: system, Ours: strings.HasPrefix(bar.name, "rung")})
		}
	}
	measure.SaveChart(b, bars...)
}

func reportRatios(systems map[string]*measure.System) {
	for _, ratio := range []struct {
		of, over string
		least    float64
	}{
		{"rung", "crun", 3}, {"rung_image", "crun", 3}, {"rung_image", "rung", 0.9},
		{"rung_separate_jobs", "crun", 2}, {"rung_image_separate_jobs", "crun", 2},
		{"rung_separate_users", "crun", 1.5}, {"rung_separate_users", "bubblewrap", 0},
		{"rung", "fork", 0.5}, {"rung_image", "fork", 0}, {"rung_separate_jobs", "fork", 0},
		{"rung_image_separate_jobs", "fork", 0}, {"rung_separate_users", "fork", 0},
	} {
		of, over := systems[ratio.of], systems[ratio.over]
		if of == nil || over == nil {
			continue
		}
		var targets []measure.Target
		if ratio.least > 0 {
			targets = append(targets, measure.AtLeast(ratio.least))
		}
		measure.Report(ratio.of+" over "+ratio.over, of.TasksPerSecond/over.TasksPerSecond, "", targets...)
	}
}

// reportOneTask times `rung run` on the host and in the image by turns. A pause lets the node end the user's last init.
func reportOneTask(r *measure.Rig, image string) {
	for _, way := range []struct {
		name  string
		count int
		pause func()
	}{
		{"one after another", *samples * *rounds, func() {}},
		{"after a pause", 2 * *rounds, quiesce},
	} {
		var onHost, inImage []float64
		for range way.count {
			way.pause()
			onHost = append(onHost, measure.Latencies(1, func() { r.Must("run", "--", measure.True) })...)
			way.pause()
			inImage = append(inImage, measure.Latencies(1, func() { r.Must("run", "--image", image, "--", measure.True) })...)
		}
		measure.Report("rung run, "+way.name+": on the host", measure.Median(onHost), "ms")
		measure.Report("the same in the image, over that", measure.Median(inImage)/measure.Median(onHost), "", measure.AtMost(1.5))
	}
}
