package e2e

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

var logTasks = flag.Int("log-tasks", 2000, "how many tasks pass through a log directory of a twentieth as many entries")

func endpoint(t *testing.T, d *harness.Daemon, path string) (code int, body string) {
	t.Helper()
	response, err := http.Get("http://" + d.Health + path)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return response.StatusCode, string(text)
}

// alertsTo is the configuration that appends a line for each alert to a file of the ledger.
func alertsTo(ledger harness.Ledger) string {
	return fmt.Sprintf("health: {alerts: {command: 'echo $RUNG_ALERT_SUBJECT $RUNG_ALERT_STATE >>%s/alerts'}}\n", ledger.Dir)
}

func awaitAlerts(t *testing.T, ledger harness.Ledger, want string) {
	t.Helper()
	testenv.Eventually(t, "the alerts "+want, func() bool { return strings.Join(ledger.Lines("alerts"), ", ") == want })
}

func TestANodeWithAFullDiskTakesNoWorkRunsCleanupsAndReturnsByItself(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	ledger, disk := c.NewLedger(), testenv.SmallDisk(t, 64*resource.MiB)
	rm := c.StartRM("")
	agent := c.StartAgent("n1", ledger.Config()+alertsTo(ledger)+"log_dir: "+disk)
	running := c.Submit("--mount", ledger.Mount(), "--cleanup", "true", "--", "sh", "-c", harness.Gate("go"))
	c.WaitRunning(running, 1)

	filler := filepath.Join(disk, "filler")
	if err := os.WriteFile(filler, make([]byte, 61*resource.MiB), 0o600); err != nil {
		t.Fatal(err)
	}
	mustHold(t, "the node's reason", c.WaitNode("n1", "unhealthy").Reason, "%", disk)
	waiting := c.Submit("--", "true")
	ledger.Open("go")
	c.Wait(running, "succeeded")
	if status := c.Status(waiting); len(status.Tasks[0].Attempts) > 0 {
		t.Errorf("an unhealthy node was given work: %+v", status)
	}
	mustHold(t, "why", c.Must("why", "n1"), "disk.logs.space")
	_, metrics := endpoint(t, rm, "/metrics")
	mustHold(t, "the RM's metrics", metrics, `rung_nodes{state="unhealthy"} 1`)

	rm.Stop()
	if code, _ := endpoint(t, agent, "/healthz"); code != http.StatusServiceUnavailable {
		t.Errorf("/healthz gives %d", code)
	}
	mustHold(t, "rung health with the RM down", c.Rung("health", "--health", agent.Health).Stdout, "disk.logs.space")
	c.WaitRM(rm.Start())

	if err := os.Remove(filler); err != nil {
		t.Fatal(err)
	}
	c.Wait(waiting, "succeeded")
	awaitAlerts(t, ledger, "n1 unhealthy, n1 healthy")
}

func TestAnRMShortOfDiskRefusesNewJobsAndFinishesTheOld(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	ledger, disk := c.NewLedger(), testenv.SmallDisk(t, 64*resource.MiB)
	rm := c.StartRM("", "--blobs", disk+"/blobs")
	c.StartAgent("n1", ledger.Config())
	old := c.Submit("--mount", ledger.Mount(), "--", "sh", "-c", harness.Gate("go")+"; echo kept >$RUNG_OUT/file")
	if err := os.WriteFile(disk+"/filler", make([]byte, 59*resource.MiB), 0o600); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the RM to notice", func() bool {
		code, _ := endpoint(t, rm, "/healthz")
		return code == http.StatusServiceUnavailable
	})
	mustHold(t, "the refusal", c.Rung("submit", "--", "true").Stderr, "nothing new", disk)
	ledger.Open("go")
	c.Wait(old, "succeeded")
}

func TestTheLogDirectoryStaysWithinItsLimitAndNoTaskFails(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	limit := *logTasks / 20
	c.StartRM("")
	agent := c.StartAgent("n1", fmt.Sprintf("logs: {max_entries: %d}", limit))
	job := c.Submit("--count", fmt.Sprint(*logTasks), "--", "echo", "a line")
	waited := make(chan error)
	go func() { waited <- c.Command("wait", job).Run() }()
	most := 0
	for {
		// One read of the directory can see both an entry that is then pruned and its successor.
		entries, err := os.ReadDir(filepath.Join(agent.Dir, "logs"))
		if err != nil {
			t.Fatal(err)
		}
		present := 0
		for _, entry := range entries {
			if _, err := entry.Info(); err == nil {
				present++
			}
		}
		most = max(most, present)
		select {
		case err := <-waited:
			if err != nil || most > limit || most < limit/2 {
				t.Errorf("the job: %v; the directory held up to %d entries, and its limit is %d", err, most, limit)
			}
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func TestAServiceThatCrashesInALoopBacksOffAndItsOldLogsArePruned(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("")
	agent := c.StartAgent("n1", "logs: {max_entries: 3}")
	job := c.Submit("--service", "--", "sh", "-c", "echo crash $RUNG_ATTEMPT; exit 1")
	testenv.Eventually(t, "six crashes", func() bool { return len(c.Status(job).Tasks[0].Attempts) > 6 })
	attempts := c.Status(job).Tasks[0].Attempts
	for i, least := range []time.Duration{0, time.Second / 4, time.Second / 2, time.Second, 2 * time.Second} {
		if gap := attempts[i+1].StartedAt.Sub(attempts[i].EndedAt); gap < least {
			t.Errorf("crash %d was followed by a pause of %s, want at least %s", i+1, gap, least)
		}
	}
	c.Must("cancel", job)
	c.Wait(job, "cancelled")
	if entries, err := os.ReadDir(filepath.Join(agent.Dir, "logs")); err != nil || len(entries) == 0 || len(entries) > 3 {
		t.Errorf("the log directory holds %d entries (%v), and its limit is 3", len(entries), err)
	}
}

func TestSIGHUPReloadsAndABadFileLeavesTheOldInForce(t *testing.T) {
	t.Parallel()
	c, _ := ledgered(t, "", "n1")
	rm, agent := c.Daemon("rm"), c.Daemon("n1")
	agent.Configure("labels: {disk: ssd}")
	rm.Configure(fmt.Sprintf("racks: {table: %s}\nscheduling: {queues: [{name: default}, {name: night}]}", c.WriteFile("racks", "n1 /rack7\n")))
	for _, d := range []*harness.Daemon{rm, agent} {
		d.Signal(syscall.SIGHUP)
		testenv.Eventually(t, "the reload", func() bool { return strings.Contains(d.Log(), "reloaded") })
		d.Configure("health:\n  interval: soon\n")
		d.Signal(syscall.SIGHUP)
		testenv.Eventually(t, "the refusal", func() bool { return strings.Contains(d.Log(), d.ConfigFile+":2:") })
		check := c.Run(exec.Command(filepath.Join(c.Bin, "rungd"), "check-config", d.ConfigFile))
		if check.Code == 0 || !strings.Contains(check.Stderr, d.ConfigFile+":2:") {
			t.Errorf("check-config: %+v", check)
		}
	}
	testenv.Eventually(t, "the new settings", func() bool {
		return c.Node("n1").Rack == "/rack7" && c.Rung("run", "--queue", "night", "--constraint", "disk=ssd", "--", "true").Code == 0
	})
}

func TestTheRMAlertsOnALostNodeAndOnAJobThatAskedForIt(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	ledger := c.NewLedger()
	c.StartRM(alertsTo(ledger) + "node_expiry: 4s")
	agent := c.StartAgent("n1", "")
	c.Wait(c.Submit("--", "false"), "failed")
	c.Wait(c.Submit("--notify", "--", "false"), "failed")
	awaitAlerts(t, ledger, "2 failed")
	agent.Kill()
	awaitAlerts(t, ledger, "2 failed, n1 lost")
	agent.Start()
	awaitAlerts(t, ledger, "2 failed, n1 lost, n1 ready")
}
