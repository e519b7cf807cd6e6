// Package wordcount_test holds the example to the counts that coreutils gives.
package wordcount_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rung/rung/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

// counts runs a command that prints counts and words, and sorts its lines.
func counts(t *testing.T, cmd *exec.Cmd) []string {
	t.Helper()
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &stderr)
	}
	var lines []string
	for line := range strings.Lines(string(out)) {
		lines = append(lines, strings.TrimSpace(line))
	}
	slices.Sort(lines)
	return lines
}

func demo(t *testing.T, input string) *exec.Cmd {
	t.Helper()
	testenv.NeedNamespaces(t)
	cmd := exec.Command("./demo.sh", input)
	cmd.Env = append(os.Environ(), "RUNG_BIN="+testenv.Binaries(t), "TOP=1000000")
	return cmd
}

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "my texts")
	for name, text := range files {
		file := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestTheDemoAgreesWithCoreutils(t *testing.T) {
	got := counts(t, demo(t, ""))
	// tr knows only ASCII, so bytes outside it are kept in words, and those
	// words are then left out on both sides.
	reference := exec.Command("sh", "-c", `cat corpus/* | tr -cs 'A-Za-z\200-\377' '\n' | tr A-Z a-z | sort | uniq -c`)
	reference.Env = append(os.Environ(), "LC_ALL=C")
	want := counts(t, reference)
	notPlain := func(line string) bool {
		_, word, _ := strings.Cut(line, " ")
		return word == "" || strings.ContainsFunc(word, func(r rune) bool { return r > 'z' })
	}
	got, want = slices.DeleteFunc(got, notPlain), slices.DeleteFunc(want, notPlain)
	if len(want) < 1000 || !slices.Equal(got, want) {
		t.Errorf("the demo's %d counts differ from coreutils' %d", len(got), len(want))
	}
}

func TestTheDemoCountsAnyFolderAndLeavesNothing(t *testing.T) {
	files := map[string]string{
		"two words.txt": "\ufeffÉté—été\r\n\r\n", "-n": "“Мир”", "deep/new\nline": "мир", "empty": "", ".git/x": "\xff hidden",
	}
	for i := range 20 {
		files[fmt.Sprint("unended", i)] = "end"
	}
	got := counts(t, demo(t, folder(t, files)))
	if want := []string{"2 été", "2 мир", "20 end"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	testenv.Eventually(t, "only the tests and their PID 1 to be left", func() bool {
		processes, err := filepath.Glob("/proc/[0-9]*")
		return err == nil && len(processes) == 2
	})
}

func TestTheDemoNamesAFileThatIsNotText(t *testing.T) {
	out, err := demo(t, folder(t, map[string]string{"old.txt": "caf\xe9"})).CombinedOutput()
	if err == nil || !strings.Contains(string(out), "old.txt is not UTF-8 text") {
		t.Errorf("got %v and:\n%s", err, out)
	}
}
