package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// joined runs the CLI with both of its streams in one pipe.
func joined(t *testing.T, c *harness.Cluster, args ...string) string {
	t.Helper()
	output, err := c.Command(args...).CombinedOutput()
	if err != nil {
		t.Errorf("rung %v: %v\n%s", args, err, output)
	}
	return string(output)
}

func TestStreamsThatGoToOnePlaceKeepTheirOrder(t *testing.T) {
	t.Parallel()
	c, ledger := ledgered(t, "", "n1")
	// The task goes on when the node has its last line, so that a busy host cannot change the order.
	lines := []string{"warning 1", "step 1", "step 2", "warning 2", "warning 3", "result"}
	var script, want string
	for i, line := range lines {
		if script += "echo " + line; strings.HasPrefix(line, "warning") {
			script += " >&2"
		}
		script += "; " + harness.Gate(fmt.Sprint("line", i)) + "; "
	}
	job := c.Submit("--mount", ledger.Mount(), "--", "sh", "-c", script+"true")
	c.WaitRunning(job, 1)
	followed := make(chan string, 1)
	for i, line := range lines {
		want += line + "\n"
		testenv.Eventually(t, "the node to have "+line, func() bool { return strings.Contains(joined(t, c, "logs", job), line) })
		if got := joined(t, c, "logs", job); got != want {
			t.Fatalf("from the node:\n%s\nwant:\n%s", got, want)
		}
		if i == 3 {
			go func() { followed <- joined(t, c, "logs", "-f", job) }()
		}
		ledger.Open(fmt.Sprint("line", i))
	}
	if got := <-followed; got != want {
		t.Errorf("followed:\n%s\nwant:\n%s", got, want)
	}

	testenv.Eventually(t, "the RM's copy", func() bool {
		dirs, _ := filepath.Glob(filepath.Join(c.Daemon("n1").Dir, "logs", "*"))
		if len(dirs) != 1 {
			return false
		}
		info, err := os.Stat(dirs[0])
		return err == nil && info.Mode()&os.ModeSticky != 0
	})
	c.Daemon("n1").Stop()
	if got := joined(t, c, "logs", job); got != want {
		t.Errorf("from the RM's copy:\n%s\nwant:\n%s", got, want)
	}
	if got := joined(t, c, "logs", job, "--tail", "2"); got != "step 2\nwarning 2\nwarning 3\nresult\n" {
		t.Errorf("the tail:\n%s", got)
	}
	if apart := c.Rung("logs", job); apart.Stdout != "step 1\nstep 2\nresult\n" || apart.Stderr != "warning 1\nwarning 2\nwarning 3\n" {
		t.Errorf("apart: %+v", apart)
	}
}

func TestALogWithNoOrderIsStdoutAndThenStderr(t *testing.T) {
	t.Parallel()
	c, _ := ledgered(t, "", "n1")
	job := c.Submit("--", "sh", "-c", "echo warning >&2; echo result; exec sleep 600")
	testenv.Eventually(t, "both lines", func() bool { return len(c.Rung("logs", job).Stdout)*len(c.Rung("logs", job).Stderr) > 0 })
	// An init of the first release writes no such file.
	orders, _ := filepath.Glob(filepath.Join(c.Daemon("n1").Dir, "logs", "*", "order"))
	if len(orders) != 1 || os.Remove(orders[0]) != nil {
		t.Fatalf("the orders are %v", orders)
	}
	if got := joined(t, c, "logs", job); got != "result\nwarning\n" {
		t.Errorf("got %q", got)
	}
}

func TestInterleavingLosesNoByteThatTheCapKept(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("")
	c.StartAgent("n1", "log_cap: 16KiB")
	job := c.Submit("--", "sh", "-c", "for i in $(seq 3000); do echo out $i; echo err $i >&2; done; exec sleep 600")
	testenv.Eventually(t, "the last lines", func() bool {
		apart := c.Rung("logs", job)
		return strings.Contains(apart.Stdout, "out 3000\n") && strings.Contains(apart.Stderr, "err 3000\n")
	})
	apart := c.Rung("logs", job)
	together, _ := c.Command("logs", job).CombinedOutput() // It exits 1 for the gaps.
	counts := map[string]int{}
	for line := range strings.Lines(apart.Stdout + apart.Stderr) {
		counts[line]++
	}
	for line := range strings.Lines(string(together)) {
		counts[line]--
	}
	for line, count := range counts {
		if count != 0 {
			t.Errorf("%q is there %d times more when the streams are apart", line, count)
		}
	}
}

func TestAnErrorNeverOvertakesTheOutputBeforeIt(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	for range 20 {
		if got := joined(t, c, "run", "--", "sh", "-c", "echo output; echo error >&2"); got != "output\nerror\n" {
			t.Fatalf("got %q", got)
		}
	}
}
