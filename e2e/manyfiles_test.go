package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
)

func TestEveryTaskGetsEachOfManySmallFilesThatAreSentSideBySide(t *testing.T) {
	t.Parallel()
	const files, tasks = 100, 4
	c := harness.Dev(t)
	var want strings.Builder
	for i := range files {
		line := fmt.Sprintln("content", i)
		c.WriteFile(fmt.Sprintf("part-%03d", i), line)
		want.WriteString(line)
	}
	job := c.Submit("--count", fmt.Sprint(tasks), "--file", filepath.Join(c.Dir, "part-*"), "--", "sh", "-c", "cat part-*")
	c.Wait(job, "succeeded")
	for task := range tasks {
		if got := c.Must("logs", job, fmt.Sprint("main/", task)); got != want.String() {
			t.Errorf("task %d read %q", task, got)
		}
	}
}
