package e2e

import (
	"runtime"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestLibrariesAreToldHowManyCoresATaskHas(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	// The BLAS libraries follow OMP_NUM_THREADS, also one that a script exports, only while their own variables are unset.
	const script = "echo $OMP_NUM_THREADS ${OPENBLAS_NUM_THREADS-unset} ${MKL_NUM_THREADS-unset} $GOMAXPROCS $PYTHON_CPU_COUNT $RAYON_NUM_THREADS"
	wantOutput(c, "3 unset unset 3 3 3\n", "run", "--cpu", "2.5", "--", "sh", "-c", script)
	wantOutput(c, "1 unset unset 5 2 2\n", "run", "--cpu", "2", "--env", "OMP_NUM_THREADS=1", "--env", "GOMAXPROCS=5", "--", "sh", "-c", script)
}

// listCores prints the cores on which it may run, one to a word.
const listCores = `awk '/Cpus_allowed_list/ { n = split($2, spans, ","); for (i = 1; i <= n; i++) { m = split(spans[i], ends, "-");
	for (c = ends[1] + 0; c <= ends[m] + 0; c++) printf "%d ", c }; print "" }' /proc/self/status`

func TestPinnedCoresAreATasksOwnAndFractionsShareTheRest(t *testing.T) {
	t.Parallel()
	all := runtime.NumCPU()
	if all < 2 {
		testenv.Missing(t, "a second core")
	}
	c := harness.New(t)
	c.StartRM("")
	agent := c.StartAgent("n1", "pin_cores: true", "--cpu", "2")
	sharer, before := occupy(c, listCores, "--cpu", "0.25", "--grace", "0s")
	owner, own := occupy(c, listCores, "--cpu", "1", "--grace", "0s")
	if len(strings.Fields(before)) != all || len(strings.Fields(own)) != 1 {
		t.Fatalf("the fraction had the cores %q, and the whole task %q", before, own)
	}
	count := func(what string, want int, args ...string) {
		t.Helper()
		testenv.Eventually(t, what, func() bool {
			cores := " " + c.Rung(append(args, "--", "sh", "-c", listCores)...).Stdout
			return len(strings.Fields(cores)) == want && strings.Contains(cores, " "+own+" ") == (want == all)
		})
	}
	count("the running fraction to leave that core", all-1, "exec", sharer)
	count("a task that bursts to use any core", all, "run", "--cpu", "0.25", "--burst")
	cleaned := c.Submit("--cpu", "0.25", "--cleanup", listCores, "--", "true")
	c.Wait(cleaned, "succeeded")
	if cores := c.Must("logs", cleaned, "--stage", "cleanup", "--stdout"); len(strings.Fields(cores)) != all {
		t.Errorf("the cleanup had the cores %q", cores)
	}

	agent.Kill()
	agent.Start()
	count("a new fraction to keep off that core after a restart", all-1, "run", "--cpu", "0.25")
	c.Must("cancel", owner)
	count("the fraction to get the core back", all, "exec", sharer)
}
