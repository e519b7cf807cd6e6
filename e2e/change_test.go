package e2e

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// refuses fails the test unless the command fails and names the cause.
func refuses(c *harness.Cluster, cause string, args ...string) {
	c.T.Helper()
	if got := c.Rung(args...); got.Code == 0 || !strings.Contains(got.Stderr, cause) {
		c.T.Errorf("rung %v gave %+v, and should fail with %q", args, got, cause)
	}
}

// shows fails the test unless the command succeeds and prints the text.
func shows(c *harness.Cluster, text string, args ...string) {
	c.T.Helper()
	if got := c.Rung(args...); got.Code != 0 || !strings.Contains(got.Stdout+got.Stderr, text) {
		c.T.Errorf("rung %v gave %+v, and should say %q", args, got, text)
	}
}

func TestAHeldJobWaitsUntilSomeoneWhoMayReleasesIt(t *testing.T) {
	f := newFarm(t, 1, scheduledBy(""))
	ann, bob := f.Login("ann"), f.Login("bob")
	job := ann.Submit("--hold", "--", "true")
	if later := ann.Submit("--", "true"); f.nthStart(0) != later {
		t.Fatal("the held job started")
	}
	shows(bob, "pending, held", "jobs", "--user", "ann")
	shows(ann, "`rung release "+job+"` lets it go on", "why", job)
	refuses(bob, "only they or an admin", "release", job)

	f.Must("hold", job, "--reason", "it floods the file server")
	shows(ann, `"reason": "it floods the file server"`, "status", "--json", job)
	refuses(ann, "only an admin may release it", "release", job)
	f.Must("release", job)
	f.Wait(job, "succeeded")
	refuses(ann, "has ended", "hold", job)
}

func TestAJobMovesToAnotherQueueWithItsRunningTasks(t *testing.T) {
	f := newFarm(t, 1, scheduledBy("queues: [{name: default}, {name: small, cap: {cpu: 2}}, {name: tiny, cap: {cpu: 1}}, {name: staff, users: [bob]}]"))
	ann := f.Login("ann")
	job := hold(ann, 4, "--max-running", "2")
	f.WaitRunning(job, 2)
	refuses(ann, `may not submit to queue "staff"`, "update", job, "--queue", "staff")
	refuses(ann, `would pass the limits of queue "tiny"`, "update", job, "--queue", "tiny", "--max-running", "4")
	f.waitQueues(map[string]int{"default": 2})

	ann.Must("update", job, "--queue", "small", "--max-running", "4", "--priority", "7")
	f.waitQueues(map[string]int{"small": 2})
	shows(ann, `queue "small" is capped`, "why", job)
	f.Daemon("rm").Stop()
	f.WaitRM(f.Daemon("rm").Start())
	spec, err := f.Client().GetSpec(t.Context(), &api.JobRef{Job: f.Status(job).ID})
	if err != nil || spec.Priority != 7 || spec.Queue != "small" || spec.Stages[0].MaxRunning != 4 {
		t.Errorf("after a restart the job is %v (%v)", spec, err)
	}
	ann.Must("update", job, "--queue", "default")
	f.waitQueues(map[string]int{"default": 4})

	refuses(ann, "say what to change", "update", job)
	refuses(ann, "must be from -1000 to 1000", "update", job, "--priority", "1001")
	refuses(ann, "only an admin", "update", job, "--front")
}

func TestCancelledTasksAreListedAsSuchAndARetryRunsThem(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	// Task 1 runs until it is cancelled, and ends at once in its second attempt.
	job := c.Submit("--count", "10", "--max-running", "1", "--", "sh", "-c",
		`[ $RUNG_INDEX$RUNG_ATTEMPT != 11 ] || { echo began; exec sleep 600; }; echo $RUNG_INDEX >$RUNG_OUT/index`)
	indexesIn := func(state string, flags ...string) (found []int) {
		for line := range strings.Lines(c.Must(append([]string{"status", job, "--tasks"}, flags...)...)) {
			var index int
			if _, err := fmt.Sscanf(line, "main/%d", &index); err == nil && strings.Contains(line, state) {
				found = append(found, index)
			}
		}
		return slices.Compact(found)
	}
	testenv.Eventually(t, "task 1 to run", func() bool { return slices.Equal(indexesIn("running"), []int{1}) })
	refuses(c, "its tasks are 0 to 9", "cancel", job, "--index", "9-10")
	c.Must("cancel", job, "--index", "3-5,9")
	if got := indexesIn("pending", "--state", "pending"); !slices.Equal(got, []int{2, 6, 7, 8}) {
		t.Errorf("these tasks wait: %v", got)
	}
	c.Must("cancel", "--wait", job, "main/1")
	if ended := c.Wait(job, "cancelled"); ended.Count("succeeded") != 5 || len(ended.Tasks) != 10 {
		t.Errorf("the job ended as %+v", ended)
	}
	if got := indexesIn("cancelled", "--state", "cancelled"); !slices.Equal(got, []int{1, 3, 4, 5, 9}) {
		t.Errorf("these tasks were cancelled: %v", got)
	}

	c.Must("retry", job)
	if ended := c.Wait(job, "succeeded"); ended.Count("succeeded") != 10 || len(ended.Tasks[0].Attempts) != 1 {
		t.Errorf("the retry ended as %+v", ended)
	}
	c.Must("get", job, filepath.Join(c.Dir, "out"))
	if outputs, _ := filepath.Glob(filepath.Join(c.Dir, "out/main/*/index")); len(outputs) != 10 {
		t.Errorf("the outputs are %v", outputs)
	}
}
