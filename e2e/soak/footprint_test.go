package soak

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// amount is a count of something that could leak, and how far it may differ with nothing amiss.
type amount struct{ count, slack int }

func (s *soak) footprint() map[string]amount {
	mounts, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		s.T.Fatal(err)
	}
	// Each agent keeps a few sandboxes ready, each with its process, cgroups and descriptors.
	const spare = 8
	amounts := map[string]amount{
		"mounts":    {strings.Count(string(mounts), "\n"), 0},
		"processes": {s.count("/proc/[0-9]*"), spare * len(s.agents)},
	}
	daemons := []*harness.Daemon{s.rm}
	for _, a := range s.agents {
		daemons = append(daemons, a.Daemon)
		for i, disk := range a.disks {
			amounts[fmt.Sprintf("the files on %s's disk %d", a.Name, i)] = amount{disk.files(), 0}
		}
	}
	for n, err := range s.client.Nodes(s.T.Context()) {
		if err != nil {
			s.T.Fatal(err)
		}
		amounts[n.Name+"'s used millicores"] = amount{int(n.Used.GetMillicores()), 0}
		amounts[n.Name+"'s missing GPUs"] = amount{len(gpuStandIns) - int(n.Room.GetGpus()-n.Used.GetGpus()), 0}
		amounts[n.Name+"'s jobs' directories"] = amount{len(n.JobDirs), 0}
	}
	for _, d := range daemons {
		metrics := s.metrics(d)
		amounts[d.Name+"'s descriptors"] = amount{s.count(fmt.Sprintf("/proc/%d/fd/*", d.Pid())), 4 * spare}
		amounts[d.Name+"'s goroutines"] = amount{metrics["go_goroutines"], 2 * spare}
		amounts[d.Name+"'s live heap"] = amount{metrics["go_memstats_next_gc_bytes"] / 2, 16 << 20}
		if d != s.rm {
			amounts[d.Name+"'s records"] = amount{s.count(d.Dir + "/tasks/attempts/*"), 0}
			amounts[d.Name+"'s sandboxes"] = amount{s.count(d.Dir + "/tasks/sandboxes/*"), spare}
			amounts[d.Name+"'s inputs"] = amount{s.count(d.Dir + "/inputs/*"), 0}
			amounts[d.Name+"'s cgroups"] = amount{s.cgroups(d), spare}
		}
	}
	return amounts
}

func (s *soak) count(pattern string) int {
	paths, err := filepath.Glob(pattern)
	if err != nil {
		s.T.Fatal(err)
	}
	return len(paths)
}

// cgroups counts those beside a task's own, in the hierarchy that has the pids controller.
func (s *soak) cgroups(agent *harness.Daemon) int {
	var siblings string
	for line := range strings.Lines(s.Must("run", "--node", agent.Name, "--", "cat", "/proc/self/cgroup")) {
		if parts := strings.SplitN(strings.TrimSpace(line), ":", 3); parts[1] == "pids" || (parts[1] == "" && siblings == "") {
			siblings = filepath.Join("/sys/fs/cgroup", parts[1], filepath.Dir(parts[2]))
		}
	}
	if s.count(siblings+"/cgroup.procs") != 1 {
		s.T.Fatalf("there is no cgroup %s", siblings)
	}
	return s.count(siblings + "/*/cgroup.procs")
}

func (s *soak) metrics(d *harness.Daemon) map[string]int {
	response, err := http.Get("http://" + d.Health + "/metrics")
	if err != nil {
		s.T.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body) // A short read fails below.
	values := map[string]int{}
	for line := range strings.Lines(string(text)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		if number, err := strconv.ParseFloat(value, 64); err == nil {
			values[name] = int(number)
		}
	}
	if values["go_goroutines"] == 0 || values["go_memstats_next_gc_bytes"] == 0 {
		s.T.Fatalf("%s does not export the Go runtime's metrics", d.Name)
	}
	return values
}

func (s *soak) awaitFootprint(before map[string]amount) {
	for deadline := time.Now().Add(testenv.Patience); ; time.Sleep(time.Second) {
		var grown []string
		now := s.footprint()
		for what, a := range now {
			if a.count > before[what].count+a.slack {
				grown = append(grown, fmt.Sprintf("%s went from %d to %d", what, before[what].count, a.count))
			}
		}
		if len(grown) == 0 {
			s.T.Logf("footprint before: %v\nand after: %v", before, now)
			return
		}
		if time.Now().After(deadline) {
			s.T.Fatal(strings.Join(grown, "\n"))
		}
	}
}

func (a amount) String() string { return strconv.Itoa(a.count) }
