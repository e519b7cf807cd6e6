package disks

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/image/imagetest"
)

const limitReason = "reached its disk limit of 8MiB"

func TestATaskCannotPassItsDiskLimitWhereThereAreQuotas(t *testing.T) {
	needGuest(t)
	// One is a work dir, and the other holds the agent's own directory.
	t.Run("xfs", func(t *testing.T) {
		c, agent, ledger := startNode(t, loopDisk(t, "1G", "mkfs.xfs", "prjquota"))
		checkHardLimit(t, c, agent, ledger)
	})
	t.Run("ext4", func(t *testing.T) {
		dir := filepath.Join(string(loopDisk(t, "1G", "mkfs.ext4 -O project,quota", "prjquota")), "agent")
		c := harness.New(t)
		ledger := c.NewLedger()
		c.StartRM("")
		agent := c.NewAgent("n1", ledger.Config())
		agent.Args[slices.Index(agent.Args, agent.Dir)], agent.Dir = dir, dir
		agent.Start()
		c.WaitNode("n1", "ready")
		checkHardLimit(t, c, agent, ledger)
	})
}

func checkHardLimit(t *testing.T, c *harness.Cluster, agent *harness.Daemon, ledger harness.Ledger) {
	wantIn(t, c.Must("health", "--health", agent.Health), "hard, by project quota")
	run := func(script string, flags ...string) harness.Result {
		return c.Rung(slices.Concat([]string{"run", "--disk", "8MiB"}, flags, []string{"--", "sh", "-c", script})...)
	}
	fill := func(file string) string {
		return fmt.Sprintf("dd if=/dev/zero of=%s bs=64k count=512 2>/dev/null; stat -c %%s %[1]s", file)
	}
	wantHeld := func(what string, got harness.Result, most int) {
		t.Helper()
		// It may be killed before it has printed the size.
		size, _ := strconv.Atoi(strings.TrimSpace(got.Stdout))
		if size > most || got.Code == 0 || !strings.Contains(got.Stderr, limitReason) {
			t.Errorf("%s: got %+v, want at most %d bytes and %q", what, got, most, limitReason)
		}
	}
	wantHeld("it ignores the error", run(fill("$RUNG_OUT/f")), 8<<20)
	wantHeld("its directories count together", run("head -c 3M /dev/zero | tee /tmp/f >/var/tmp/f; "+fill("f")), 2<<20)
	wantHeld("it deletes the file and fails", run(fill("f")+"; rm f; exit 1"), 8<<20)
	wantHeld("it asks for all at once", run("fallocate -l 100M f || { rm f; exit 1; }"), 0)
	wantHeld("it goes on running", run(fill("f")+"; sleep 300"), 8<<20)
	wantHeld("it writes to its image", run(fill("/f"), "--image", imagetest.NewRegistry(t).Push(t, "app", imagetest.Busybox(t))), 8<<20)

	testenv.Need(t, "chattr")
	testenv.Need(t, "xfs_io")
	changed := run("mkdir d; touch d/f; chattr -P d; chattr -p 7 d d/f; xfs_io -c 'chproj 7' d; lsattr -pd . d d/f | cut -c1-10 | sort -u >&2; " + fill("d/f"))
	wantHeld("it tries to leave its project", changed, 8<<20)
	if wantIn(t, changed.Stderr, "not supported"); strings.Contains(changed.Stderr, " 7\n") {
		t.Errorf("the project changed: %s", changed.Stderr)
	}

	// Tasks side by side and in turn each get the whole limit, and a failure of their own stays their own.
	if got := run("head -c 6M /dev/zero >f && sleep 1", "--count", "4", "--max-running", "2"); got.Code != 0 {
		t.Errorf("tasks within their limits: %+v", got)
	}
	if got := run("exit 3"); got.Code != 3 || strings.Contains(got.Stderr, "disk limit") {
		t.Errorf("a task that wrote nothing: %+v", got)
	}

	job := submit(c, ledger, "--disk 8MiB", harness.Gate("go")+"; ("+fill("$RUNG_OUT/f")+") >$LEDGER/size")
	c.WaitRunning(job, 1)
	agent.Kill()
	ledger.Open("go")
	testenv.Eventually(t, "the task to write", func() bool { return len(ledger.Lines("size")) > 0 })
	agent.Start()
	reason := c.Wait(job, "failed").Tasks[0].Attempts[0].Reason
	wantHeld("the agent is away", harness.Result{Stdout: ledger.Lines("size")[0], Stderr: reason, Code: 1}, 8<<20)
}
