package e2e

import (
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

func TestOutputThatAFullLogDiskCutIsNeverTakenForWhole(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string]string{"one task": "--count 1", "an array": "--count 2"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.New(t)
			c.StartRM("")
			// The checks do not run again, so the node takes both tasks.
			c.StartAgent("n1", "health: {interval: 1h}\nlog_dir: "+testenv.SmallDisk(t, 8*resource.MiB))
			run := c.Rung(strings.Fields("run " + flags + " -- seq 2000000")...)
			if run.Code != 125 {
				t.Fatalf("it exited with %d after %d bytes: %s", run.Code, len(run.Stdout), run.Stderr)
			}
			mustHold(t, "what run says", run.Stderr, "is not whole", "rung status 1")
			mustHold(t, "the reason", c.Wait("1", "succeeded").Tasks[0].Attempts[0].Reason, "the end of its log is lost", "no space")
			logs := c.Rung("logs", "1")
			if mustHold(t, "what logs says", logs.Stderr, "main/0"); logs.Code == 0 {
				t.Error("logs succeeded")
			}
		})
	}
}
