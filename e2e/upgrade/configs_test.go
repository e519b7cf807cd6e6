package upgrade

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/rmlite"
	"github.com/rung/rung/rmlite/sched"
)

// Under `make test-upgrade` the release checks the files too, which shows that they are its own kind.
func TestTheFirstReleasesSettingsAreStillAccepted(t *testing.T) {
	c := harness.New(t)
	for _, name := range []string{"rm.yaml", "agent.yaml"} {
		file, err := filepath.Abs(filepath.Join("testdata", "configs", name))
		must(t, err)
		for _, bin := range []string{c.Bin, *release} {
			if bin == "" {
				continue
			}
			if result := c.Run(exec.Command(filepath.Join(bin, "rungd"), "check-config", file)); result.Code != 0 {
				t.Errorf("the rungd in %s refuses %s: %s", bin, name, result.Stderr)
			}
		}
	}
}

func TestTheFirstReleasesQueuesStayFlatAndGetNoNewLimit(t *testing.T) {
	config, err := rmlite.LoadConfig(filepath.Join("testdata", "configs", "rm.yaml"))
	must(t, err)
	s := sched.New(config.Scheduling)
	var got string
	for _, q := range s.Queues() {
		got += fmt.Sprintf("%s %v %d %d; ", q.Name, q.Weight, q.Guarantee.CPU, q.Cap.Room().CPU)
		if q.Parent != "" || q.HasChildren || q.Closed || q.Paused || max(q.DefaultTime, q.MaxTime) != 0 {
			t.Errorf("queue %s has terms that its file does not give: %+v", q.Name, q)
		}
		if queue, err := s.QueueFor("etl", nil, q.Name); queue != q.Name {
			t.Errorf("a job for %s goes to %q: %v", q.Name, queue, err)
		}
	}
	expect(t, "the queues", got, "default 1 0 0; prod 3 400000 0; root.etl 1 0 0; students 1 0 100000; students.first 1 0 200000; ")
	if _, err := s.QueueFor("ann", nil, "prod"); err == nil {
		t.Error("prod admits a user whom it does not list")
	}
}
