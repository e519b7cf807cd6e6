package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

const flakyJob = `stages:
  - name: work
    count: 30
    cpu: 0.5
    memory: 32MiB
    command: |
      echo "out $RUNG_INDEX.$RUNG_ATTEMPT"
      case $RUNG_INDEX.$RUNG_ATTEMPT in
      3.1|4.1) seq 20 >&2; printf 'no \033]0;x\007 luck\n' >&2; exit 2;;
      9.1) echo other >&2; exit 5;;
      esac
      echo $RUNG_ATTEMPT > $RUNG_OUT/attempt
  - name: sum
    inputs: [work]
    command: cat $RUNG_IN/work/*/attempt | grep -c 2 > $RUNG_OUT/reruns
`

func TestFailuresAreGroupedAndOnlyTheyAreRerun(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	job := c.Submit(c.WriteFile("flaky.yaml", flakyJob))
	waited := c.Rung("wait", job)
	says(t, waited.Stderr, "2 tasks, such as work/", "code 2", "| 20\n", "luck", "work/9", "| other", "rung retry "+job)
	if waited.Code != 1 || strings.ContainsAny(waited.Stderr, "\x1b\x07") || strings.Contains(waited.Stderr, "| 10\n") {
		t.Errorf("got %+v", waited)
	}
	if summary := c.Must("status", job); strings.Contains(summary, "work/29") || !strings.Contains(summary, "27 succeeded, 3 failed") {
		t.Errorf("the summary is:\n%s", summary)
	}
	if got := c.Rung("logs", job, "--failed", "--tail", "1"); got.Stdout != "out 3.1\nout 4.1\nout 9.1\n" || strings.Count(got.Stderr, "\n") != 3 {
		t.Errorf("got %+v", got)
	}

	c.Must("retry", job, "--wait")
	dir := filepath.Join(c.Dir, "results")
	c.Must("get", job, dir, "sum")
	if reruns, err := os.ReadFile(filepath.Join(dir, "sum", "0", "reruns")); string(reruns) != "3\n" {
		t.Errorf("%q tasks were rerun (%v)", reruns, err)
	}
	for args, want := range map[string]string{
		"work/9":                         "out 9.2\n",
		"--stage work --index 9 --label": "work/9: out 9.2\n",
		"9 --attempt 1":                  "out 9.1\n",
		"9 --json":                       `{"stage":"work","index":9,"attempt":2,"stream":"stdout","text":"out 9.2"}` + "\n",
	} {
		if got := c.Must(append([]string{"logs", job}, strings.Fields(args)...)...); got != want {
			t.Errorf("logs %s: got %q, want %q", args, got, want)
		}
	}
}

func TestStatusJSONHasThePromisedShape(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	job := c.Submit("--count", "2500", "--max-running", "1", "--", "sh", "-c", "test $RUNG_INDEX = 0 || { echo up; sleep 600; }")
	follow := startPiped(t, c.Command("logs", "-f", job))
	follow.expectLine("up")
	var status struct {
		Tasks []struct{ Attempts []map[string]json.RawMessage }
	}
	if err := json.Unmarshal([]byte(c.Must("status", job, "--json")), &status); err != nil || len(status.Tasks) != 2500 {
		t.Fatalf("got %d tasks, %v", len(status.Tasks), err)
	}
	ended, running, waiting := status.Tasks[0].Attempts[0], status.Tasks[1].Attempts[0], status.Tasks[2499].Attempts
	if string(ended["exit_code"]) != "0" || string(ended["reason"]) != `""` || !strings.Contains(string(ended["ended_at"]), ".") ||
		string(running["exit_code"]) != "null" || string(running["ended_at"]) != "null" || waiting == nil {
		t.Errorf("got %s, %s and %s", ended, running, waiting)
	}
	if got := c.Rung("wait", "--timeout", "50ms", job); got.Code != 124 {
		t.Errorf("got %+v", got)
	}
	if got := c.Rung("cancel", "--wait", "999", job); got.Code != 1 || c.Status(job).State != "cancelled" {
		t.Errorf("one wrong number spared the other job: %+v", got)
	}
	follow.finish(0)
}

func TestJobsAreFilteredPagedAndShownAsText(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	const hostile = "<b>\x1b[2J\nname"
	c.Wait(c.Submit("--name", hostile, "--", "false"), "failed")
	c.Submit("--name", "nightly", "--singleton", "--", "sleep", "600")
	c.Submit("--after", "2", "--", "true")
	says(t, c.Rung("submit", "--name", "nightly", "--singleton", "--", "true").Stderr, "nightly", "singleton")
	for args, want := range map[string]string{
		"": "3\n2\n1\n", "--limit 2": "3\n2\n", "--before 2": "1\n", "--state failed": "1\n", "--name nightly": "2\n", "--until 1h": "", "--user none": "",
	} {
		if got := c.Must(append([]string{"jobs", "-q"}, strings.Fields(args)...)...); got != want {
			t.Errorf("jobs %s: got %q, want %q", args, got, want)
		}
	}
	for _, shown := range []string{c.Must("jobs"), c.Must("status", "1"), c.Must("__complete", "logs", "")} {
		if strings.ContainsRune(shown, '\x1b') || strings.Contains(shown, "\nname") || !strings.Contains(shown, "2J name") {
			t.Errorf("got %q", shown)
		}
	}
	says(t, c.Must("why", "3"), "waits for", "2")
	says(t, c.Must("__complete", "drain", "no"), "node1\tready")
	for _, args := range []string{"jobs", "nodes", "queues", "cluster", "top", "why 1", "why node1", "racks a", "status 3", "health --health " + c.Daemon("dev").Health} {
		if out := c.Must(append(strings.Fields(args), "--json")...); !json.Valid([]byte(out)) || len(out) < 20 {
			t.Errorf("%s gave %q", args, out)
		}
	}
}

func TestAScriptCanBeAMaster(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	says(t, c.Must("run", "--master", c.WriteFile("master.sh", `#!/bin/sh -e
printf 'a\nb\n' | rung add parts --each - -- sh -c 'echo "$RUNG_ITEM" > $RUNG_OUT/part'
rung add spare -- sleep 600
rung wait --stage parts
rung cancel --stage spare
rung wait --stage spare && exit 1
rung add join --input 'parts/*/part' -- sh -c 'echo joined $(cat $RUNG_IN/parts/*/part)'
rung wait --stage join
`)), "joined a b\n")
}

func TestTheNightlyExampleRuns(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	c.Must("run", filepath.Join(testenv.Root(t), "examples", "nightly", "job.yaml"))
	c.Must("get", "1", filepath.Join(c.Dir, "results"), "report/0/report.txt")
}

func TestAFolderIsCompressedInPlaceOnADevCluster(t *testing.T) {
	t.Parallel()
	dir := testenv.ShortDir(t)
	c := harness.Dev(t, "--mount", dir+":rw")
	if err := errors.Join(os.Chmod(dir, 0o777), os.WriteFile(dir+"/a b", []byte("text"), 0o644)); err != nil {
		t.Fatal(err)
	}
	c.Must("run", "--each", c.WriteFile("list", dir+"/a b"), "--mount", dir+":rw", "--", "sh", "-c", `gzip "$RUNG_ITEM"`)
	if _, err := os.Stat(dir + "/a b.gz"); err != nil {
		t.Error(err)
	}
}

func TestOutputsShareAFolderOnlyIfNoneIsLost(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	result := c.Rung("run", "--count", "3", "--", "sh", "-c", `cd $RUNG_OUT; mkdir gz; echo $RUNG_INDEX | tee gz/$RUNG_INDEX >stats`)
	says(t, result.Stderr, "rung get 1 DIR")
	dir := filepath.Join(c.Dir, "flat")
	c.Must("get", "--flat", "1", dir, "main/*/gz")
	if got, err := os.ReadFile(filepath.Join(dir, "gz", "2")); string(got) != "2\n" {
		t.Errorf("got %q (%v)", got, err)
	}
	result = c.Rung("get", "--flat", "1", dir)
	says(t, result.Stderr, `main/0 and main/1 both wrote "stats"`)
	if got, _ := os.ReadFile(filepath.Join(dir, "stats")); string(got) != "0\n" || result.Code != 1 {
		t.Errorf("stats holds %q after %+v", got, result)
	}
}

func TestARetryTakesACorrectedFileAndNewLimits(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("")
	c.StartAgent("node1", "")
	script := c.WriteFile("sim.sh", "#!/bin/sh\n[ $RUNG_INDEX != 1 ] && echo $1\n")
	job := c.Submit("--count", "3", "--memory", "32MiB", script, "old")
	says(t, c.Rung("wait", job).Stderr, "--file")
	c.WriteFile("sim.sh", "#!/bin/sh\nhead -c 64M /dev/zero | tail -c 64M >/dev/null && echo new\n")
	says(t, c.Rung("retry", job, "--file", script, "--wait").Stderr, "1 task to run", "32MiB", "--memory")
	says(t, c.Rung("retry", job, "--memory", "1TiB").Stderr, "largest node")
	says(t, c.Must("status", job, "--failed"), "failed after", "32MiB", "main/1")
	c.Must("retry", job, "--memory", "256MiB", "--wait")
	says(t, c.Must("status", job), "256MiB")
	if got := c.Must("logs", job); got != "old\nnew\nold\n" {
		t.Errorf("the tasks wrote %q", got)
	}
	reconfigure(c, rm, lastingHistory)
	testenv.Eventually(t, "only the corrected script to be kept", func() bool { return strings.Count(strings.Join(blobsOf(rm), " "), "files") == 1 })
}

func TestTheLogsOfManyTasksComeInOrderFromTheRMsCopy(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("")
	c.StartAgent("node1", "")
	job := c.Submit("--count", "200", "--", "printenv", "RUNG_INDEX")
	c.Wait(job, "succeeded")
	testenv.Eventually(t, "logs to be copied", func() bool { return len(blobsOf(rm)) > 0 })
	var want strings.Builder
	for index := range 200 {
		fmt.Fprintln(&want, index)
	}
	if got := c.Must("logs", job); got != want.String() {
		t.Errorf("got %q", got)
	}
}
