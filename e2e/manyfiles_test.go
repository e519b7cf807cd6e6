package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
)

func TestEveryTaskGetsEachOfManySmallFilesThatAreSentSideBySide(t *testing.T) {
	t.Parallel()
	const files, tasks = 100, 4
	c, dir := harness.Dev(t), t.TempDir()
	var want strings.Builder
	for i := range files {
		line := fmt.Sprintln("content", i)
		if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("part-%03d", i)), []byte(line), 0o644); err != nil {
			t.Fatal(err)
		}
		want.WriteString(line)
	}
	job := c.Submit("--count", fmt.Sprint(tasks), "--file", filepath.Join(dir, "part-*"), "--", "sh", "-c", "cat part-*")
	c.Wait(job, "succeeded")
	for task := range tasks {
		if got := c.Must("logs", job, fmt.Sprint("main/", task)); got != want.String() {
			t.Errorf("task %d read %q", task, got)
		}
	}
}
