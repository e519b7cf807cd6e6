package e2e

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func wantSubmitRefused(c *harness.Cluster, words string, flags ...string) {
	c.T.Helper()
	if got := c.Rung(append(append([]string{"submit"}, flags...), "--", "true")...); got.Code == 0 || !strings.Contains(got.Stderr, words) {
		c.T.Errorf("%v was not refused with %q: %+v", flags, words, got)
	}
}

func TestAUserBehindManySetupsGetsTheNextRoom(t *testing.T) {
	f := newFarm(t, 1, scheduledBy(""))
	ann, bob := f.Login("ann"), f.Login("bob")
	file := f.WriteFile("job.yaml", "setup: {command: [sleep, '3600']}\nstages: [{name: work, command: ['true']}]\n")
	first := ann.Submit(file)
	for range 7 {
		ann.Submit(file)
	}
	f.nthStart(3)
	late := hold(bob, 1)
	ann.Must("cancel", first)
	if next := f.nthStart(4); next != late {
		t.Errorf("job %s started next, not %s", next, late)
	}
}

func TestAUserTakesTheirShareFromEndlessTasks(t *testing.T) {
	f := newFarm(t, 1, scheduledBy("preempt_users_after: 1s"))
	ann, bob := f.Login("ann"), f.Login("bob")
	endless := hold(ann, 4)
	ann.WaitRunning(endless, 4)
	bob.WaitRunning(hold(bob, 9), 2)
	if status := fmt.Sprint(ann.WaitRunning(endless, 2)); strings.Count(status, "ann held more than their fair share") != 2 {
		t.Errorf("two attempts should say why they were preempted: %s", status)
	}
}

func TestAGuaranteeIsMetBesideRunsThatAreAttachedOrMayNotRunTwice(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("scheduling: {preempt_after: 200ms, queues: [{name: default}, {name: prod, guarantee: {cpu: 2}}]}")
	c.StartAgent("n1", "")
	once := hold(c, 2, "--no-rerun", "--cpu", "2", "--memory", "64MiB")
	c.WaitRunning(once, 1)
	if why := c.Must("why", once); !strings.Contains(why, "may not borrow") {
		t.Errorf("why says %s", why)
	}

	run := c.Command("run", "--cpu", "2", "--memory", "64MiB", "--", "sh", "-c", "echo begun; [ $RUNG_ATTEMPT -gt 1 ] || sleep 60; echo ended")
	ended := make(chan harness.Result, 1)
	go func() { ended <- c.Run(run) }()
	testenv.Eventually(t, "the attached run to borrow the guarantee", func() bool {
		return strings.Contains(c.Rung("logs", "2").Stdout, "begun")
	})
	c.Wait(c.Submit("--queue", "prod", "--cpu", "2", "--memory", "64MiB", "--", "true"), "succeeded")
	if got := <-ended; got.Code != 0 || got.Stdout != "begun\nended\n" || !strings.Contains(got.Stderr, "preempted") {
		t.Errorf("the attached run did not start again with its output whole: %+v", got)
	}
}

const nestedQueues = `queues: [{name: default, cap: {memory: 2GiB}}, {name: old, state: closed},
  {name: lab, user_cap: {cpu: 3}, max_time: 2h, queues: [{name: bio, default_time: 90m, nodes: [sim0001]}, {name: later, state: paused}]}],
  default_queues: [{users: [ann], queue: lab.bio}]`

func TestNestedQueuesHoldJobsToTheirTerms(t *testing.T) {
	f := newFarm(t, 2, scheduledBy(nestedQueues))
	ann := f.Login("ann")
	job := hold(ann, 5)
	for _, task := range ann.WaitRunning(job, 3).Tasks {
		if len(task.Attempts) > 0 && task.Attempts[0].Node != "sim0001" {
			t.Errorf("task %d is on %s", task.Index, task.Attempts[0].Node)
		}
	}
	f.wantWhy(job, "caps each user at 3 CPU")
	f.wantWhy(hold(f.Cluster, 1, "--queue", "later"), `"lab.later" is paused`)
	wantSubmitRefused(ann, "allows at most 2h", "--time", "3h")
	wantSubmitRefused(ann, "closed", "--queue", "old")
	wantSubmitRefused(ann, "lab.bio", "--queue", "lab")
	if got := ann.Rung("update", job, "--time", "3h"); got.Code == 0 || !strings.Contains(got.Stderr, "allows at most 2h") {
		t.Errorf("an update passed the queue's longest time: %+v", got)
	}
	table := f.Must("queues")
	for _, row := range []string{`default .* 2GiB +-\n`, `lab +- +38% .* 3 +3 .* 3 CPU a user`, `lab.bio +ann +38%`, `lab.bio .*default time 1h30m.*nodes sim0001`} {
		if !regexp.MustCompile(row).MatchString(table) {
			t.Errorf("`rung queues` lacks %q:\n%s", row, table)
		}
	}
}

func TestAQueuesDefaultTimeEndsATaskThatStatesNone(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("scheduling: {queues: [{name: default, default_time: 1s}]}")
	c.StartAgent("n1", "")
	if status := fmt.Sprint(c.Wait(hold(c, 1, "--memory", "64MiB"), "failed")); !strings.Contains(status, "time limit") {
		t.Errorf("the task did not end at its time limit: %s", status)
	}
}

func TestSharesStayTrueWhileNodesAreDrained(t *testing.T) {
	f := newFarm(t, 3, scheduledBy(""))
	for user, tasks := range map[string]int{"ann": 6, "bob": 4, "cy": 2} {
		as := f.Login(user)
		as.WaitRunning(hold(as, tasks), tasks)
	}
	for node := range 3 {
		f.Must("drain", fmt.Sprintf("sim%04d", node))
		var queues []struct{ Users []struct{ Share float64 } }
		if err := json.Unmarshal([]byte(f.Must("queues", "--json")), &queues); err != nil {
			t.Fatal(err)
		}
		if shares := fmt.Sprintf("%.2f", queues[0].Users); shares != "[{0.50} {0.33} {0.17}]" {
			t.Errorf("with %d nodes drained the shares are %s", node+1, shares)
		}
	}
}
