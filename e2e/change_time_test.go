package e2e

import (
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestARunningTaskGetsMoreTimeOrLessAlsoAcrossRestarts(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("")
	agent := c.StartAgent("n1", "")
	const first = testenv.Brief
	job := c.Submit("--time", first.String(), "--grace", "1s", "--", "sleep", "600")
	began := c.WaitRunning(job, 1).Tasks[0].Attempts[0].StartedAt
	c.Must("update", job, "--time", "1h")
	// The twin shows when the first limit has passed. It starts after the order, so the agent has had that by its end.
	twin := c.Submit("--time", first.String(), "--", "sleep", "600")
	c.Wait(twin, "failed")
	agent.Kill()
	if state := c.Status(job).State; state != "running" || time.Since(began) < first {
		t.Fatalf("%s after its start the job is %s", time.Since(began), state)
	}

	c.Must("update", job, "--time", "2s")
	agent.Start()
	if ended := c.Wait(job, "failed"); !strings.Contains(ended.Reason, "time limit of 2s") || len(ended.Tasks[0].Attempts) != 1 {
		t.Errorf("the job ended as %+v", ended)
	}
}
