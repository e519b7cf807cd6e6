package e2e

import (
	"encoding/json"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// busyQueues leaves a cluster with two tasks running in lab.a, which is at its cap, and three waiting.
func busyQueues(t *testing.T) *harness.Cluster {
	t.Helper()
	c := harness.New(t)
	c.StartRM(`scheduling: {queues: [{name: default}, {name: lab, guarantee: {cpu: 1, memory: 1GiB}, queues: [{name: a, cap: {cpu: 1, memory: 2GiB}}]}]}`)
	c.StartAgent("n1", "", "--cpu", "4", "--memory", "4GiB")
	c.WaitRunning(c.Submit("--queue", "lab.a", "--cpu", "0.5", "--memory", "64MiB", "--count", "5", "--", "sleep", "600"), 2)
	return c
}

func TestTheRMsMetricsCoverEachQueueAndNameNoUserOrJob(t *testing.T) {
	t.Parallel()
	_, metrics := endpoint(t, busyQueues(t).Daemon("rm"), "/metrics")
	mustHold(t, "the metrics", metrics,
		`rung_cluster_allocated{resource="cpu"} 1`+"\n",
		`rung_queue_allocated{leaf="false",queue="lab",resource="cpu"} 1`+"\n",
		`rung_queue_allocated{leaf="true",queue="default",resource="cpu"} 0`+"\n",
		`rung_queue_cap{leaf="true",queue="lab.a",resource="memory"} 2.147483648e+09`,
		`rung_queue_running_tasks{leaf="true",queue="lab.a"} 2`,
		`rung_queue_waiting_tasks{leaf="true",queue="lab.a"} 3`,
		`rung_queue_wait_seconds_count{queue="lab.a"} 2`,
		`rung_nodes_needing_attention 0`)
	bounded := []string{"queue", "leaf", "resource", "le"}
	for line := range strings.Lines(metrics) {
		for _, label := range regexp.MustCompile(`(\w+)="`).FindAllStringSubmatch(line, -1) {
			if strings.HasPrefix(line, "rung_queue_") && !slices.Contains(bounded, label[1]) {
				t.Errorf("the number of values of %s is not known to be bounded: %s", label[1], line)
			}
		}
	}
}

// startPrometheus runs a server that scrapes the daemons, and returns a function that gives the numbers of a query.
func startPrometheus(c *harness.Cluster, program string, daemons ...*harness.Daemon) func(query string) []float64 {
	var targets []string
	for _, d := range daemons {
		targets = append(targets, strconv.Quote(d.Health))
	}
	config := c.WriteFile("prometheus.yml", fmt.Sprintf(
		"global: {scrape_interval: 1s}\nscrape_configs: [{job_name: rung, static_configs: [{targets: [%s]}]}]\n", strings.Join(targets, ",")))
	address := harness.FreeAddress(c.T)
	server := exec.Command(program, "--config.file", config, "--storage.tsdb.path", filepath.Join(c.Dir, "tsdb"), "--web.listen-address", address)
	if err := server.Start(); err != nil {
		c.T.Fatal(err)
	}
	c.T.Cleanup(func() { _, _ = server.Process.Kill(), server.Wait() })
	return func(query string) (numbers []float64) {
		response, err := http.Get("http://" + address + "/api/v1/query?query=" + url.QueryEscape(query))
		if err != nil {
			return nil
		}
		defer response.Body.Close()
		var reply struct {
			Error string
			Data  struct {
				Result []struct{ Value [2]json.RawMessage }
			}
		}
		if err := json.NewDecoder(response.Body).Decode(&reply); err == nil && response.StatusCode == http.StatusBadRequest {
			c.T.Fatalf("%s: %s", query, reply.Error)
		}
		for _, series := range reply.Data.Result {
			// A quantile of nothing is NaN.
			if number, err := strconv.ParseFloat(strings.Trim(string(series.Value[1]), `"`), 64); err == nil && !math.IsNaN(number) {
				numbers = append(numbers, number)
			}
		}
		return numbers
	}
}

func TestEveryQueryOfTheGrafanaDashboardIsAnsweredByPrometheus(t *testing.T) {
	t.Parallel()
	program := testenv.Need(t, "prometheus")
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), "packaging/grafana/rung.grafana.json"))
	if err == nil {
		err = json.Unmarshal(text, &dashboard)
	}
	if err != nil {
		t.Fatal(err)
	}
	c := busyQueues(t)
	ask := startPrometheus(c, program, c.Daemon("rm"), c.Daemon("n1"))
	// Rates need something to happen between two scrapes.
	testenv.Eventually(t, "a scrape", func() bool { return len(ask("rung_rm_leader")) > 0 })
	c.Must("run", "--", "true")

	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			metric, label, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(variable.Query, "label_values("), ")"), ", ")
			testenv.Eventually(t, variable.Query, func() bool { return len(ask(metric+"{"+label+`!=""}`)) > 0 })
		}
	}
	// The largest value of the first query of these panels is known.
	known := map[string]float64{
		"Leading RMs": 1, "Nodes ready": 1, "Nodes that need attention": 0, "Unfinished jobs": 1, "Tasks waiting": 3,
		"CPU by queue": 1, "Memory by queue": 128 << 20, "Tasks running": 2, "Tasks waiting by queue": 3,
	}
	filled := strings.NewReplacer("$job", "rung", "$queue", ".*", "$__rate_interval", "5m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			want, isKnown := known[panel.Title]
			delete(known, panel.Title)
			testenv.Eventually(t, fmt.Sprintf("the panel %q to have its answer to %s", panel.Title, target.Expr), func() bool {
				numbers := ask(filled.Replace(target.Expr))
				return len(numbers) > 0 && (!isKnown || slices.Max(numbers) == want)
			})
		}
	}
	if len(known) > 0 {
		t.Errorf("the dashboard lacks %v", known)
	}
}
