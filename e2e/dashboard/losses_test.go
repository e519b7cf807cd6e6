package dashboard

import (
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestAJobThatHasLostItsTasksSaysSoAndStillGivesItsResults(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("history: {min_age: 1s, max_records: 1KiB}")
	c.StartAgent("n1", "")
	job := c.Submit(c.WriteFile("job.yaml", `stages:
  - {name: map, count: 3, command: 'true'}
  - {name: reduce, command: 'echo sum >$RUNG_OUT/data'}`))
	const loss = "records of its single tasks were removed to make room"
	testenv.Eventually(t, "the job to lose its tasks", func() bool { return strings.Contains(c.Must("status", "--summary", job), loss) })
	if tasks := c.Status(job).Tasks; len(tasks) != 1 {
		t.Errorf("the tasks left are %+v", tasks)
	}
	if logs := c.Rung("logs", job); logs.Code == 0 || !strings.Contains(logs.Stderr, "removed to make room") {
		t.Errorf("logs gave %+v", logs)
	}
	ui, page := open(c)
	page.Open(ui.Origin + "/jobs/" + job)
	page.Expect("main", loss, "reduce/0")
	c.Must("get", job, t.TempDir())
}
