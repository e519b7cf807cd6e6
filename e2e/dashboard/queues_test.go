package dashboard

import (
	"fmt"
	"testing"

	"github.com/rung/rung/e2e/harness"
)

func TestSharesWaitsAndTermsOfQueues(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM(`scheduling: {preempt_users_after: never, queues: [{name: default}, {name: lab, cap: {memory: 2GiB}, queues: [{name: bio, max_time: 36h}]}]}`,
		"--listen", harness.FreeAddress(t))
	c.StartAgent("n1", "", "--cpu", "4")
	c.StartAgent("n2", "", "--cpu", "2")
	start := func(user string, count int) (job string) {
		return c.Login(user).Submit("--count", fmt.Sprint(count), "--memory", "64MiB", "--", "sleep", "600")
	}
	row := func(user string) string { return fmt.Sprintf(`tr[data-key^="/jobs?user=%s&"]`, user) }
	var jobs []string
	for i, user := range []string{"ann", "bob", "cy"} {
		jobs = append(jobs, start(user, 3-i))
		c.WaitRunning(jobs[i], 3-i)
	}
	ui, page := open(c)
	page.Expect(card("Queues and shares"), "at most 2GiB", "bio", "longest time 1d12h")
	page.Lacks(card("Queues and shares"), "0 CPU")
	for drained, nodes := range [][]string{nil, {"n2"}, {"n1", "n2"}} {
		if drained > 0 {
			c.Must(append([]string{"drain"}, nodes...)...)
			page.Expect(".notice", fmt.Sprint(drained, " of 2 nodes"))
		}
		for user, share := range map[string]string{"ann": "50%", "bob": "33%", "cy": "17%"} {
			page.Expect(row(user), share)
		}
	}

	c.Must("resume", "n1", "n2")
	c.Must("cancel", "--wait", jobs[0], jobs[1])
	for _, user := range []string{"di", "ed", "flo", "gus", "hal"} {
		c.WaitRunning(start(user, 1), 1)
	}
	start("yan", 500)
	start("zoe", 20)
	page.Expect(row("yan"), "500")
	page.Expect(row("zoe"), "20")
	// No task that started waited for seconds, so these are the waits of those that have not.
	const seconds = `/\b([2-9]\.\d|\d\d)s/`
	page.Await(fmt.Sprintf(`[%q, %q].every((part) => %s.test(document.querySelector(part).innerText))`, row("yan"), card("Lanes"), seconds))
	page.Shot("cluster")
	page.Click(`td a[href="/queues"]`)
	page.Expect("h1", "Queues")
	page.Expect("main", "cy", "di", "ed", "flo", "gus", "hal", "yan", "zoe")
	page.Shot("queues")
	page.Open(ui.Origin + "/jobs?queue=lab")
	page.Expect("main", "No job matches")
}
