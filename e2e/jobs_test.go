package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// ledgered starts an RM and agents whose tasks can write to a ledger.
func ledgered(t *testing.T, rmConfig string, agents ...string) (*harness.Cluster, harness.Ledger) {
	t.Helper()
	c := harness.New(t)
	ledger := c.NewLedger()
	c.StartRM(rmConfig)
	for _, name := range agents {
		c.StartAgent(name, ledger.Config())
	}
	return c, ledger
}

func mustHold(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s lacks %q:\n%s", what, part, text)
		}
	}
}

func TestACleanupRunsLastHoweverTheJobEndsAndNeverWaitsBehindWork(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1")
	jobs := map[string]string{}
	for outcome, ending := range map[string]string{"succeeded": "exit 0", "failed": "exit 3", "cancelled": harness.Gate("never")} {
		jobs[outcome] = c.Submit("--mount", ledger.Mount(), "--cleanup", `echo "cleanup $RUNG_OUTCOME" >>$LEDGER/$RUNG_JOB`, "--",
			"sh", "-c", `trap 'echo work >>$LEDGER/$RUNG_JOB' EXIT; trap exit TERM; echo set >>$LEDGER/traps; `+harness.Gate("go")+"; "+ending)
	}
	awaitLines(t, ledger, "traps", len(jobs))
	// Each task of this job takes whatever room comes free, and keeps it. In one lane with them, a cleanup would come last.
	queue := c.Submit("--priority", "1", "--count", "10000", "--", "sleep", "600")
	c.WaitRunning(queue, 1)
	ledger.Open("go")
	c.Must("cancel", jobs["cancelled"])
	for outcome, job := range jobs {
		c.Wait(job, outcome)
		if got, want := ledger.Lines(job), []string{"work", "cleanup " + outcome}; !slices.Equal(got, want) {
			t.Errorf("job %s did %q, want %q", job, got, want)
		}
	}
	if status := c.WaitRunning(queue, 4); status.Count("pending") != 9996 {
		t.Errorf("%d tasks are queued, want 9996", status.Count("pending"))
	}
}

func TestACleanupIsTriedThreeTimesAndThenFailsItsJob(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	c.Wait(c.Submit("--cleanup", "[ $RUNG_ATTEMPT = 3 ]", "--", "true"), "succeeded")
	status := c.Wait(c.Submit("--cleanup", "exit 9", "--", "true"), "failed")
	if tries := len(status.Tasks[1].Attempts); tries != 3 {
		t.Errorf("the cleanup was tried %d times", tries)
	}
	mustHold(t, "the reason", status.Reason, "cleanup failed", "9")
}

func TestAJobThatWasNeverDispatchedRunsNoCleanup(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	c.Must("drain", "node1")
	job := c.Submit("--cleanup", "true", "--", "true")
	mustHold(t, "why", c.Must("why", job), "1 waiting")
	c.Must("cancel", job)
	for _, task := range c.Wait(job, "cancelled").Tasks {
		if task.State != "cancelled" || len(task.Attempts) > 0 {
			t.Errorf("%+v", task)
		}
	}
}

func TestOnlyTheAttemptThatSucceedsCommitsItsOutput(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t, "--nodes", "2")
	job := c.Submit("--retries", "1", "--", "sh", "-c", `touch $RUNG_OUT/from-$RUNG_ATTEMPT; [ $RUNG_ATTEMPT = 2 ]`)
	attempts := c.Wait(job, "succeeded").Tasks[0].Attempts
	if len(attempts) != 2 || attempts[0].Node == attempts[1].Node {
		t.Errorf("want a retry on the other node: %+v", attempts)
	}
	out := t.TempDir()
	c.Must("get", job, out)
	if files, _ := filepath.Glob(out + "/*/*/*"); !slices.Equal(files, []string{out + "/main/0/from-2"}) {
		t.Errorf("got %q", files)
	}
}

func TestAFailedStageStopsTheLaterOnes(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	status := c.Wait(c.Submit(c.WriteFile("job.yaml", `
stages:
  - {name: first, count: 3, command: '[ $RUNG_INDEX != 1 ]'}
  - {name: second, count: 2, command: 'true'}
`)), "failed")
	if got := fmt.Sprint(status.Count("succeeded"), status.Count("failed"), status.Count("cancelled")); got != "2 1 2" {
		t.Errorf("succeeded, failed and cancelled: %s", got)
	}
}

func TestAJobWaitsForThoseThatItComesAfter(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1")
	first := c.Submit("--mount", ledger.Mount(), "--", "sh", "-c", harness.Gate("go")+"; [ $RUNG_ATTEMPT = 2 ]")
	second := c.Submit("--after", first, "--", "true")
	mustHold(t, "why", c.Must("why", second), "waits for", first)
	ledger.Open("go")
	mustHold(t, "the reason", c.Wait(second, "cancelled").Reason, "job "+first, "failed")
	c.Must("retry", first)
	c.Must("retry", second)
	c.Wait(second, "succeeded")
}

func TestLimitsAreRealFromInsideATask(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	if uid := strings.TrimSpace(c.Must("run", "--", "id", "-u")); uid == "0" || uid == "" {
		t.Errorf("a task's uid is %q", uid)
	}
	c.Must("run", "--memory", "4MiB", "--", "/bin/true")
	hog := c.Wait(c.Submit("--memory", "32MiB", "--", "tail", "/dev/zero"), "failed")
	mustHold(t, "a hog's reason", hog.Tasks[0].Attempts[0].Reason, "memory", "32MiB")
	slow := c.Wait(c.Submit("--time", "200ms", "--", "sleep", "600"), "failed")
	mustHold(t, "a slow task's reason", slow.Tasks[0].Attempts[0].Reason, "time limit", "200ms")

	// The shell gives up at the first fork that fails. The bound keeps a broken limit from harming the host.
	forks := c.Rung("run", "--pids", "20", "--", "sh", "-c", `i=0; while [ $((i+=1)) -le 200 ]; do sleep 600 >&- 2>&- & echo $i; done`)
	if made := len(strings.Fields(forks.Stdout)); made != 19 || forks.Code == 0 {
		t.Errorf("a shell limited to 20 pids made %d more, and exited with %d", made, forks.Code)
	}
	mustHold(t, "the reason", c.Status("5").Reason, "20")
}

func TestKillingTheRMLosesNothingAndDisturbsNoTask(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1", "n2")
	long := c.Submit("--mount", ledger.Mount(), "--", "sh", "-c", "echo before; "+harness.Gate("go")+"; echo after; exit 7")
	c.WaitRunning(long, 1)
	const count = 150
	var arrays []string
	for round := range 3 {
		arrays = append(arrays, c.Submit("--count", fmt.Sprint(count), "--mount", ledger.Mount(), "--cleanup", "true", "--",
			"sh", "-c", `echo $RUNG_JOB/$RUNG_INDEX >>$LEDGER/ran; sleep 0.01`))
		testenv.Eventually(t, "the job to be under way", func() bool { return len(ledger.Lines("ran")) > round*count+20 })
		rm := c.Daemon("rm")
		rm.Kill()
		if round == 2 {
			ledger.Open("go") // so that it ends with no RM to tell
		}
		c.WaitRM(rm.Start())
	}
	for _, job := range arrays {
		for _, task := range c.Wait(job, "succeeded").Tasks {
			if len(task.Attempts) != 1 {
				t.Errorf("job %s: %+v", job, task)
			}
		}
	}
	ranOnce(t, ledger.Lines("ran"), len(arrays)*count)
	if attempts := c.Wait(long, "failed").Tasks[0].Attempts; len(attempts) != 1 || *attempts[0].ExitCode != 7 {
		t.Errorf("the long task: %+v", attempts)
	}
	if logs := c.Must("logs", long); logs != "before\nafter\n" {
		t.Errorf("its logs: %q", logs)
	}
}

func ranOnce(t *testing.T, runs []string, tasks int) {
	t.Helper()
	if distinct := len(slices.Compact(slices.Sorted(slices.Values(runs)))); len(runs) != tasks || distinct != tasks {
		t.Errorf("%d tasks should each run once; there were %d runs of %d", tasks, len(runs), distinct)
	}
}

func TestSubmittingAgainAfterALostReplyMakesNoSecondJob(t *testing.T) {
	t.Parallel()
	c, _ := ledgered(t, "", "n1")
	submit := func() uint64 {
		reply, err := c.Client().JobsClient.Submit(t.Context(), &api.SubmitRequest{
			RequestId: "once", Spec: &api.JobSpec{Stages: []*api.StageSpec{{Command: []string{"true"}}}},
		})
		if err != nil {
			t.Fatal(err)
		}
		return reply.Job
	}
	first := submit()
	second := submit()
	c.Wait(fmt.Sprint(first), "succeeded")
	c.Daemon("rm").Kill()
	c.WaitRM(c.Daemon("rm").Start())
	if third, next := submit(), c.Submit("--", "true"); second != first || third != first || next != fmt.Sprint(first+1) {
		t.Errorf("one request made jobs %d, %d and %d, and the next job is %s", first, second, third, next)
	}
}

func anonymousMemory(t *testing.T, pid int) int {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "RssAnon:")
	if err != nil || rest == "" {
		t.Fatal("no RssAnon: ", err)
	}
	kib, err := strconv.Atoi(strings.Fields(rest)[0])
	if err != nil {
		t.Fatal(err)
	}
	return kib << 10
}

func TestAMillionWaitingTasksCostTheRMNoMemory(t *testing.T) {
	t.Parallel()
	c, _ := ledgered(t, "", "n1")
	before := anonymousMemory(t, c.Daemon("rm").Pid())
	job := c.Submit("--count", "1000000", "--", "sleep", "600")
	testenv.Eventually(t, "the job to run", func() bool { return strings.Contains(c.Must("why", job), "4 running") })
	if grown := anonymousMemory(t, c.Daemon("rm").Pid()) - before; grown > 20e6 {
		t.Errorf("the RM grew by %d bytes", grown)
	}
	c.Must("cancel", job)
	c.Rung("wait", job)
	mustHold(t, "the status", c.Must("status", job), "1000000 cancelled")
}
