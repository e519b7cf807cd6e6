package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

func TestANodesMetricsSayWhatItsTasksUse(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("")
	agent := c.StartAgent("n1", "")
	metric := func(name, room string) (value float64) {
		_, all := endpoint(t, agent, "/metrics")
		_, rest, _ := strings.Cut(all, fmt.Sprintf("\nrung_tasks_%s{room=%q} ", name, room))
		if _, err := fmt.Sscan(rest, &value); err != nil {
			t.Fatalf("no %s of %s in:\n%s", name, room, all)
		}
		return value
	}
	const held = float64(20 * resource.MiB)
	job, _ := occupy(c, `held=$(head -c 20M /dev/zero | tr '\0' x); sleep 600 & sleep 600 & echo ready`, "--grace", "0s")
	cpu, memory, processes := metric("cpu_seconds_total", "work"), metric("memory_bytes", "work"), metric("processes", "work")
	if cpu < 0.01 || cpu > 300 || memory < held || memory > 20*held || processes < 3 || processes > 10 {
		t.Errorf("a shell with 20MiB and three children shows as %v s, %v bytes and %v processes", cpu, memory, processes)
	}
	if memory := metric("memory_bytes", "reserve"); memory >= held {
		t.Errorf("the reserve shows %v bytes", memory)
	}
	c.Must("cancel", job)
	testenv.Eventually(t, "the task's processes to go", func() bool { return metric("processes", "work") == 0 })
	if later := metric("cpu_seconds_total", "work"); later < cpu {
		t.Errorf("the CPU time fell from %v to %v", cpu, later)
	}
}
