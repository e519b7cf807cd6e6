// Package dashboard times each page in Chromium, from a click to the next frame after it is drawn, with 5,000 simulated
// nodes and a million tasks. The browser, the nodes and the RM share the cores.
//
//	go test ./bench/dashboard -bench . -benchtime 1x
package dashboard

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/shirou/gopsutil/v3/process"

	"github.com/rung/rung/api"
	"github.com/rung/rung/bench/simnode"
	"github.com/rung/rung/e2e/browser"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

const nodes, rounds = 5000, 5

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

// fill leaves 20,000 tasks ended, about 20,000 running and a million waiting.
func fill(b *testing.B) *harness.Cluster {
	c := harness.New(b)
	config := simnode.Config{Nodes: nodes}
	var racks strings.Builder
	for i := range nodes {
		fmt.Fprintf(&racks, "%s /rack%d\n", config.Name(i), i/40)
	}
	c.StartRM(fmt.Sprintf("node_expiry: 1h\nracks: {table: %q}", c.WriteFile("racks", racks.String())))
	config.Addr = c.Addr
	fleet, err := simnode.Start(config)
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(fleet.Close)
	testenv.Eventually(b, "the nodes to link", func() bool { return fleet.Linked.Load() == nodes })
	c.Must("drain", "--reason", "new disks", "sim0412", "sim2047", "sim3333")
	c.Wait(c.Submit("--name", "ended", "--count", "20000", "--", "true"), "succeeded")
	c.Submit("--name", "million", "--count", "1020000", "--cpu", "4", "--memory", "8GiB", "--", "sleep", "3600")
	testenv.Eventually(b, "the nodes to fill", func() bool { return fleet.Started.Load() >= 20000+4*(nodes-3) })
	client := c.Client()
	for i := range 200 {
		if _, err := client.Start(b.Context(), &api.JobSpec{Name: fmt.Sprint("small-", i), Stages: []*api.StageSpec{{Command: []string{"true"}}}}); err != nil {
			b.Fatal(err)
		}
	}
	return c
}

// cpuTime sums the seconds of the browser, rung ui and the RM, which a busy host changes less than it does the wait.
func cpuTime() (seconds float64) {
	all, _ := process.Processes() // Those of this PID namespace.
	for _, p := range all {
		if times, err := p.Times(); err == nil && int(p.Pid) != os.Getpid() {
			seconds += times.User + times.System
		}
	}
	return seconds
}

func BenchmarkPages(b *testing.B) {
	ui, page := browser.Serve(fill(b)), browser.New(b)
	page.Open(ui.Link)
	page.Expect("main", "5,000 nodes")
	for _, view := range []struct{ name, path, shows string }{
		{"cluster", "/", "/rack124"},
		{"nodes", "/nodes", "5,000 nodes"},
		{"node", "/nodes/sim0412", "new disks"},
		{"jobs", "/jobs", "small-199"},
		{"search", "/jobs?name=ended", "20,000/20,000"},
		{"job", "/jobs/2", "Why it waits"},
		{"ended-job", "/jobs/1?from=19000", "main/19000"},
		{"task", "/jobs/2/main/7", "Attempts"},
	} {
		var times []float64
		var spent float64
		for range rounds {
			page.Eval(fmt.Sprintf(visit, "/submit"))
			before := cpuTime()
			took, err := strconv.ParseFloat(page.Eval(fmt.Sprintf(visit, view.path)), 64)
			if err != nil {
				b.Fatal(err)
			}
			times, spent = append(times, took), spent+cpuTime()-before
		}
		page.Expect("main", view.shows)
		page.Shot("large-" + view.name)
		slices.Sort(times)
		b.Logf("%-10s median %4.0f ms, worst %4.0f ms, CPU %4.0f ms", view.name, times[rounds/2], times[rounds-1], spent*1000/rounds)
		b.ReportMetric(times[rounds/2], view.name+"-ms")
	}
}
