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

func TestOneBadNodeIsBarredAndOneBuggyJobBarsNone(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	// A node that is throttled from the start gives one failure for each pause, and the default's third lasts minutes.
	c.StartRM("blacklist: {longest_pause: 1s}")
	nodes := []string{"n1", "n2", "n3", "bad"}
	for _, name := range nodes {
		c.StartAgent(name, fmt.Sprintf("env: {BROKEN: '%t'}", name == "bad"))
	}
	buggy := c.Command("submit", "--count", "60", "--retries", "1", "--", "false")
	buggy.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 4100, Gid: 4100}}
	c.Wait(strings.TrimSpace(c.Run(buggy).Stdout), "failed")
	for _, name := range nodes {
		if node := c.Node(name); node.State != "ready" {
			t.Fatalf("a buggy job made %+v", node)
		}
	}

	const tasks = 100
	wasted, jobs := 0, 0
	testenv.Eventually(t, "the bad node to be barred", func() bool {
		jobs++
		job := c.Submit("--count", fmt.Sprint(tasks), "--retries", "3", "--", "sh", "-c", `! $BROKEN && sleep 0.05`)
		for _, task := range c.Wait(job, "succeeded").Tasks {
			wasted += len(task.Attempts) - 1
		}
		return c.Node("bad").State == "blacklisted"
	})
	t.Logf("%d attempts were wasted over %d jobs", wasted, jobs)
	// Left alone, a node that fails at once takes most of each job.
	if wasted > tasks/3 {
		t.Errorf("%d attempts were wasted", wasted)
	}
	c.Daemon("rm").Kill()
	c.WaitRM(c.Daemon("rm").Start())
	mustHold(t, "why, after a restart", c.Must("why", "bad"), "blacklisted", "main/", "exit")
	for _, name := range nodes[:3] {
		c.WaitNode(name, "ready")
	}
	c.Daemon("bad").Kill()
	c.Daemon("bad").Start()
	c.WaitNode("bad", "probation")
	c.Must("pardon", "bad")
	c.WaitNode("bad", "ready")
}

func TestABuggyJobThatSuitsOneNodeDoesNotThrottleIt(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("blacklist: {first_pause: 5m}")
	c.StartAgent("plain", "")
	c.StartAgent("gpu", "labels: {gpu: any}")
	c.StartAgent("drained", "labels: {gpu: any}")
	c.Must("drain", "drained")
	c.Wait(c.Submit("--constraint", "gpu=any", "--count", "40", "--", "false"), "failed")
	if node := c.Node("gpu"); node.State != "ready" || node.Reason != "" {
		t.Errorf("the node is %+v", node)
	}
}

func TestARetiredBlacklistSettingIsNamedAndIgnored(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	file := c.WriteFile("rm.yaml", "blacklist:\n  mode: observe\n  job_cap: 0.25\n")
	result := c.Run(exec.Command(filepath.Join(c.Bin, "rungd"), "check-config", file))
	mustHold(t, "the result", result.Stdout, "is good")
	mustHold(t, "the notice", result.Stderr, "rm.yaml:3", "job_cap", "no longer means anything")
}
