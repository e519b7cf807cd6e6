package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

func TestTheTailOfACopiedLogIsReadWithoutTheRest(t *testing.T) {
	t.Parallel()
	const lines = 4_000_000 // 31 MB
	c := harness.New(t)
	rm, agent := c.StartRM(""), c.StartAgent("n1", "log_cap: 1GiB")
	job := c.Submit("--", "seq", fmt.Sprint(lines))
	c.Wait(job, "succeeded")
	var want strings.Builder
	for i := range lines {
		fmt.Fprintln(&want, i+1)
	}
	if c.Must("logs", job) != want.String() {
		t.Error("the log is not what the task wrote")
	}
	testenv.Eventually(t, "the log's copy", func() bool {
		copies, _ := filepath.Glob(filepath.Join(rm.Dir, "state", "blobs", "jobs", "0", job, "logs-*")) // The pattern is sound.
		return len(copies) > 0
	})
	agent.Stop()
	testenv.Eventually(t, "the copy to be on record", func() bool { return c.Rung("logs", job, "--tail", "1").Code == 0 })

	before := rm.BytesRead()
	if got := c.Must("logs", job, "--tail", "2"); got != "3999999\n4000000\n" {
		t.Errorf("the tail is %q", got)
	}
	if read := rm.BytesRead() - before; read > 9*resource.MiB {
		t.Errorf("the RM read %s for two lines", read)
	}
	// These reach across the entries of the copy.
	if c.Must("logs", job, "--tail", "1000000") != want.String()[want.Len()-8*1000000:] {
		t.Error("a long tail is not the log's end")
	}
	if c.Must("logs", job) != want.String() {
		t.Error("the copy is not what the task wrote")
	}
}
