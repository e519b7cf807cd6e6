package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/image/imagetest"
)

// filesUnder lists a folder's files as PATH=CONTENT, with spaces between.
func filesUnder(t *testing.T, dir string) string {
	t.Helper()
	var found []string
	_ = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error { // It may not exist.
		if err == nil && !entry.IsDir() {
			content, _ := os.ReadFile(filepath.Join(dir, path))
			found = append(found, path+"="+strings.TrimSpace(string(content)))
		}
		return nil
	})
	return strings.Join(found, " ")
}

// fetched runs `rung get` into a new folder.
func fetched(t *testing.T, c *harness.Cluster, args ...string) (files string, result harness.Result) {
	t.Helper()
	dir := t.TempDir()
	result = c.Rung(append(append([]string{"get"}, args...), dir)...)
	return filesUnder(t, dir), result
}

func TestAFailedTasksFilesAreKeptApartFromResults(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	run := c.Rung("run", "--count", "3", "--", "sh", "-c", `case $RUNG_INDEX$RUNG_ATTEMPT in
		01) echo whole >$RUNG_OUT/a;;
		11) echo half >$RUNG_OUT/a; exit 3;;
		21) echo lost >$RUNG_OUT/a; ln -s /etc/passwd $RUNG_OUT/link; exit 4;;
		12) ls -A; cat $RUNG_PREVIOUS/a >$RUNG_OUT/b; ! touch $RUNG_PREVIOUS/a;;
		22) test -z "$RUNG_PREVIOUS";;
		esac`)
	says(t, run.Stderr, "`rung get --failed 1 DIR`", "exited with code 4; its files under $RUNG_OUT were not kept")
	if files, got := fetched(t, c, "1"); files != "main/0/a=whole" || got.Code != 1 {
		t.Errorf("the results are %q: %+v", files, got)
	}
	if files, got := fetched(t, c, "--failed", "1"); files != "main/1/a=half" || got.Code != 0 {
		t.Errorf("the failed files are %q: %+v", files, got)
	}
	says(t, c.Rung("get", "--failed", "1", t.TempDir(), "main/0").Stderr, "matches no file that a failed task")

	c.Must("retry", "--wait", "1")
	if files, _ := fetched(t, c, "1"); files != "main/0/a=whole main/1/b=half" {
		t.Errorf("after the retry the results are %q", files)
	}
	if work := c.Must("logs", "1", "main/1"); work != "" {
		t.Errorf("the work directory held %q", work)
	}
	_, got := fetched(t, c, "--failed", "1")
	says(t, got.Stderr, "no files of failed tasks")
}

func TestATaskResumesFromWhatItWroteAtItsTimeLimit(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	// The second attempt writes nothing, which must not cost the first one's checkpoint.
	job := c.Submit("--time", testenv.Brief.String(), "--retries", "2", "--", "sh", "-c", `case $RUNG_ATTEMPT in
		1) trap 'echo step 7 >$RUNG_OUT/checkpoint; exit 0' TERM; sleep 600 & wait;;
		2) exit 1;;
		3) ln -s $RUNG_PREVIOUS/checkpoint $RUNG_OUT/resumed;;
		esac`)
	c.Wait(job, "succeeded")
	if files, _ := fetched(t, c, job); files != "main/0/resumed=step 7" {
		t.Errorf("got %q", files)
	}
}

func TestAStoppedTaskKeepsItsFilesUnlessItWasCancelled(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	job := c.Submit("--", "sh", "-c", `echo $RUNG_ATTEMPT >$RUNG_OUT/at; echo "from $(cat $RUNG_PREVIOUS/at)."; sleep 600`)
	logs := func(text string) {
		testenv.Eventually(t, "the task to say "+text, func() bool { return strings.Contains(c.Rung("logs", job).Stdout, text) })
	}
	logs("from .")
	c.Must("slurm", "--", "scontrol", "requeue", job) // The node cannot tell this from preemption.
	logs("from 1.")
	if files, got := fetched(t, c, "--failed", job); files != "main/0/at=1" {
		t.Errorf("while the task runs again, got %q: %+v", files, got)
	}
	c.Must("cancel", "--wait", job)
	if files, got := fetched(t, c, "--failed", job); files != "main/0/at=1" {
		t.Errorf("after the cancel, got %q: %+v", files, got)
	}
}

func TestAGangThatOneMemberFailsKeepsEveryMembersFiles(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	job := c.Submit("--gang", "--count", "2", "--cpu", "0.1", "--", "sh", "-c",
		`echo $RUNG_INDEX >$RUNG_OUT/a; echo up; until test -e fail; do sleep 0.05; done; exit 1`)
	testenv.Eventually(t, "both to write", func() bool { return strings.Count(c.Rung("logs", job).Stdout, "up") == 2 })
	c.Rung("exec", job, "1", "--", "touch", "fail")
	c.Wait(job, "failed")
	if files, got := fetched(t, c, "--failed", job); files != "main/0/a=0 main/1/a=1" {
		t.Errorf("got %q: %+v", files, got)
	}
}

func TestRunGetFetchesTheOutputsWhenTheJobEnds(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	dir := filepath.Join(t.TempDir(), "new", "results")
	if out := c.Must("run", "--get", dir, "--", "sh", "-c", "echo said; echo kept >$RUNG_OUT/a"); out != "said\n" || filesUnder(t, dir) != "main/0/a=kept" {
		t.Errorf("got %q and %q", out, filesUnder(t, dir))
	}
	dir = t.TempDir()
	got := c.Rung("run", "--get", dir, "--count", "2", "--", "sh", "-c", "echo $RUNG_INDEX >$RUNG_OUT/a; exit $((RUNG_INDEX * 7))")
	if says(t, got.Stderr, "only the tasks that succeeded"); got.Code != 7 || filesUnder(t, dir) != "main/0/a=0" {
		t.Errorf("got %+v and %q", got, filesUnder(t, dir))
	}
	if got := c.Rung("run", "--get", dir, "--", "true"); got.Code != 125 || !strings.Contains(got.Stderr, "no outputs") {
		t.Errorf("with no outputs: %+v", got)
	}
	says(t, c.Rung("run", "--get", filepath.Join(dir, "main/0/a"), "--", "true").Stderr, "cannot write the outputs")
	says(t, c.Rung("status", "4").Stderr, "there is no job 4")
	says(t, c.Rung("run", "--get", dir, "--", "sh", "-c", "touch $RUNG_OUT/a; kill -9 $$").Stderr, "`rung get --failed 4 DIR`")
}

func TestEachTaskBuildsInItsOwnCopyOfTheFiles(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	testenv.Need(t, "make")
	src := filepath.Join(t.TempDir(), "src")
	if err := os.CopyFS(src, fstest.MapFS{
		"Makefile":  {Data: []byte("app: lib/word\n\t./build >app\n")},
		"build":     {Data: []byte("cat lib/word\n"), Mode: 0o755},
		"lib/word":  {Data: []byte("one\n")},
		"lib/other": {Data: []byte("word"), Mode: fs.ModeSymlink},
	}); err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	c.Must("run", "--file", src, "--writable-files", "--workdir", "src", "--count", "3", "--max-running", "1", "--get", dir, "--",
		"sh", "-ec", "echo $RUNG_INDEX >>lib/other; make -s; tr -d '\n' <app >$RUNG_OUT/app; cd ..; rm -r src")
	if files := filesUnder(t, dir); files != "main/0/app=one0 main/1/app=one1 main/2/app=one2" {
		t.Errorf("got %q", files)
	}
	if got := c.Rung("run", "--file", src, "--writable-files", "--", "no-such-program"); got.Code != 127 || !strings.Contains(got.Stderr, "no-such-program") {
		t.Errorf("got %+v", got)
	}
	if got := c.Rung("run", "--file", src, "--", "sh", "-c", "cat src/lib/word; touch src/x"); got.Stdout != "one\n" || got.Code == 0 {
		t.Errorf("without the flag: %+v", got)
	}
}

func TestAnImageHasCopiesEarlierFilesAndATerminalToo(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	ref := imagetest.NewRegistry(t).Push(t, "app", busyboxWith(t, v1.Config{
		Cmd:        []string{"sh", "-c", `echo more >>$HOME/data; test -n "$RUNG_PREVIOUS" || { cp $HOME/data $RUNG_OUT; exit 1; }; pwd; cat $RUNG_PREVIOUS/data $HOME/data`},
		WorkingDir: "/app",
	}))
	wantOutput(c, "/app\nsent more\nsent more\n", "run", "--image", ref, "--file", c.WriteFile("data", "sent "), "--writable-files", "--retries", "1")
	shell := atTerminal(t, c.Command("run", "--pty", "--image", ref))
	shell.answer("", "test -t 0 && exit 6\n")
	shell.finish(6)
}
