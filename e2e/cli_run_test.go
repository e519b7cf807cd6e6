package e2e

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// A piped command is one whose output the test reads at its own pace.
type piped struct {
	*exec.Cmd
	t      *testing.T
	pipe   io.ReadCloser
	stdout *bufio.Reader
	stderr bytes.Buffer
}

func startPiped(t *testing.T, cmd *exec.Cmd) *piped {
	t.Helper()
	p := &piped{Cmd: cmd, t: t}
	var err error
	if p.pipe, err = cmd.StdoutPipe(); err != nil {
		t.Fatal(err)
	}
	p.stdout, cmd.Stderr = bufio.NewReader(p.pipe), &p.stderr
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	return p
}

func (p *piped) expectLine(want string) {
	p.t.Helper()
	if line, err := p.stdout.ReadString('\n'); line != want+"\n" {
		_ = p.Process.Kill()
		_ = p.Wait()
		p.t.Fatalf("got the line %q (%v), want %q\n%s", line, err, want, &p.stderr)
	}
}

// finish returns the rest of the output.
func (p *piped) finish(code int) []byte {
	p.t.Helper()
	rest, _ := io.ReadAll(p.stdout)
	if _ = p.Wait(); p.ProcessState.ExitCode() != code {
		p.t.Errorf("got %v, want exit code %d\n%s", p.ProcessState, code, &p.stderr)
	}
	return rest
}

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{}), size) }

func TestRunIsALocalCommandInAPipeline(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("")
	c.StartAgent("node1", "log_cap: 64KiB")
	const size = 8 << 20
	cmd := c.Command("run", "--cleanup", "echo chatter", "--", "sh", "-c", "cat; printf oops >&2; exit 3")
	cmd.Stdin = noise(size)
	want, _ := io.ReadAll(noise(size))
	if got := c.Run(cmd); got.Code != 3 || got.Stdout != string(want) || got.Stderr != "oops\nchatter\n" {
		t.Errorf("got code %d, %d bytes of %d, and the stderr %q", got.Code, len(got.Stdout), size, got.Stderr)
	}

	cmd = c.Command("run", "--", "head", "-c", "3")
	cmd.Stdin = noise(1 << 40)
	if got := c.Run(cmd); got != (harness.Result{Stdout: string(want[:3])}) {
		t.Errorf("a task that leaves its input unread gave %+v", got)
	}

	cmd = c.Command("run", "--retries", "1", "--", "sh", "-c", "cat; test $RUNG_ATTEMPT = 2")
	cmd.Stdin = strings.NewReader("again\n")
	if got := c.Run(cmd); got.Code != 0 || got.Stdout != "again\nagain\n" {
		t.Errorf("a retry gave %+v", got)
	}
}

func TestASlowReaderHoldsTheTaskAndAClosedPipeEndsIt(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	p := startPiped(t, c.Command("run", "--cleanup", "true", "--", "yes"))
	p.expectLine("y")
	var before string
	testenv.Eventually(t, "the task to be blocked", func() bool {
		now := c.Must("exec", "1", "--", "sh", "-c", `for p in /proc/[0-9]*; do grep -qx yes $p/comm && grep wchar $p/io; done 2>/dev/null; sleep 0.2`)
		same := now == before && now != ""
		before = now
		return same
	})
	var written int
	if _, err := fmt.Sscanf(before, "wchar: %d", &written); err != nil || written > 64<<20 {
		t.Errorf("the task wrote %q ahead of its reader (%v)", before, err)
	}
	_ = p.pipe.Close()
	if p.finish(128 + int(syscall.SIGPIPE)); p.stderr.Len() > 0 {
		t.Errorf("it said %q", &p.stderr)
	}
	if job := c.Status("1"); job.State != "cancelled" || job.Count("succeeded") != 1 {
		t.Errorf("got %+v", job)
	}
}

func TestCtrlCCancelsAndWaitsForTheCleanup(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	p := startPiped(t, c.Command("run", "--cleanup", "echo outcome $RUNG_OUTCOME", "--", "sh", "-c", "echo up; sleep 600"))
	p.expectLine("up")
	_ = p.Process.Signal(os.Interrupt)
	p.finish(130)
	if says(t, p.stderr.String(), "outcome cancelled"); c.Status("1").State != "cancelled" {
		t.Errorf("got %+v", c.Status("1"))
	}
}

func TestRunAndLogsCarryOnAcrossRestarts(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm, agent := c.StartRM(""), c.StartAgent("node1", "")
	const size = 24 << 20
	job := c.Submit("--", "sh", "-c", "echo before; until [ -e /tmp/go ]; do sleep 0.05; done; echo after")
	logs := startPiped(t, c.Command("logs", "-f", job))
	logs.expectLine("before")
	cmd := c.Command("run", "--", "cat")
	cmd.Stdin = noise(size)
	run, got, want := startPiped(t, cmd), sha256.New(), sha256.New()
	for _, daemon := range []*harness.Daemon{rm, agent} {
		if _, err := io.CopyN(got, run.stdout, 2<<20); err != nil {
			t.Fatal(err)
		}
		daemon.Kill()
		daemon.Start()
	}
	got.Write(run.finish(0))
	if _, _ = io.Copy(want, noise(size)); !bytes.Equal(got.Sum(nil), want.Sum(nil)) {
		t.Error("the bytes changed on their way")
	}
	// The task may end first, and its end kills the command.
	if got := c.Rung("exec", job, "--", "touch", "/tmp/go"); got.Code != 0 && got.Code != 128+int(syscall.SIGKILL) {
		t.Fatalf("got %+v", got)
	}
	if rest := string(logs.finish(0)); rest != "after\n" {
		t.Errorf("the log went on with %q", rest)
	}
}

func TestATaskThatMovesNeverCorruptsAPipeline(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t, "--nodes", "2")
	for i, test := range []struct {
		again, rest string
		code        int
	}{{"same", "end\n", 0}, {"other", "", 125}} {
		p := startPiped(t, c.Command("run", "--", "sh", "-c",
			`if [ $RUNG_ATTEMPT = 1 ]; then echo same; exec sleep 600; fi; echo $0; echo end`, test.again))
		p.expectLine("same")
		node := c.Status(fmt.Sprint(i + 1)).Tasks[0].Attempts[0].Node
		c.Must("drain", node, "--deadline", "1ms", "--wait")
		if rest := string(p.finish(test.code)); rest != test.rest {
			t.Errorf("%s: the output went on with %q", test.again, rest)
		}
		c.Must("resume", node)
	}
}

func TestAnArrayShowsEveryLineWhole(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t, "--nodes", "2")
	result := c.Rung("run", "--count", "12", "--cpu", "0.5", "--memory", "32m", "--",
		"sh", "-c", `printf "$RUNG_INDEX-"; [ $RUNG_INDEX -lt 4 ] && sleep 0.6; printf "$RUNG_INDEX\nlast"; exit $((RUNG_INDEX == 7 ? 9 : 0))`)
	var want []string
	for i := range 12 {
		want = append(want, fmt.Sprintf("%d-%[1]d", i), "last")
	}
	slices.Sort(want)
	if got := slices.Sorted(strings.FieldsSeq(result.Stdout)); !slices.Equal(got, want) || result.Code != 9 {
		t.Errorf("got %+v", result)
	}
	job := c.Submit("--count", "40", "--memory", "32m", "--", "sh", "-c", "seq -f $RUNG_INDEX-%g $((RUNG_INDEX % 3 * 20000))")
	c.Wait(job, "succeeded")
	var inOrder strings.Builder
	for i := range 40 {
		for line := range i % 3 * 20000 {
			fmt.Fprintf(&inOrder, "%d-%d\n", i, line+1)
		}
	}
	if got := c.Must("logs", job); got != inOrder.String() {
		t.Errorf("the logs of ended tasks are not whole and by index: %d bytes of %d", len(got), inOrder.Len())
	}
}

func TestAnArrayWhoseLongLineWasTornDoesNotPassForWhole(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	ledger := c.NewLedger()
	c.StartRM("")
	c.StartAgent("node1", ledger.Config())
	p := startPiped(t, c.Command("run", "--count", "2", "--cpu", "0.5", "--memory", "64m", "--mount", ledger.Mount(), "--", "sh", "-c",
		`if [ $RUNG_INDEX = 0 ]; then head -c 1500000 /dev/zero; `+harness.Gate("end")+`; else `+harness.Gate("other")+`; fi; echo $RUNG_INDEX`))
	if _, err := io.CopyN(io.Discard, p.stdout, 1<<20); err != nil {
		t.Fatal(err)
	}
	ledger.Open("other")
	if _, err := p.stdout.ReadString('1'); err != nil {
		t.Fatal(err)
	}
	ledger.Open("end")
	p.finish(125)
	says(t, p.stderr.String(), "main/0", "rung logs 1 --stdout")
	if whole := c.Must("logs", "1", "--stdout"); whole != string(make([]byte, 1500000))+"0\n1\n" {
		t.Errorf("the logs have %d bytes in %d lines", len(whole), strings.Count(whole, "\n"))
	}
}

func TestAnArrayWhoseLogsAreGoneDoesNotPassForWhole(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	ledger := c.NewLedger()
	c.StartRM("")
	agent := c.StartAgent("node1", ledger.Config())
	c.Must("drain", "node1")
	p := startPiped(t, c.Command("run", "--count", "2", "--cpu", "0.5", "--memory", "64m", "--mount", ledger.Mount(), "--",
		"sh", "-c", "echo result; "+harness.Gate("end")))
	testenv.Eventually(t, "the job to be submitted", func() bool { return c.Rung("status", "1").Code == 0 })
	// Stopped, it reads nothing until the logs are gone, and they go before the node can copy them.
	_ = p.Process.Signal(syscall.SIGSTOP)
	c.Must("resume", "node1")
	testenv.Eventually(t, "both tasks to write", func() bool { return c.Rung("logs", "1").Stdout == "result\nresult\n" })
	logs, _ := filepath.Glob(filepath.Join(agent.Dir, "logs", "1-*"))
	if len(logs) != 2 {
		t.Fatalf("the logs are %q", logs)
	}
	if err := os.RemoveAll(logs[0]); err != nil {
		t.Fatal(err)
	}
	ledger.Open("end")
	c.Wait("1", "succeeded")
	_ = p.Process.Signal(syscall.SIGCONT)
	if got := string(p.finish(125)); got != "result\n" {
		t.Errorf("got %q", got)
	}
	says(t, p.stderr.String(), "main/0", "not whole")
}

func TestItemsReachTasksAsValues(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	cmd := c.Command("run", "--each", "-", "--max-running", "1", "--", "printenv", "RUNG_ITEM")
	cmd.Stdin = strings.NewReader("\uFEFF$(id); 'a'\r\n\r\n\"b\" \\n\r\n")
	if got := slices.Sorted(strings.Lines(c.Run(cmd).Stdout)); !slices.Equal(got, []string{"\"b\" \\n\n", "$(id); 'a'\n"}) {
		t.Errorf("got %q", got)
	}
	script := c.WriteFile("sweep.sh", "#!/bin/sh\necho \"$learning_rate $path\"\n")
	says(t, c.Must("run", "--each-row", c.WriteFile("sweep.csv", "Learning rate;PATH\r\n0.1;a,b\r\n;\r\n2;`c`\r\n"), script), "0.1 a,b\n", "2 `c`\n")
}

func TestRunCarriesOnWhenItsNodeIsLost(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("node_expiry: 3s")
	doomed := c.StartAgent("node1", "")
	const script = `read -r line; echo "got $line"; [ $RUNG_NODE = node1 ] && exec sleep 600; echo end`
	cmd := c.Command("run", "--", "sh", "-c", script)
	cmd.Stdin = strings.NewReader("input\n")
	one := startPiped(t, cmd)
	one.expectLine("got input")
	array := startPiped(t, c.Command("run", "--count", "2", "--", "sh", "-c", script))
	array.expectLine("got ")
	array.expectLine("got ")
	doomed.Kill()
	c.StartAgent("node2", "")
	if rest := string(one.finish(0)); rest != "end\n" {
		t.Errorf("the output went on with %q", rest)
	}
	says(t, one.stderr.String(), "running it again")
	if rest := string(array.finish(125)); strings.Count(rest, "end\n") != 2 {
		t.Errorf("the array's output went on with %q", rest)
	}
	says(t, array.stderr.String(), "passed on twice", "rung logs 2 --stdout")
	if once := c.Must("logs", "2", "--stdout"); once != "got \nend\ngot \nend\n" {
		t.Errorf("the array's logs are %q", once)
	}
}
