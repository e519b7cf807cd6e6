package disks

import (
	"slices"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// addToJobDir has each task leave a file, and note all that it finds. The first then waits for the gate "go".
var addToJobDir = `touch $RUNG_JOB_DIR/$RUNG_INDEX; echo $(stat -c %d $RUNG_JOB_DIR) $(ls $RUNG_JOB_DIR) >>$LEDGER/seen; ` + harness.Gate("go")

// leaveOutJobDir waits for a job's first task, makes the disk of its directory read-only, and lets the task end.
func leaveOutJobDir(t *testing.T, c *harness.Cluster, ledger harness.Ledger, disks []disk) (out, other disk) {
	testenv.Eventually(t, "the first task", func() bool { return len(ledger.Lines("seen")) > 0 })
	if out, other = disks[0], disks[1]; !strings.HasPrefix(ledger.Lines("seen")[0], out.device(t)+" ") {
		out, other = other, out
	}
	makeReadOnly(t, out)
	waitForDisk(c, out, "read-only")
	ledger.Open("go")
	return out, other
}

func wantSeen(t *testing.T, ledger harness.Ledger, want ...string) {
	t.Helper()
	if got := ledger.Lines("seen"); !slices.Equal(got, want) {
		t.Errorf("the tasks saw %q, want %q", got, want)
	}
}

func TestTasksWaitForTheDiskOfTheirJobsDirectoryAndFindItWhole(t *testing.T) {
	disks := []disk{memoryDisk(t), memoryDisk(t)}
	c, agent, ledger := startNode(t, disks...)
	job := submit(c, ledger, "--count 2 --max-running 1 --retries 0 --job-dir 1MiB", addToJobDir)
	out, other := leaveOutJobDir(t, c, ledger, disks)
	testenv.Eventually(t, "the job to say what it waits for", func() bool {
		return strings.Contains(c.Must("why", job), out.workDir()+", which is left out")
	})
	wantIn(t, c.Must("run", "--job-dir", "1MiB", "--", "stat", "-c", "%d", "/run/task/job"), other.device(t))
	agent.Kill()
	agent.Start()
	waitForDisk(c, out, "read-only")
	sh(t, "mount -o remount,rw %s", out)
	c.Wait(job, "succeeded")
	wantSeen(t, ledger, out.device(t)+" 0", out.device(t)+" 0 1")
	waitUntilClean(t, disks...)
}

func TestACleanupAndMapReduceGetANewDirectoryInPlaceOfOneThatIsLeftOut(t *testing.T) {
	for name, stages := range map[string]string{
		"a cleanup": "stages: [{name: main, command: [sh, add], COMMON}]\ncleanup: {command: [sh, add], COMMON}",
		// The agent knows a container by its command's second word.
		"MapReduce": "stages: [{name: main, count: 2, max_running: 1, command: [sh, yarn-container-1], COMMON}]",
	} {
		t.Run(name, func(t *testing.T) {
			disks := []disk{memoryDisk(t), memoryDisk(t)}
			c, _, ledger := startNode(t, disks...)
			script := strings.Replace(addToJobDir, "$RUNG_INDEX", "$RUNG_STAGE$RUNG_INDEX", 1)
			c.WriteFile("add", script)
			c.WriteFile("yarn-container-1", script)
			common := "job_dir: 1MiB, mounts: ['" + ledger.Mount() + "'], env: {LEDGER: " + ledger.Dir + "}"
			job := c.Submit(c.WriteFile("job.yaml", "files: [add, yarn-container-1]\n"+strings.ReplaceAll(stages, "COMMON", common)))
			out, other := leaveOutJobDir(t, c, ledger, disks)
			c.Wait(job, "succeeded")
			if seen := ledger.Lines("seen"); len(seen) != 2 || len(strings.Fields(seen[1])) != 2 || strings.Fields(seen[1])[0] != other.device(t) {
				t.Errorf("the tasks saw %q", seen)
			}
			sh(t, "mount -o remount,rw %s", out)
			waitUntilClean(t, disks...)
		})
	}
}

func TestAJobFailsWhenItsDirectoryIsLostAndARetryFillsANewOne(t *testing.T) {
	for _, loss := range []string{"taken away", "replaced"} {
		t.Run(loss, func(t *testing.T) {
			first := memoryDisk(t)
			c, agent, ledger := startNode(t, first)
			job := submit(c, ledger, "--count 2 --max-running 1 --retries 0 --job-dir 1MiB", addToJobDir)
			testenv.Eventually(t, "the first task", func() bool { return len(ledger.Lines("seen")) > 0 })
			before, second := first.device(t), first
			agent.Stop()
			if sh(t, "umount -l %s", first); loss == "replaced" {
				sh(t, "mount -t tmpfs -o size=64m new %s", first)
			} else {
				second = memoryDisk(t)
			}
			agent.Configure(ledger.Config() + "\n" + workDirs(second))
			agent.Start()
			ledger.Open("go")
			c.Wait(job, "failed")
			wantIn(t, c.Must("status", job), "directory was lost with the node's disk "+first.workDir())
			c.Must("retry", job)
			c.Wait(job, "succeeded")
			wantSeen(t, ledger, before+" 0", second.device(t)+" 0", second.device(t)+" 0 1")
		})
	}
}
