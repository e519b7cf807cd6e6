// Package measure holds what the benchmarks of launching share: a cluster of the real binaries, the loads that are
// put on it and on its peers, and the reporting of figures beside their targets.
package measure

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/rung/rung/internal/testenv"
)

// True is the task whose launch is timed.
const True = "/bin/true"

// Check ends the benchmark after an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Time is how long do takes.
func Time(do func()) time.Duration {
	began := time.Now()
	do()
	return time.Since(began)
}

// Millis is a duration in milliseconds.
func Millis(d time.Duration) float64 { return d.Seconds() * 1000 }

// Percentile is the least sample that p per cent of them do not exceed.
func Percentile(samples []float64, p float64) float64 {
	sorted := slices.Sorted(slices.Values(samples))
	return sorted[max(0, int(math.Ceil(p/100*float64(len(sorted))))-1)]
}

// Median is the 50th percentile.
func Median(samples []float64) float64 { return Percentile(samples, 50) }

// Latencies times count calls, in milliseconds, with a pause before each in which the machine falls idle.
func Latencies(count int, do func()) []float64 {
	samples := make([]float64, count)
	for i := range samples {
		time.Sleep(25 * time.Millisecond)
		samples[i] = Millis(Time(do))
	}
	return samples
}

// Rate makes count calls, abreast at a time, and returns how many it made in a second.
func Rate(t testing.TB, count, abreast int, do func(i int) error) float64 {
	t.Helper()
	var next atomic.Int64
	var workers errgroup.Group
	began := time.Now()
	for range abreast {
		workers.Go(func() (err error) {
			for i := int(next.Add(1)); i <= count && err == nil; i = int(next.Add(1)) {
				err = do(i - 1)
			}
			return err
		})
	}
	Check(t, workers.Wait())
	return float64(count) / time.Since(began).Seconds()
}

// Spawn runs a program to its end with nothing but a fork, an exec and a wait.
func Spawn(argv ...string) error {
	pid, err := syscall.ForkExec(argv[0], argv, &syscall.ProcAttr{Files: []uintptr{0, 1, 2}})
	if err != nil {
		return fmt.Errorf("%s: %w", argv[0], err)
	}
	var status syscall.WaitStatus
	for _, err = syscall.Wait4(pid, &status, 0, nil); errors.Is(err, syscall.EINTR); {
		_, err = syscall.Wait4(pid, &status, 0, nil)
	}
	if err == nil && status != 0 {
		err = fmt.Errorf("%v ended with wait status %#x", argv, int(status))
	}
	return err
}

// Target is a bound on a figure.
type Target struct {
	bound float64
	most  bool
}

// AtLeast is a lower bound.
func AtLeast(bound float64) Target { return Target{bound, false} }

// AtMost is an upper bound.
func AtMost(bound float64) Target { return Target{bound, true} }

func (t Target) judge(value float64) string {
	sign, met := ">=", value >= t.bound
	if t.most {
		sign, met = "<=", value <= t.bound
	}
	return fmt.Sprintf("  %s %.3g %s", sign, t.bound, map[bool]string{true: "met", false: "MISSED"}[met])
}

// Report prints a figure, and whether it meets each of its targets. A miss does not fail the benchmark.
func Report(what string, value float64, unit string, targets ...Target) {
	line := fmt.Sprintf("  %-62s %9.2f %-8s", what, value, unit)
	for _, target := range targets {
		line += target.judge(value)
	}
	fmt.Println(line)
}

// OutFile is the path of a file of results, in bench/out.
func OutFile(t testing.TB, name string) string {
	dir := filepath.Join(testenv.Root(t), "bench", "out")
	Check(t, os.MkdirAll(dir, 0o755))
	return filepath.Join(dir, name)
}

// System is one entry of peers.json.
type System struct {
	// TasksPerSecond is the median of Runs.
	TasksPerSecond float64   `json:"tasks_per_second"`
	Min            float64   `json:"min"`
	Max            float64   `json:"max"`
	Runs           []float64 `json:"runs"`
	// IdleMillis is the median time of one task on an idle machine.
	IdleMillis float64 `json:"idle_ms"`
	Version    string  `json:"version"`
	Settings   string  `json:"settings"`
}

// SavePeers writes bench/out/peers.json.
func SavePeers(t testing.TB, systems map[string]*System) {
	text, err := json.MarshalIndent(systems, "", "  ")
	Check(t, err)
	Check(t, os.WriteFile(OutFile(t, "peers.json"), append(text, '\n'), 0o644))
}
