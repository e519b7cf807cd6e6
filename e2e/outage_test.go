package e2e

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// site is an RM, and the nodes n1 and n2 in network namespaces of their own. The CLI is on the RM's host.
type site struct {
	*harness.Cluster
	wiring
	ledger harness.Ledger
}

func newSite(t *testing.T, rmConfig string) site {
	s := site{wiring: newWiring(t), Cluster: harness.New(t)}
	s.ledger = s.NewLedger()
	s.StartRM(rmConfig, "--listen", s.address(0)+":8040")
	for host := 1; host <= 2; host++ {
		agent := s.NewJoiningAgent(fmt.Sprint("n", host), s.ledger.Config(), s.Token())
		agent.Prefix = s.plug(host)
		s.WaitNode(agent.Start().Name, "ready")
	}
	return s
}

func awaitWhy(c *harness.Cluster, job, text string) {
	c.T.Helper()
	testenv.Eventually(c.T, "why to say "+text, func() bool { return strings.Contains(c.Rung("why", job).Stdout, text) })
}

// writing appends the attempt's number to a file, many times a second, until the gate "go" opens.
const writing = `until [ -e $LEDGER/go ]; do echo $RUNG_ATTEMPT >>$LEDGER/log; sleep 0.02; done`

// awaitMore waits until the file of writing has more lines than it has now.
func awaitMore(t *testing.T, ledger harness.Ledger, lines int) {
	t.Helper()
	before := len(ledger.Lines("log"))
	testenv.Eventually(t, "more lines", func() bool { return len(ledger.Lines("log")) >= before+lines })
}

func succeedsAtFirst(c *harness.Cluster, jobs ...string) {
	c.T.Helper()
	for _, job := range jobs {
		for _, task := range c.Wait(job, "succeeded").Tasks {
			if len(task.Attempts) != 1 {
				c.T.Errorf("job %s has the attempts %+v", job, task.Attempts)
			}
		}
	}
}

func TestCuttingTheRMOffTheNetworkCostsNoWork(t *testing.T) {
	t.Parallel()
	s := newSite(t, "node_expiry: 3s")
	ends := s.Submit("--node", "n1", "--no-rerun", "--", "sh", "-c", "sleep 7330; echo said; echo kept >$RUNG_OUT/f")
	runsOn := s.Submit("--node", "n2", "--", "sh", "-c", "sleep 7331; true")
	s.WaitRunning(ends, 1)
	s.WaitRunning(runsOn, 1)

	s.set(0, "down")
	endSleep(t, "7330")
	testenv.Eventually(t, "the expiry to pass", func() bool { return strings.Contains(s.Daemon("rm").Log(), "check the RM's network") })
	awaitWhy(s.Cluster, runsOn, "most nodes fell silent together")
	if nodes := s.Must("nodes", "--json"); strings.Contains(nodes, `"lost"`) {
		t.Errorf("a node is lost:\n%s", nodes)
	}
	s.set(0, "up")
	s.WaitNode("n2", "ready")
	endSleep(t, "7331")
	succeedsAtFirst(s.Cluster, ends, runsOn)
	out := t.TempDir()
	if s.Must("get", ends, out); readText(t, out+"/main/0/f") != "kept\n" || s.Must("logs", ends, "--stdout") != "said\n" {
		t.Error("the output or the log of the task that ended meanwhile is wrong")
	}
}

func TestALongOutageOfTheRMOnlyPausesATaskWithAWritableMount(t *testing.T) {
	t.Parallel()
	s := newSite(t, "node_expiry: 3s\ntask_lease: "+testenv.Brief.String())
	writer := s.Submit("--node", "n1", "--mount", s.ledger.Mount(), "--", "sh", "-c", writing)
	// A task that may not run again is never paused, so its lines are the clock.
	clock := s.Submit("--node", "n1", "--no-rerun", "--mount", s.ledger.Mount(), "--", "sh", "-c", `while :; do echo x >>$LEDGER/clock; sleep 0.1; done`)
	s.WaitRunning(writer, 1)
	s.WaitRunning(clock, 1)
	ticks := func(count int) {
		before := len(s.ledger.Lines("clock"))
		testenv.Eventually(t, "the clock", func() bool { return len(s.ledger.Lines("clock")) >= before+count })
	}
	ticks(int(10*testenv.Brief.Seconds()) + 10)
	awaitMore(t, s.ledger, 1) // Its lease was renewed.

	s.set(0, "down")
	awaitWhy(s.Cluster, writer, "the RM hears no node")
	before := len(s.ledger.Lines("log"))
	if ticks(10); len(s.ledger.Lines("log")) != before {
		t.Fatal("the task writes on without a lease")
	}
	s.set(0, "up")
	awaitMore(t, s.ledger, 1)
	s.ledger.Open("go")
	succeedsAtFirst(s.Cluster, writer)
}

func TestANodeThatReturnsKeepsWhatNothingHasReplaced(t *testing.T) {
	t.Parallel()
	s := newSite(t, "node_expiry: 3s")
	ends := s.Submit("--node", "n1", "--", "sh", "-c", "sleep 7340; echo kept >$RUNG_OUT/f")
	attached := startPiped(t, s.Command("run", "-n", "--node", "n1", "--", "sh", "-c", "echo before; sleep 7341; echo after $RUNG_ATTEMPT"))
	attached.expectLine("before")
	s.WaitRunning(ends, 1)

	s.set(1, "down")
	endSleep(t, "7340")
	awaitWhy(s.Cluster, ends, "1 waiting")
	s.set(1, "up")
	succeedsAtFirst(s.Cluster, ends)
	out := t.TempDir()
	if s.Must("get", ends, out); readText(t, out+"/main/0/f") != "kept\n" {
		t.Error("the output is wrong")
	}
	if endSleep(t, "7341"); string(attached.finish(0)) != "after 1\n" {
		t.Error("`rung run` did not show the rest of the first attempt")
	}
}

// neverOverlapped holds that no line of a first attempt follows one that something later wrote.
func neverOverlapped(t *testing.T, ledger harness.Ledger) {
	t.Helper()
	lines := ledger.Lines("log")
	if later := slices.IndexFunc(lines, func(line string) bool { return line != "1" }); later < 1 || slices.Contains(lines[later:], "1") {
		t.Errorf("the attempts overlapped, or one never ran: %v", slices.Compact(lines))
	}
}

func TestAWriterIsPausedWithoutItsAgentBeforeItRunsAgainElsewhere(t *testing.T) {
	t.Parallel()
	s := newSite(t, "node_expiry: 2s\ntask_lease: 6s")
	s.Must("drain", "n2")
	job := s.Submit("--mount", s.ledger.Mount(), "--", "sh", "-c", writing)
	s.WaitRunning(job, 1)
	s.Must("resume", "n2")

	s.set(1, "down")
	s.Daemon("n1").Kill()
	s.WaitNode("n1", "lost")
	mustHold(t, "why", s.Must("why", job), "writing to a mount", "rung forget n1")
	s.Daemon("rm").Kill()
	s.WaitRM(s.Daemon("rm").Start())
	testenv.Eventually(t, "the second attempt", func() bool { return slices.Contains(s.ledger.Lines("log"), "2") })

	s.set(1, "up")
	s.Daemon("n1").Start()
	s.WaitNode("n1", "ready")
	s.Must("run", "--node", "n1", "--cpu", "4", "--", "true") // So the old attempt has been killed.
	s.ledger.Open("go")
	s.Wait(job, "succeeded")
	neverOverlapped(t, s.ledger)
}

func TestACleanupWaitsOutALeaseAcrossAFailover(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	ledger := c.NewLedger()
	c.StartRMs(2, testenv.Etcd(t, 1), "node_expiry: 2s\ntask_lease: 6s")
	leader, _ := c.Leader(0)
	frozen := c.StartAgent("n1", ledger.Config())
	job := c.Submit(c.WriteFile("job.yaml", fmt.Sprintf(`
stages: [{name: work, mounts: [%[1]q], command: %[2]q}]
cleanup: {mounts: [%[1]q], command: "for i in $(seq 25); do echo cleanup >>$LEDGER/log; sleep 0.02; done"}`, ledger.Mount(), writing)))
	c.WaitRunning(job, 1)
	c.StartAgent("n2", ledger.Config())

	frozen.Signal(syscall.SIGSTOP)
	c.Must("cancel", job)
	leader.Kill()
	c.Wait(job, "cancelled")
	// The agent wakes to orders that were sent long ago.
	frozen.Signal(syscall.SIGCONT)
	c.Must("run", "--node", "n1", "--cpu", "4", "--", "true")
	neverOverlapped(t, ledger)
}

func TestForgettingANodeEndsTheWaitForItsTasks(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "node_expiry: 2s", "n1")
	writer := c.Submit("--mount", ledger.Mount(), "--", "sh", "-c", `[ $RUNG_NODE = n2 ] || sleep 600`)
	once := c.Submit("--no-rerun", "--", "sleep", "600")
	c.WaitRunning(writer, 1)
	c.WaitRunning(once, 1)
	c.StartAgent("n2", ledger.Config())
	c.Daemon("n1").Kill()
	mustHold(t, "the node's reason", c.WaitNode("n1", "lost").Reason, "2 attempts waiting for it")
	mustHold(t, "why", c.Must("why", once), "`rerun: false`", "rung forget n1")
	c.Must("forget", "n1")
	c.Wait(writer, "succeeded")
	mustHold(t, "the reason", c.Wait(once, "failed").Reason, "forgotten")
}
