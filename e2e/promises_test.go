package e2e

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rung/rung/internal/testenv"
)

func TestEveryTestThatThePromisesNameExists(t *testing.T) {
	t.Parallel()
	root := testenv.Root(t)
	rows := regexp.MustCompile("(?m)^\\| `(Test\\w+)` \\| `(.*)` \\|$").FindAllStringSubmatch(readText(t, filepath.Join(root, "docs/promises.md")), -1)
	if len(rows) < 7 {
		t.Fatalf("the page names %d tests", len(rows))
	}
	for _, row := range rows {
		files, _ := filepath.Glob(filepath.Join(root, row[2], "*_test.go"))
		if !slices.ContainsFunc(files, func(file string) bool { return strings.Contains(readText(t, file), "func "+row[1]+"(") }) {
			t.Errorf("%s has no %s; mend docs/promises.md", row[2], row[1])
		}
	}
}
