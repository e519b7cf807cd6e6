package e2e

import (
	"fmt"
	"runtime"
	"slices"
	"testing"

	"github.com/rung/rung/e2e/harness"
)

func TestByDefaultATaskMayTakeEveryCoreAndACleanupStillRunsBesideIt(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("")
	agent := c.NewAgent("n1", "")
	cpu := slices.Index(agent.Args, "--cpu")
	agent.Args = slices.Delete(agent.Args, cpu, cpu+2)
	agent.Start()
	c.WaitNode("n1", "ready")

	first := c.Submit("--cleanup", "true", "--", "sleep", "600")
	c.WaitRunning(first, 1)
	whole := c.Submit("--cpu", fmt.Sprint(runtime.NumCPU()), "--", "sleep", "600")
	// The second job takes every core as soon as the first's task ends, so the cleanup can run only in the reserve.
	c.Must("cancel", first)
	c.WaitRunning(whole, 1)
	c.Wait(first, "cancelled")
}
