package e2e

import (
	"strings"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
)

func TestJobsAreFoundByPartOfANameByQueueAndByNode(t *testing.T) {
	t.Parallel()
	c, _ := ledgered(t, "scheduling: {queues: [{name: default}, {name: lab, queues: [{name: a}]}]}", "n1", "n2")
	ended := c.Submit("--name", "Nightly-Report-March", "--", "true")
	c.Wait(ended, "succeeded")
	running := c.Submit("--name", "ÄRGER report", "--queue", "lab.a", "--node", "n2", "--", "sleep", "600")
	c.WaitRunning(running, 1)
	for filter, want := range map[string]string{
		"--search=report": running + " " + ended, "--search=-MARCH": ended, "--search=ärger": running, "--search=weekly": "",
		"--queue=lab": running, "--queue=lab.a": running, "--queue=la": "", "--node=n2": running, "--node=n1": "",
	} {
		if got := strings.Join(strings.Fields(c.Must("jobs", "-q", filter)), " "); got != want {
			t.Errorf("%s lists %q, want %q", filter, got, want)
		}
	}
	mustHold(t, "the refusal", c.Rung("jobs", "--node", "n9").Stderr, "n9")
}

func TestARetriedJobKeepsItsStartAndEachAttemptItsOwnSize(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	job := c.Submit("--memory", "32MiB", "--time", "1h", "--priority", "3", "--", "sh", "-c", "[ $RUNG_ATTEMPT = 2 ] || exec tail /dev/zero")
	c.Wait(job, "failed")
	mustHold(t, "the status", c.Must("status", job), `sh -c '[ $RUNG_ATTEMPT`, "time limit 1h", "priority 3", "Next time:", "try 64MiB")
	before, err := c.Client().Job(t.Context(), 1)
	if err != nil {
		t.Fatal(err)
	}
	c.Must("retry", job, "--memory", "1GiB", "--wait")
	after, err := c.Client().Job(t.Context(), 1)
	if err != nil || !after.StartedAt.AsTime().Equal(before.StartedAt.AsTime()) {
		t.Errorf("the job started at %v, and after its retry at %v (%v)", before.StartedAt, after.GetStartedAt(), err)
	}
	task, err := c.Client().Task(t.Context(), 1, "main", 0)
	if err != nil || task.Attempts[0].Size.GetMemoryBytes() != 32<<20 || task.Attempts[1].Size.GetMemoryBytes() != 1<<30 {
		t.Errorf("the attempts are %v (%v)", task.GetAttempts(), err)
	}
	if task.Attempts[0].Result.Cause != api.Cause_CAUSE_OUT_OF_MEMORY {
		t.Errorf("the first attempt ended as %v", task.Attempts[0].Result)
	}
	mustHold(t, "the status", c.Must("status", job), "of 32MiB", "of 1GiB")
}

func TestTasksThatRunOneAtATimePrintInOrder(t *testing.T) {
	t.Parallel()
	const want = "0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19"
	printed := harness.Dev(t).Must("run", "--count", "20", "--max-running", "1", "--", "printenv", "RUNG_INDEX")
	if got := strings.Join(strings.Fields(printed), " "); got != want {
		t.Errorf("got %s", got)
	}
}

func TestTheStatusOfARetriedJobThatWaitsHasNoTimeAndShowsAnUpdate(t *testing.T) {
	t.Parallel()
	c, _ := ledgered(t, "", "n1")
	job := c.Submit("--time", "1h", "--", "false")
	c.Wait(job, "failed")
	c.Must("drain", "n1")
	c.Must("retry", job, "--memory", "96MiB")
	c.Must("update", job, "--time", "2h", "--priority", "5")
	mustHold(t, "the status", c.Must("status", job), "): pending\n", "96MiB, time limit 2h", "priority 5")
}
