package e2e

import (
	"testing"

	"github.com/rung/rung/e2e/harness"
)

func TestRunAndWaitExitByOneRule(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("")
	c.StartAgent("n1", "log_cap: 4KiB")
	failing := c.WriteFile("job.yaml", "stages: [{command: exit 3}]\n")
	for name, run := range map[string]struct {
		args []string
		code int
	}{
		"all is well":                    {[]string{"--cleanup", "echo bye", "--", "true"}, 0},
		"a command fails":                {[]string{"--", "sh", "-c", "exit 3"}, 3},
		"a task of an array fails":       {[]string{"--count", "2", "--", "sh", "-c", "exit $((RUNG_INDEX * 3))"}, 3},
		"a command and its cleanup fail": {[]string{"--cleanup", "exit 4", "--", "sh", "-c", "exit 3"}, 3},
		"only the cleanup fails":         {[]string{"--cleanup", "exit 4", "--", "true"}, 1},
		"a job file fails":               {[]string{failing}, 1},
		"a command fails and is cut":     {[]string{"--count", "2", "--", "sh", "-c", "seq 1000000; exit 3"}, 3},
		"the cleanup's output is cut":    {[]string{"--cleanup", "seq 1000000", "--", "true"}, 125},
		"--get finds no outputs":         {[]string{"--get", t.TempDir(), "--", "true"}, 125},
		"a command with --get fails":     {[]string{"--get", t.TempDir(), "--", "sh", "-c", "exit 3"}, 3},
		"the job is refused":             {[]string{"--queue", "absent", "--", "true"}, 125},
	} {
		if got := c.Rung(append([]string{"run"}, run.args...)...); got.Code != run.code {
			t.Errorf("when %s, run exits with %d and not %d: %.500s", name, got.Code, run.code, got.Stderr)
		}
	}
	// It shows no output, so none can be missing.
	wantExit(t, c.Rung("wait", c.Submit("--", "seq", "1000000")), 0)
	wantExit(t, c.Rung("wait", c.Submit("--", "sh", "-c", "exit 3")), 1, "exited with code 3")
	wantExit(t, c.Rung("wait", "999"), 125, "999")
}
