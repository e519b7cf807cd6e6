package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestAMasterKilledHalfWayRepeatsNoTask(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1", "n2")
	master := filepath.Join(c.Dir, "master")
	build := exec.Command(testenv.Need(t, "go"), "build", "-buildvcs=false", "-ldflags=-s", "-o", master, "./examples/master")
	build.Dir = testenv.Root(t)
	if result := c.Run(build); result.Code != 0 {
		t.Fatal(result.Stderr)
	}
	job := c.Submit("--master", "--memory", "128MiB", "--mount", ledger.Mount(), "--file", master, "--", "sh", "-c", `echo $$ >pid; exec ./master "$@"`, "-",
		"sh", "-c", `echo $RUNG_STAGE/$RUNG_INDEX >>$LEDGER/ran; [ $RUNG_STAGE/$RUNG_INDEX != round-5/0 ] || `+harness.Gate("killed"))
	awaitLines(t, ledger, "ran", 520)
	c.Rung("exec", job, "main/0", "--", "sh", "-c", "kill -9 $(cat pid)") // It may end with its task.
	testenv.Eventually(t, "the master to start again", func() bool { return len(c.Status(job).Tasks[0].Attempts) == 2 })
	ledger.Open("killed")
	if status := c.Wait(job, "succeeded"); status.Count("succeeded") != 1001 {
		t.Errorf("%d tasks succeeded", status.Count("succeeded"))
	}
	ranOnce(t, ledger.Lines("ran"), 1000)
}

func TestMastersNeverTakeAllTheRoomFromTheirTasks(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1")
	var jobs []string
	for range 6 { // They would fill the node's four cores.
		jobs = append(jobs, submitShell(c, ledger, "--master --cpu 1", "echo >>$LEDGER/up $RUNG_JOB; "+harness.Gate("go")+
			"; rung add work --cpu 2 --count 2 -- true && rung wait --stage work"))
	}
	awaitLines(t, ledger, "up", 2)
	mustHold(t, "why", c.Must("why", jobs[5]), "master")
	ledger.Open("go")
	for _, job := range jobs {
		c.Wait(job, "succeeded")
	}
}

func TestMastersThatLeaveTheirTasksNoRoomAreMoved(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "scheduling: {gather_after: 200ms}\n", "n1")
	// Only a master whose own tasks wait is moved, so the newer adds its tasks first.
	const up, add = "echo >>$LEDGER/up $RUNG_JOB; ", "; rung add work --cpu 3 --count 2 -- true && touch $LEDGER/added && rung wait --stage work"
	older := submitShell(c, ledger, "--master", up+harness.Gate("added")+add)
	newer := submitShell(c, ledger, "--master", up+harness.Gate("go")+add)
	awaitLines(t, ledger, "up", 2)
	ledger.Open("go")
	c.Wait(older, "succeeded")
	mustHold(t, "the reason", c.Wait(newer, "succeeded").Tasks[0].Attempts[0].Reason, "no room for their own tasks")
	mustHold(t, "a task that needs the one whole node", c.Rung("run", "--master", "--", "rung", "add", "whole", "--cpu", "4", "--", "true").Stderr,
		"does not fit in the cluster beside its master")
}

func TestOfTwoDeadlockedMastersThatMayNotRunAgainTheNewerFails(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "scheduling: {gather_after: 200ms}\n", "n1")
	script := "echo >>$LEDGER/up $RUNG_JOB; " + harness.Gate("go") + "; rung add work --cpu 3 -- true && rung wait --stage work"
	older := submitShell(c, ledger, "--master --no-rerun", script)
	newer := submitShell(c, ledger, "--master --no-rerun", script)
	awaitLines(t, ledger, "up", 2)
	ledger.Open("go")
	c.Wait(older, "succeeded")
	reason := c.Wait(newer, "failed").Reason
	mustHold(t, "the reason", reason, "no room for their own tasks; it says `rerun: false`, so it is not run again")
}

func TestAMasterWatchesAndCancelsItsTasks(t *testing.T) {
	t.Parallel()
	c, _ := ledgered(t, "", "n1")
	got := c.Must("run", "--master", "--", "sh", "-c", `
		rung add slow -- sleep 600; rung add bad -- false; rung add good -- sh -c 'echo 42 >$RUNG_OUT/answer'
		rung cancel --wait --stage slow
		for stage in slow bad good; do rung wait --stage $stage; echo $?; done
		rung get $RUNG_JOB out good && cat out/good/0/answer`)
	if got != "1\n1\n0\n42\n" {
		t.Errorf("got %q", got)
	}
}

func TestAPoolStartsAndStopsTasksUntilItsDriverGoes(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1")
	pool := c.Command("pool", "--mount", ledger.Mount(), "--", "sh", "-c")
	requests, _ := pool.StdinPipe() // These fail only on a command that has started.
	out, _ := pool.StdoutPipe()
	if err := pool.Start(); err != nil {
		t.Fatal(err)
	}
	events := bufio.NewReader(out)
	ask := func(request string, answer ...string) {
		t.Helper()
		_, _ = io.WriteString(requests, request+"\r\n") // A failure shows in the answer.
		line, _ := events.ReadString('\n')
		mustHold(t, "the answer to "+request, line, answer...)
	}
	const long = `{"start": %q, "args": ["echo $WORD >>$LEDGER/up; sleep 600"], "env": {"WORD": "hush"}}` + "\n"
	ask(fmt.Sprintf(long+long, "a", "b"), `{"job":1}`)
	mustHold(t, "the variable", strings.Join(awaitLines(t, ledger, "up", 2), " "), "hush hush")
	c.Daemon("rm").Kill()
	c.Daemon("rm").Start()
	ask(`{"start": "c", "args": ["exit 3"]}`, `"ended":"c","state":"failed","exit_code":3`)
	ask(`{"stop": "a"}`, `"ended":"a","state":"cancelled"`)
	_ = requests.Close()
	if err := pool.Wait(); err != nil {
		t.Error(err)
	}
	if status := c.Wait("1", "succeeded"); status.Count("cancelled") != 2 {
		t.Errorf("%+v", status)
	}

	bad := c.Command("pool", "--", "true")
	bad.Stdin = strings.NewReader(`{"begin": "a"}`)
	mustHold(t, "a bad request", c.Run(bad).Stderr, "request 1: expected")
	c.Wait("2", "cancelled")

	mustHold(t, "a retry", c.Rung("retry", "2").Stderr, "run that program again")

	// A pool holds no room, so its task may take the whole node.
	whole := c.Command("pool", "--cpu", "4", "--", "sh", "-c", "exit 6")
	requests, _ = whole.StdinPipe()
	out, _ = whole.StdoutPipe()
	if err := whole.Start(); err != nil {
		t.Fatal(err)
	}
	events.Reset(out)
	ask("", `{"job":3}`)
	ask(`{"start": "a"}`, `"exit_code":6`)
	mustHold(t, "why", c.Must("why", "3"), "outside the cluster")
	c.Must("cancel", "3")
	if err := whole.Wait(); err == nil {
		t.Error("the pool did not fail when its job was cancelled")
	}

	// Two pools in one master may use the same name.
	mustHold(t, "pools in a master", c.Must("run", "--master", "--", "sh", "-c",
		`mkfifo f; for code in 4 5; do { echo '{"start": "a"}'; head -2 f >>seen; true; } | rung pool -- sh -c "exit $code" >f; done; cat seen`),
		`"exit_code":4`, `"exit_code":5`)
}
