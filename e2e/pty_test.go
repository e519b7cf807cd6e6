package e2e

import (
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// useShell works at a shell as a person would, and leaves it with the code 5. Quotes keep an echo from passing for an answer.
func useShell(u *terminalUser) {
	u.t.Helper()
	u.answer("", "echo size $(stty size) $TERM\n")
	u.answer("size 40 120 xterm", "")
	u.resize(30, 100)
	u.answer("", `until test "$(stty size)" = "30 100"; do sleep 0.05; done; sh -c 'echo fi""rst; exec sleep 600'`+"\n")
	u.answer("first", "\x1a")
	u.answer("Stopped", `kill -9 %1; sh -c 'echo sec""ond; exec sleep 600'`+"\n")
	u.answer("second", "\x03")
	u.answer("^C", "echo code $?\n")
	u.answer("code 130", "exit 5\n")
}

func TestRunPtyGivesAShellWithJobControl(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bash")
	c := harness.Dev(t)
	u := atTerminal(t, c.Command("run", "--pty"))
	useShell(u)
	u.finish(5)
	says(t, c.Must("jobs"), "shell")

	says(t, c.Rung("run", "--pty", "--count", "2").Stderr, "one task")
	if got := c.Rung("run", "--pty", "--", "no-such-program"); got.Code != 127 {
		t.Errorf("got %+v", got)
	}
	if out := c.Must("run", "--pty", "--", "sh", "-c", "cat; tty; seq 20000"); !strings.HasPrefix(out, "/dev/pts/") || !strings.HasSuffix(out, "\r\n20000\r\n") {
		t.Errorf("with no terminal here, got %d bytes: %.40q", len(out), out)
	}
}

func TestCtrlCCancelsAShellThatWaits(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	u := atTerminal(t, c.Command("run", "--pty", "--hold"))
	testenv.Eventually(t, "the job", func() bool { return c.Rung("status", "1").Code == 0 })
	u.answer("", "\x03")
	u.finish(130)
	c.Wait("1", "cancelled")
}

func TestAShellOutlivesTheDaemons(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm, agent := c.StartRM(""), c.StartAgent("n1", "")
	u := atTerminal(t, c.Command("run", "--pty", "--", "sh"))
	u.answer("", "kept=yes; echo $kept.\n")
	u.answer("yes.", "")
	for _, daemon := range []*harness.Daemon{rm, agent} {
		daemon.Kill()
		daemon.Start()
	}
	u.answer("", "echo still $kept; exit\n")
	says(t, u.finish(0), "still yes")
}

func TestSrunPtyGivesAShell(t *testing.T) {
	t.Parallel()
	testenv.Need(t, "bash")
	c := harness.Dev(t)
	srun := c.Command("slurm", "--", "srun", "--pty", "bash", "--norc")
	srun.Dir = "/"
	u := atTerminal(t, srun)
	u.answer("", `srun --pty sh -c 'echo step $SLURM_STEP_ID $(stty size); read word; echo got $word'; echo ba""ck`+"\n")
	u.answer("step 1 40 120", "it\n")
	u.answer("got it", "")
	u.answer("back", "")
	useShell(u)
	u.finish(5)
}
