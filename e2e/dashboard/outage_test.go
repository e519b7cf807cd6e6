package dashboard

import (
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/e2e/browser"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

const banner = "#outage:not([hidden])"

func TestAnOutageShowsOnEveryPageAndButton(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("")
	job := c.Submit("--count", "30", "--", "true")
	ui, page := open(c)
	page.Open(ui.Origin + "/jobs/" + job)
	page.Expect("main", "Priority")
	page.Eval("scrollTo(0, document.body.scrollHeight)")
	rm.Kill()
	page.Expect(banner, "Not up to date", "cannot reach the RM")
	page.Await(`scrollY > 0 && document.querySelector("#outage").getBoundingClientRect().bottom === innerHeight && !!document.querySelector("main.stale")`)

	page.Eval("scrollTo(0, 0)")
	page.Click("#cancel-job")
	page.Click(confirm)
	page.Expect("form[aria-busy]")
	page.Expect("dialog output", "The RM does not answer")
	page.Click("dialog button")
	for _, key := range []string{"1", "n"} {
		page.Shortcut(key)
		page.Expect("main", "cannot be loaded just now")
		page.Expect(banner, "cannot reach the RM")
	}
	tab := page.Tab(t)
	tab.Open(ui.Origin)
	tab.Expect("body", "cannot reach the RM", "cannot be loaded just now")
	tab.Shot("outage-new-tab")
	rm.Start()
	tab.Expect("main", "No node has joined")
	tab.Expect("#outage[hidden]")

	// A frozen RM refuses nothing, and each change of page overtakes the call that would have timed out.
	rm.Signal(syscall.SIGSTOP)
	defer rm.Signal(syscall.SIGCONT)
	tab.Eval(`setInterval(() => document.querySelectorAll("nav a")[Date.now() % 4].click(), 1000)`)
	tab.Expect(banner, "has not answered")
}

func TestAPageFollowsAFailover(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	ledger := c.NewLedger()
	wires := c.StartRMs(2, testenv.Etcd(t, 1), "")
	leader, epoch := c.Leader(0)
	c.StartAgent("n1", ledger.Config())
	job := c.Submit("--mount", ledger.Mount(), "--", "sh", "-c", "echo before; "+harness.Gate("go")+"; echo after; exec sleep 600")
	ui, page := open(c)
	page.Open(ui.Origin + "/jobs/" + job)
	page.Expect(".log", "before")
	// A failover can be over between two of the page's updates, so the standby is kept from etcd until the page has seen it.
	for _, wire := range wires {
		wire.Cut()
	}
	leader.Kill()
	page.Expect(banner)
	for _, wire := range wires {
		wire.Mend()
	}
	c.Leader(epoch)
	ledger.Open("go")
	page.Await(`document.querySelector(".log").textContent === "before\nafter\n"`)
	page.Expect("#outage[hidden]")
	page.Click("#cancel-job")
	page.Click(confirm)
	page.Expect("h1", "cancelled")
}

// It cannot be parallel, since S3 sets the environment.
func TestLogsAndOutputsOfALostNodeComeFromS3OverATLSLogin(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("node_expiry: 4s", "--blobs", testenv.S3(t), "--listen", harness.FreeAddress(t))
	agent, ann := c.StartAgent("n1", ""), c.Login("ann")
	ended := ann.Submit("--", "sh", "-c", "echo warning >&2; sleep 0.2; echo result; echo 42 >$RUNG_OUT/answer")
	ann.Wait(ended, "succeeded")
	testenv.Eventually(t, "the log to be copied", func() bool {
		_, metrics := send(t, "GET", "http://"+agent.Health+"/metrics", "", nil)
		return strings.Contains(metrics, "\nrung_log_entries 1\n") && strings.Contains(metrics, "\nrung_log_uncopied_entries 0\n")
	})
	running := ann.Submit("--", "sh", "-c", "echo so far; exec sleep 600")
	ui, page := browser.Serve(ann), browser.New(t)
	page.Open(ui.Link)
	page.Expect("#user", "ann")
	page.Open(ui.Origin + "/jobs/" + running + "/main/0")
	page.Expect(".log", "so far")
	agent.Kill()
	c.WaitNode("n1", "lost")
	page.Expect(card("Logs"), "so far", "There may be more", "n1")
	page.Shot("task-lost")

	page.Open(ui.Origin + "/jobs/" + ended + "/main/0")
	page.Expect(".log", "warning\nresult")
	// One at a time, since a browser drops a download that has not begun when it is asked for the next.
	for _, file := range []struct{ button, name, want string }{
		{card("Logs") + " .download", "job-1-task-0.log", "warning\nresult\n"},
		{"td .download", "answer", "42\n"},
	} {
		page.Click(file.button)
		if got := saved(t, page, file.name); got != file.want {
			t.Errorf("%s holds %q", file.name, got)
		}
	}
}
