//go:build yarn

package yarn

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// firstBlock returns the text of a page's first fenced block in a language.
func firstBlock(t *testing.T, page []byte, language string) string {
	t.Helper()
	block := regexp.MustCompile("(?ms)^```" + language + `\b[^\n]*\n(.*?)\n` + "```$").FindSubmatch(page)
	if block == nil {
		t.Fatalf("the page has no block of %s", language)
	}
	return string(block[1])
}

func TestShortTheSparkGuidesFirstExamplePrintsWhatItShows(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs/guides/spark-hive.md"))
	check(t, err)
	ada, dev := newSite(t).user("ada"), harness.Dev(t, "--cpu", "2", "--memory", "4GiB")
	ada.need(spark4.home)
	ada.write("total.py", firstBlock(t, page, "python"))
	printed := ada.start("RUNG_ADDR="+dev.Addr, "SPARK_HOME="+spark4.home, "JAVA_TOOL_OPTIONS="+quickJava,
		"bash", "-ec", "PATH=$PATH:$SPARK_HOME/bin\n"+firstBlock(t, page, "sh")).succeed().output()
	if want := firstBlock(t, page, "text"); printed != want {
		t.Errorf("the commands printed %q, and the guide shows %q", printed, want)
	}
	dev.Wait("1", "succeeded")
}
