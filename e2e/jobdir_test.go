package e2e

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/image/imagetest"
)

func jobDirsOf(t *testing.T, agent *harness.Daemon) []string {
	t.Helper()
	dirs, err := filepath.Glob(filepath.Join(agent.Dir, "tasks/jobs/*/*"))
	if err != nil {
		t.Fatal(err)
	}
	return dirs
}

func awaitNoJobDirs(t *testing.T, agent *harness.Daemon) {
	t.Helper()
	testenv.Eventually(t, "the jobs' directories to go", func() bool { return len(jobDirsOf(t, agent)) == 0 })
}

// keepOnN1 submits a job that leaves a file on n1, waits on n2 for the gate "go", and then runs the further stages.
func keepOnN1(c *harness.Cluster, ledger harness.Ledger, further string) string {
	c.T.Helper()
	job := c.Submit(c.WriteFile("keep.yaml", `mounts: [`+ledger.Mount()+`]
stages:
- {name: write, node: n1, job_dir: 1MiB, command: 'echo kept >$RUNG_JOB_DIR/f'}
- {name: wait, node: n2, command: '`+harness.Gate("go")+`'}
`+further))
	testenv.Eventually(c.T, "the second stage", func() bool { return strings.Contains(c.Must("why", job), "wait:") })
	return job
}

func TestAJobsTasksShareItsDirectoryAndNoOtherJobSeesIt(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1", "n2")
	image := imagetest.NewRegistry(t).Push(t, "app", imagetest.Busybox(t))
	job := keepOnN1(c, ledger, `- {name: image, node: n1, job_dir: 1MiB, image: `+image+`, command: 'echo in an image >>$RUNG_JOB_DIR/f'}
- {name: plain, node: n1, command: 'test -z "$RUNG_JOB_DIR" -a ! -e /run/task/job'}
cleanup: {node: n1, job_dir: 1MiB, command: 'cat $RUNG_JOB_DIR/f'}
`)
	onHost := jobDirsOf(t, c.Daemon("n1"))[0]
	wantPrinted(t, "another job", c.Must("run", "--node", "n1", "--job-dir", "1MiB", "--", "sh", "-c", `ls -A $RUNG_JOB_DIR; ! cat `+onHost+`/f`), "")
	ledger.Open("go")
	c.Wait(job, "succeeded")
	wantPrinted(t, "the cleanup", c.Must("logs", job, "cleanup"), "kept\nin an image\n")
	awaitNoJobDirs(t, c.Daemon("n1"))
}

func TestAJobsDirectorySurvivesRestartsAndADrainWaitsForIt(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1", "n2")
	job := keepOnN1(c, ledger, `- {name: read, node: n1, job_dir: 1MiB, command: 'cat $RUNG_JOB_DIR/f'}
- {name: last, node: n2, command: '`+harness.Gate("end")+`'}
`)
	n1, rm := c.Daemon("n1"), c.Daemon("rm")
	n1.Kill()
	rm.Kill()
	c.WaitRM(rm.Start())
	n1.Start()
	ledger.Open("go")
	testenv.Eventually(t, "the last stage", func() bool { return strings.Contains(c.Must("why", job), "last:") })
	wantPrinted(t, "after the restarts", c.Must("logs", job, "read"), "kept\n")

	drain := c.Command("drain", "n1", "--wait")
	if err := drain.Start(); err != nil {
		t.Fatal(err)
	}
	left := make(chan []string)
	go func() {
		if err := drain.Wait(); err != nil {
			t.Error(err)
		}
		left <- jobDirsOf(t, n1)
	}()
	says(t, c.WaitNode("n1", "draining").Reason, "it still holds the directories of 1 job")
	says(t, c.Must("why", "n1"), "until that ends: "+job)
	ledger.Open("end")
	if dirs := <-left; len(dirs) > 0 {
		t.Errorf("the drain did not wait for %v", dirs)
	}
}

func TestANodeThatWasAwayRemovesTheDirectoryOfAJobThatEnded(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1", "n2")
	job, n1 := keepOnN1(c, ledger, ""), c.Daemon("n1")
	n1.Kill()
	ledger.Open("go")
	if c.Wait(job, "succeeded"); len(jobDirsOf(t, n1)) != 1 {
		t.Fatal("the node kept no directory")
	}
	shellIn(t, n1.Dir, "mkdir -p tasks/jobs/an-earlier-boot/kept/files")
	awaitNoJobDirs(t, n1.Start())
}

func TestStopTasksRemovesJobsDirectories(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1", "n2")
	keepOnN1(c, ledger, "")
	n1 := c.Daemon("n1")
	n1.Stop()
	before := jobDirsOf(t, n1)
	result := c.Run(exec.Command(filepath.Join(c.Bin, "rungd"), "stop-tasks", "--dir", n1.Dir))
	if after := jobDirsOf(t, n1); result.Code != 0 || len(before) != 1 || len(after) != 0 {
		t.Errorf("%v became %v: %s", before, after, result.Stderr)
	}
}

func TestARetryFillsANewDirectory(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1")
	const stages = `
- {name: write, count: 2, job_dir: 1MiB, command: 'echo $RUNG_INDEX >>$RUNG_JOB_DIR/f', rerun: true}
- {name: plain, command: 'echo ran >>$LEDGER/plain'}
- {name: read, job_dir: 1MiB, command: 'sort $RUNG_JOB_DIR/f; test -e $LEDGER/mended'}
`
	header := "mounts: [" + ledger.Mount() + "]\nstages:"
	job := c.Submit(c.WriteFile("job.yaml", header+stages))
	once := c.Submit(c.WriteFile("once.yaml", header+strings.NewReplacer("rerun: true", "rerun: false", "/plain", "/other").Replace(stages)))
	c.Wait(job, "failed")
	c.Wait(once, "failed")
	ledger.Open("mended")
	c.Must("retry", job, "--wait")
	wantPrinted(t, "the retry", c.Must("logs", job, "read"), "0\n1\n")
	wantPrinted(t, "a stage with no directory", strings.Join(ledger.Lines("plain"), " "), "ran")
	wantExit(t, c.Rung("retry", once), 1, `stage "write"`, "submit the job again")
}

func TestADirectoryPastItsLimitFailsItsJobHoweverShortItsTasksAre(t *testing.T) {
	t.Parallel()
	c, _ := ledgered(t, "", "n1")
	wantExit(t, c.Rung("run", c.WriteFile("job.yaml", `stages:
- {count: 20000, max_running: 1, job_dir: 1MiB, command: 'head -c 64K /dev/zero >$RUNG_JOB_DIR/$RUNG_INDEX'}
cleanup: {job_dir: 1MiB, command: 'test -s $RUNG_JOB_DIR/0 && echo the cleanup found it >&2'}
`)), 1, "the job's directory on node n1", "passed its limit of 1MiB", "the cleanup found it")
	awaitNoJobDirs(t, c.Daemon("n1"))
	wantExit(t, c.Rung("run", "--job-dir", "0", "--", "true"), 125, "more than 0")
}

func TestADirectoryCannotKeepTheNodesDiskFromOthers(t *testing.T) {
	t.Parallel()
	c, ledger := smallNode(t)
	neighbour := submitShell(c, ledger, "--cpu 0.1", harness.Gate("done"))
	c.WaitRunning(neighbour, 1)
	hog := c.Submit("--cpu", "0.1", "--job-dir", "1TiB", "--", "sh", "-c", "fallocate -l 70M $RUNG_JOB_DIR/f && sleep 1000")
	says(t, c.Wait(hog, "failed").Reason, "left too little of the node's disk")
	awaitNoJobDirs(t, c.Daemon("small"))
	ledger.Open("done")
	c.Wait(neighbour, "succeeded")
	c.Must("run", "--", "fallocate", "-l", "50M", "big")
}

func TestARestartedAgentHoldsARunningTaskToItsJobsLimit(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1")
	job := submitShell(c, ledger, "--job-dir 1MiB", harness.Gate("go")+"; head -c 2M /dev/zero >$RUNG_JOB_DIR/f; sleep 1000")
	c.WaitRunning(job, 1)
	n1 := c.Daemon("n1")
	n1.Kill()
	n1.Start()
	ledger.Open("go")
	says(t, c.Wait(job, "failed").Reason, "passed its limit of 1MiB")
}
