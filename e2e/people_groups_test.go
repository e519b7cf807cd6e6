package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

var labGroup, opsGroup = harness.Group{Name: "lab", GID: 7001}, harness.Group{Name: "ops", GID: 7002}

// refusedWith fails the test unless a command failed and said all of the words.
func refusedWith(t *testing.T, result harness.Result, words ...string) {
	t.Helper()
	for _, word := range words {
		if result.Code == 0 || !strings.Contains(result.Stderr, word) {
			t.Fatalf("want a refusal that says %q; got exit %d\n%s%s", word, result.Code, result.Stdout, result.Stderr)
		}
	}
}

func TestAMountIsOpenToAGroupThatOnlyTheRMsHostKnows(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	people := c.NewPeople()
	ann, bob := people.Add("ann", 5001, labGroup), people.Add("bob", 5002)
	people.Add("cat", 5003, labGroup)
	rm := people.StartRM("")
	data := c.WriteFile("lab/data", "the lab's")
	c.StartAgent("node1", fmt.Sprintf(`mounts: [{path: %s, users: ["@lab"]}]`, filepath.Dir(data)))
	read := []string{"--mount", filepath.Dir(data), "--", "cat", data}

	if got := ann.Must(append([]string{"run"}, read...)...); got != "the lab's" {
		t.Errorf("ann read %q", got)
	}
	refusedWith(t, bob.Rung(append([]string{"run"}, read...)...), "bob may not mount")

	// A job that was submitted while its user was in the group loses the mount with them.
	c.Must("drain", "node1")
	waiting := strings.TrimSpace(ann.Must(append([]string{"submit"}, read...)...))
	ann.Groups = nil
	people.Save()
	rm.Signal(syscall.SIGHUP)
	testenv.Eventually(t, "the RM to reload", func() bool { return strings.Contains(rm.Log(), "reloaded") })
	c.Must("resume", "node1")
	if job := c.Wait(waiting, "failed"); !strings.Contains(job.Reason, "ann may not mount") {
		t.Errorf("the job failed with %q", job.Reason)
	}
}

func TestAReloadWaitsForTheNameServiceAndSaysIfItHangs(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	people := c.NewPeople()
	ann := people.Add("ann", 5001, labGroup)
	rm := people.StartRM("")
	ann.Must("submit", "--", "true")
	people.Hang()
	rm.Signal(syscall.SIGHUP)
	testenv.Eventually(t, "the RM to reload", func() bool { return strings.Contains(rm.Log(), "reloaded") })
	before, _, _ := strings.Cut(rm.Log(), "reloaded")
	says(t, before, "keep their old groups", "has not answered")
}

func TestAnAdminGroupsMembersAreAdminsWhileTheyAreInIt(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	people := c.NewPeople()
	ann, bob := people.Add("ann", 5001, opsGroup), people.Add("bob", 5002)
	people.Add("cat", 5003, opsGroup)
	rm := people.StartRM(`admins: ["@ops"]`, "--listen", harness.FreeAddress(t))
	laptop := c.Login("ann")

	ann.Must("cancel", strings.TrimSpace(bob.Must("submit", "--", "true")))
	laptop.Must("credentials")
	refusedWith(t, bob.Rung("credentials"), "only an admin")
	if !strings.Contains(rm.Log(), "user=bob by=ann") {
		t.Errorf("the audit log lacks what ann did:\n%s", rm.Log())
	}

	ann.Groups = nil
	people.Save()
	rm.Signal(syscall.SIGHUP)
	testenv.Eventually(t, "ann to be a plain user", func() bool { return ann.Rung("credentials").Code != 0 })
	refusedWith(t, laptop.Rung("credentials"), "only an admin")
}

func TestAnUnknownGroupIsRefusedWithItsLine(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	people := c.NewPeople()
	people.Add("ann", 5001, labGroup)
	people.StartRM("")
	check := func(prefix []string, name, text string) harness.Result {
		words := append(prefix, filepath.Join(c.Bin, "rungd"), "check-config", "--dir", c.Dir, c.WriteFile(name, text))
		return c.Run(exec.Command(words[0], words[1:]...))
	}
	const lacks = `the RM's host has no group "lba"`
	refusedWith(t, check(people.Prefix(), "rm.yaml", "admins:\n  - '@lab'\n  - '@lba'\n"), "rm.yaml:3: ", lacks)
	refusedWith(t, check(people.Prefix(), "rm.yaml", "scheduling:\n  queues:\n    - name: a\n      users: ['@lba']\n"), "rm.yaml:4: ", lacks)
	refusedWith(t, check(people.Prefix(), "rm.yaml", "scheduling:\n  queues:\n    - name: a\n      queues:\n        - name: b\n          users: ['@lba']\n"), "rm.yaml:6: ", lacks)
	refusedWith(t, check(people.Prefix(), "rm.yaml", "scheduling:\n  default_queues:\n    - queue: default\n      users: ['@lba']\n"), "rm.yaml:4: ", lacks)
	refusedWith(t, check(people.Prefix(), "rm.yaml", "admins: ['*']"), "rm.yaml:1: ", "cannot be everyone")

	// The node's own host knows neither group.
	ofNode := "rm: " + c.Addr + "\nmounts:\n  - path: /data\n    users: ['@%s']\n"
	if result := check(nil, "agent.yaml", fmt.Sprintf(ofNode, "lab")); result.Code != 0 || result.Stderr != "" {
		t.Errorf("a group that the RM knows: %+v", result)
	}
	refusedWith(t, check(nil, "agent.yaml", fmt.Sprintf(ofNode, "lba")), "agent.yaml:4: ", lacks)
	agent := c.StartAgent("node1", "")
	agent.Configure(fmt.Sprintf(ofNode, "lba"))
	agent.Signal(syscall.SIGHUP)
	testenv.Eventually(t, "the agent to refuse the file", func() bool { return strings.Contains(agent.Log(), "node1.yaml:4: ") })
}
