package wide

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/bench/measure"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/integrations/slurm"
)

// slurmCommand prepares one of Slurm's commands, started through a link as the package installs it.
func slurmCommand(b *testing.B, c *harness.Cluster, name string) func(args ...string) *exec.Cmd {
	links := b.TempDir()
	measure.Check(b, slurm.Link(links, filepath.Join(c.Bin, "rung")))
	return func(args ...string) *exec.Cmd {
		cmd := c.Command(args...)
		cmd.Path, cmd.Args[0] = filepath.Join(links, name), name
		return cmd
	}
}

// BenchmarkSbatch submits in turns with rung submit. Each script is new, and the jobs are held so that none runs.
func BenchmarkSbatch(b *testing.B) {
	c := harness.New(b)
	c.StartRM("")
	shared := c.NewLedger()
	c.StartAgent("node", shared.Config())
	sbatch := slurmCommand(b, c, "sbatch")
	timed := func(cmd *exec.Cmd, header string, turn int) float64 {
		measure.Check(b, os.WriteFile(filepath.Join(shared.Dir, "job.sh"), fmt.Appendf(nil, "#!/bin/sh\n%secho %d\n", header, turn), 0o755))
		cmd.Dir = shared.Dir
		return measure.Millis(measure.Time(func() { measure.Check(b, cmd.Run()) }))
	}
	var ours, theirs []float64
	for turn := range 100 {
		ours = append(ours, timed(c.Command("submit", "--hold", "--time", "10m", "--memory", "100MiB", "job.sh"), "", turn))
		theirs = append(theirs, timed(sbatch("job.sh"), "#SBATCH --hold --time 10 --mem 100\n", turn))
	}
	what := fmt.Sprintf("sbatch: %.1f ms, and rung submit %.1f ms", measure.Median(theirs), measure.Median(ours))
	measure.Report(what, measure.Median(theirs)/measure.Median(ours), "times as long", measure.AtMost(2))
}

// BenchmarkSqueue lists separate jobs that wait.
func BenchmarkSqueue(b *testing.B) {
	const jobs = 100_000
	c := harness.New(b)
	rm := c.StartRM("")
	api, squeue := c.Client(), slurmCommand(b, c, "squeue")
	measure.Rate(b, jobs, 64, func(int) error {
		_, err := api.Start(context.Background(), measure.Job(measure.Stage(1, "true")))
		return err
	})
	const rounds = 5
	var own time.Duration
	before := rm.CPUTime()
	took := measure.Latencies(rounds, func() {
		cmd := squeue()
		if lines := strings.Count(c.Run(cmd).Stdout, "\n"); lines != 1+jobs {
			b.Fatalf("squeue printed %d lines", lines)
		}
		own += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	})
	measure.Report("squeue's own CPU", measure.Millis(own)/rounds, "ms")
	measure.Report("the RM's CPU for it", measure.Millis(rm.CPUTime()-before)/rounds, "ms")
	measure.Report(fmt.Sprintf("squeue of %d jobs", jobs), measure.Median(took), "ms", measure.AtMost(1000))
}
