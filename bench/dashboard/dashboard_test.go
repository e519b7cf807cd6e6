// Package dashboard times each page and each listing command on a cluster of 5,000 simulated nodes, with a million
// tasks that wait and a million that have ended. A page is timed in Chromium from a click to the next frame after it is
// drawn, and a command from its start to its exit. The browser, the nodes and the RM share the cores.
//
//	go test ./bench/dashboard -bench . -benchtime 1x
package dashboard

import (
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/bench/measure"
	"github.com/rung/rung/bench/simnode"
	"github.com/rung/rung/e2e/browser"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

const nodes, rounds, targetMillis = 5000, 5, 300

var ended = flag.Uint("ended", 1_000_000, "how many tasks the finished job has")

// visit follows a link, and gives the milliseconds until the frame that shows its page has been painted.
const visit = `new Promise((done) => {
	const main = document.querySelector("main"), link = document.createElement("a"), began = performance.now();
	new MutationObserver((_, observer) => {
		if (main.ariaBusy === "true") return;
		observer.disconnect();
		requestAnimationFrame(() => setTimeout(() => done(performance.now() - began)));
	}).observe(main, {attributeFilter: ["aria-busy"]});
	link.href = %q;
	main.appendChild(link).click();
})`

// failEnds fails the first and the last task of job 1, which makes them as hard to find as they can be.
func failEnds(_ string, assignment *api.Assignment, order *api.Order) {
	if id := order.Id; id.Job == 1 && (id.Index == 0 || uint(id.Index) == *ended-1) {
		assignment.Stage.Command = []string{"exit 1"}
	} else if id.Job == 1 {
		assignment.Stage.Command = nil
	}
}

// fill leaves job 1 failed, job 2 with about 20,000 tasks running and a million waiting, and 200 small jobs.
func fill(b *testing.B) *harness.Cluster {
	c := harness.New(b)
	config := simnode.Config{Nodes: nodes, OnStart: failEnds}
	var racks strings.Builder
	for i := range nodes {
		fmt.Fprintf(&racks, "%s /rack%d\n", config.Name(i), i/40)
	}
	c.StartRM(fmt.Sprintf("node_expiry: 1h\nracks: {table: %q}", c.WriteFile("racks", racks.String())))
	config.Addr = c.Addr
	fleet, err := simnode.Start(config)
	measure.Check(b, err)
	b.Cleanup(fleet.Close)
	testenv.Eventually(b, "the nodes to link", func() bool { return fleet.Linked.Load() == nodes })
	c.Must("drain", "--reason", "new disks", "sim0412", "sim2047", "sim3333")
	c.Submit("--name", "ended", "--count", fmt.Sprint(*ended), "--", "true")
	client := c.Client()
	_, err = client.Wait(b.Context(), 1)
	measure.Check(b, err)
	c.Submit("--name", "million", "--count", "1020000", "--cpu", "4", "--memory", "8GiB", "--", "sleep", "3600")
	testenv.Eventually(b, "the nodes to fill", func() bool { return fleet.Started.Load() >= int64(*ended)+4*(nodes-3) })
	for i := range 200 {
		_, err := client.Start(b.Context(), &api.JobSpec{Name: fmt.Sprint("small-", i), Stages: []*api.StageSpec{{Command: []string{"true"}}}})
		measure.Check(b, err)
	}
	return c
}

// report prints the median and the slowest of several timings.
func report(what string, take func() (millis float64), targets ...measure.Target) {
	times := make([]float64, rounds)
	for i := range times {
		times[i] = take()
	}
	measure.Report(fmt.Sprintf("%-42s (slowest %.0f ms)", what, slices.Max(times)), measure.Median(times), "ms", targets...)
}

func BenchmarkViews(b *testing.B) {
	c, last := fill(b), fmt.Sprint("main/", *ended-1)
	timeCommands(b, c, last)
	timePages(b, c, last)
}

func timeCommands(b *testing.B, c *harness.Cluster, last string) {
	run := func(command, shows string) func() float64 {
		return func() float64 {
			var out string
			took := measure.Time(func() { out = c.Must(strings.Fields(command)...) })
			if !strings.Contains(out, shows) {
				b.Fatalf("rung %s lacks %q:\n%.2000s", command, shows, out)
			}
			return measure.Millis(took)
		}
	}
	for _, listing := range [][2]string{
		{"nodes", "sim4999"}, {"nodes --json", "sim4999"}, {"nodes --troubled", "sim3333"}, {"why sim0412", "new disks"},
		{"jobs", "small-199"}, {"jobs --json", "million"}, {"jobs --state failed", "ended"},
		{"status 1", "2 failed"}, {"status 1 --failed", last}, {"why 1", "2 tasks"},
		{"status 2", "Waiting"}, {"status 2 --json --summary", "million"}, {"why 2", "waiting"},
		{"top", "4997 ready"}, {"queues", "default"}, {"usage", "root"}, {"racks sim4999", "/rack124"},
	} {
		report("rung "+listing[0], run(listing[0], listing[1]), measure.AtMost(targetMillis))
	}
	// These export a million rows, so no target applies.
	for _, export := range [][2]string{{"status 1 --json", fmt.Sprint(`"index":`, *ended-1)}, {"status 2 --json", `"index":1019999`}} {
		measure.Report("rung "+export[0], run(export[0], export[1])(), "ms")
	}
}

func timePages(b *testing.B, c *harness.Cluster, last string) {
	ui, page := browser.Serve(c), browser.New(b)
	page.Open(ui.Link)
	page.Expect("main", "5,000 nodes")
	for _, view := range []struct{ name, path, shows string }{
		{"cluster", "/", "/rack124"},
		{"nodes", "/nodes", "5,000 nodes"},
		{"node", "/nodes/sim0412", "new disks"},
		{"jobs", "/jobs", "small-199"},
		{"search", "/jobs?name=ended", "2 failed"},
		{"job", "/jobs/2", "Why it waits"},
		{"waiting-tasks", "/jobs/2?state=pending", "Next"},
		{"ended-job", fmt.Sprint("/jobs/1?from=", *ended-10), last},
		{"failed-tasks", "/jobs/1?state=failed", last},
		{"task", "/jobs/2/main/7", "Attempts"},
	} {
		report("page "+view.path, func() float64 {
			page.Eval(fmt.Sprintf(visit, "/submit"))
			took, err := strconv.ParseFloat(page.Eval(fmt.Sprintf(visit, view.path)), 64)
			measure.Check(b, err)
			return took
		}, measure.AtMost(targetMillis))
		page.Expect("main", view.shows)
		page.Shot("large-" + view.name)
	}
}
