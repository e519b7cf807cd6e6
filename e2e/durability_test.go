package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

// A kill seldom falls between a reply and its commit. A commit that fails always does.
func TestAJobWhoseCommitFailsIsNotAcknowledged(t *testing.T) {
	t.Parallel()
	c, disk := harness.New(t), testenv.SmallDisk(t, 64*resource.MiB)
	// Its checks would refuse the jobs before the store could fail.
	rm := c.NewRM("rm", "health: {interval: 1h}", "--dir", disk)
	rm.Dir = disk
	c.Addr = rm.Socket()
	c.WaitRM(rm.Start())
	testenv.Eventually(t, "the first checks", func() bool {
		_, report := endpoint(t, rm, "/health")
		return !strings.Contains(report, "pending")
	})
	filler := filepath.Join(disk, "filler")
	if err := os.WriteFile(filler, make([]byte, 62*resource.MiB), 0o600); err != nil {
		t.Fatal(err)
	}

	jobs := api.NewJobsClient(dialRaw(t, c.Addr, nil))
	spec := &api.JobSpec{Stages: []*api.StageSpec{{Command: slices.Repeat([]string{strings.Repeat("x", 100_000)}, 3)}}}
	var acknowledged []uint64
	for {
		reply, err := jobs.Submit(t.Context(), &api.SubmitRequest{RequestId: fmt.Sprint(len(acknowledged)), Spec: spec})
		if err != nil {
			says(t, err.Error(), "cannot store the cluster's state")
			break
		}
		if acknowledged = append(acknowledged, reply.Job); len(acknowledged) > 20 {
			t.Fatal("more was acknowledged than the disk can hold")
		}
	}
	rm.Kill()
	if err := os.Remove(filler); err != nil || len(acknowledged) == 0 {
		t.Fatal(err, acknowledged)
	}
	c.WaitRM(rm.Start())
	for _, job := range acknowledged {
		c.Must("status", fmt.Sprint(job))
	}
}
