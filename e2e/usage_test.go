package e2e

import (
	"encoding/csv"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
)

func TestUsageCountsRunningWorkByProjectAndItsCellsStayText(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	for _, project := range []string{"=1+1", "007", "a;=1", "genome", "Sept1"} {
		c.Must("run", "--project", project, "--", "true")
	}
	cells := func(args ...string) [][]string {
		rows, err := csv.NewReader(strings.NewReader(c.Must(append([]string{"usage", "--csv"}, args...)...))).ReadAll()
		if err != nil {
			t.Fatal(err)
		}
		return rows[1:]
	}
	var projects []string
	for _, row := range cells() {
		projects = append(projects, row[2])
	}
	if want := []string{"'007", "'=1+1", "'Sept1", "a;'=1", "genome"}; !slices.Equal(projects, want) {
		t.Errorf("the projects are %q, want %q", projects, want)
	}

	job := c.Submit("--project", "long", "--", "sleep", "600")
	c.WaitRunning(job, 1)
	rows := cells("--project", "long")
	if held, _ := strconv.ParseFloat(rows[0][5], 64); len(rows) != 1 || held <= 0 {
		t.Errorf("the running job's usage is %q", rows)
	}
	mustHold(t, "the table", c.Must("usage"), "PROJECT", "genome")
}
