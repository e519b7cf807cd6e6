package dashboard

import (
	"os"
	"strings"
	"testing"

	"github.com/rung/rung/bench/simnode"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

func TestAUserSubmitsWatchesReadsCancelsRetriesAndSearches(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	ledger, rm := c.NewLedger(), c.StartRM("")
	ui, page := open(c)
	page.Expect("main", "No node has joined")
	page.Shot("cluster-empty")
	page.Shortcut("3")
	page.Expect("main", "No node matches")
	page.Shot("nodes-empty")
	page.Shortcut("2")
	page.Expect("main", "No job has been submitted")
	page.Shot("jobs-empty")

	page.Shortcut("n")
	page.Expect("h1", "New job")
	page.Press("echo hello from $RUNG_INDEX; sleep 600\tgreeter\t2\t\t12\r")
	page.Expect("output", "memory")
	page.Shot("submit-refused")
	page.Press("8MiB\r")
	page.Expect(".notice", "Why it waits", "2 waiting")
	page.Shot("job-waiting")
	c.StartAgent("n1", ledger.Config())
	page.Expect(".log", "hello from")
	page.Shot("job-running")
	page.Click("#cancel-job")
	page.Click(confirm)
	page.Expect("h1", "greeter", "cancelled")
	c.Wait("1", "cancelled")

	job := c.Submit("--name", "sweep", "--count", "40", "--memory", "64MiB", "--mount", ledger.Mount(), "--cleanup", "true", "--", "sh", "-c",
		`if [ $RUNG_INDEX = 31 ]; then [ $RUNG_ATTEMPT = 1 ] && echo division by zero >&2 && exit 3; echo before; `+harness.Gate("go")+
			`; echo after; fi; echo result $RUNG_INDEX >"$RUNG_OUT/a [b].txt"`)
	c.Wait(job, "failed")
	page.Open(ui.Origin + "/jobs/" + job)
	page.Expect(".failure", "main/31", "code 3", "division by zero")
	page.Expect("main", "of 64MiB", "39/40", "Logs of main/31", "main/0/a [b].txt")
	page.Shot("job-failed")
	page.Click(".chip.failed")
	page.Expect(card("Tasks")+" tbody tr:only-child", "main/31")
	page.Click("#retry")
	page.Click(confirm)
	page.Expect("h1", "running")
	page.Open(ui.Origin + "/jobs/" + job + "/main/31")
	page.Expect(".log", "before")
	ledger.Open("go")
	page.Expect("main", "before\nafter", "a [b].txt")
	page.Shot("task")
	page.Click("td .download")
	if got := saved(t, page, "a [b].txt"); got != "result 31\n" {
		t.Errorf("the output is %q", got)
	}
	page.Click(".chip.failed")
	page.Expect(".log", "division by zero")

	c.Wait(job, "succeeded")
	page.Shortcut("2")
	page.Expect("tbody", "sweep", "greeter")
	page.Shot("jobs")
	page.Shortcut("/")
	page.Press("greeter")
	page.Expect("tbody tr:only-child", "greeter")
	page.Shortcut("Escape")
	page.Shortcut("j")
	page.Press("\r")
	page.Expect("h1", "Job 1")
	page.Open(ui.Origin + "/jobs?state=succeeded&user=root")
	page.Click("tbody tr:only-child a")
	page.Click(card("Outputs") + " .aside .download")
	if got := saved(t, page, "job-2.tar"); strings.Count(got, "result ") != 40 {
		t.Errorf("the archive holds %d results", strings.Count(got, "result "))
	}

	rm.Stop()
	page.Expect("#outage:not([hidden])", "Not up to date")
	page.Shot("outage")
	rm.Start()
	page.Expect("#outage[hidden]")
	page.Open(ui.Origin + "/jobs/99")
	page.Expect("main", "cannot be shown", "99")
}

func TestAnAdminSeesWhatIsWrongAndDrainsResumesAndPardons(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	disk := testenv.SmallDisk(t, 64*resource.MiB)
	c.StartRM("blacklist: {longest_pause: 1s}")
	c.StartAgent("full", "log_dir: "+disk)
	fleet, err := simnode.Start(simnode.Config{Addr: c.Addr, Nodes: 3})
	if err != nil {
		t.Fatal(err)
	}
	defer fleet.Close()
	ui, page := open(c)
	page.Expect("main", "4 nodes")
	if err := os.WriteFile(disk+"/filler", make([]byte, 61*resource.MiB), 0o600); err != nil {
		t.Fatal(err)
	}
	page.Expect(".notice.unhealthy", "attention", disk)
	page.Click(".tile.unhealthy")
	page.Expect(card("Checks"), "disk.logs.space", "failing")
	page.Shot("node-unhealthy")

	page.Open(ui.Origin + "/nodes/sim0001")
	page.Click("#drain")
	page.Press("new disks")
	page.Shot("node-drain")
	page.Press("\r")
	page.Expect("main", "draining", "drained by root: new disks")
	c.WaitNode("sim0001", "draining")
	page.Click("#resume")
	page.Click(confirm)
	page.Expect("h1", "ready")

	c.StartAgent("faulty", "env: {CODE: '9'}", "--cpu", "16")
	testenv.Eventually(t, "the faulty node to be blacklisted, which takes more than one job", func() bool {
		c.Rung("wait", c.Submit("--name", "render", "--count", "100", "--retries", "5", "--memory", "64MiB", "--", "sh", "-c", "sleep 0.2; exit ${CODE:-0}"))
		return c.Node("faulty").State == "blacklisted"
	})
	page.Shortcut("1")
	page.Expect(".notice", "blacklisted")
	page.Shortcut("t")
	page.Expect("html[data-theme=dark]")
	page.Shot("cluster-dark")
	page.Click(".tile.blacklisted")
	page.Expect("main > .card:last-child", "exited with code 9")
	page.Shot("node-blacklisted")
	page.Click("#pardon")
	page.Click(confirm)
	page.Expect("main", "no evidence")
	c.WaitNode("faulty", "ready")
}
