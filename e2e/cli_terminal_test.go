package e2e

import (
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/containerd/console"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// A terminalUser runs a command at a terminal.
type terminalUser struct {
	t        *testing.T
	cmd      *exec.Cmd
	terminal console.Console
	reader   sync.WaitGroup

	mu   sync.Mutex
	seen []byte
}

func atTerminal(t *testing.T, cmd *exec.Cmd, env ...string) *terminalUser {
	t.Helper()
	terminal, path, err := console.NewPty()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = terminal.Close() })
	tty, err := os.OpenFile(path, os.O_RDWR|syscall.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer tty.Close()
	u := &terminalUser{t: t, cmd: cmd, terminal: terminal}
	u.resize(40, 120)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.Env, cmd.SysProcAttr = append(append(cmd.Env, "TERM=xterm", "NO_COLOR="), env...), &syscall.SysProcAttr{Setsid: true, Setctty: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	u.reader.Go(func() {
		buffer := make([]byte, 4096)
		for n, err := terminal.Read(buffer); err == nil; n, err = terminal.Read(buffer) {
			u.mu.Lock()
			u.seen = append(u.seen, buffer[:n]...)
			u.mu.Unlock()
		}
	})
	return u
}

func (u *terminalUser) resize(rows, columns uint16) {
	if err := u.terminal.Resize(console.WinSize{Height: rows, Width: columns}); err != nil {
		u.t.Fatal(err)
	}
}

func (u *terminalUser) sees(text string) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	return strings.Contains(string(u.seen), text)
}

// answer waits for text to be shown, and then types keys.
func (u *terminalUser) answer(text, keys string) {
	u.t.Helper()
	testenv.Eventually(u.t, "the terminal to show "+text, func() bool { return u.sees(text) })
	if _, err := u.terminal.Write([]byte(keys)); err != nil {
		u.t.Fatal(err)
	}
}

// finish returns all that was shown.
func (u *terminalUser) finish(code int) string {
	u.t.Helper()
	_ = u.cmd.Wait()
	if u.reader.Wait(); u.cmd.ProcessState.ExitCode() != code {
		u.t.Errorf("got %v, want exit code %d, after %q", u.cmd.ProcessState, code, u.seen)
	}
	return string(u.seen)
}

func TestATerminalGetsABarLabelsAndColour(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	run := atTerminal(t, c.Command("run", "--count", "2", "--", "sh", "-c", `printf '\033[2Jhello\n'; test $RUNG_INDEX = 0 || sleep 600`))
	run.answer(`main/1: \x1b[2Jhello`, "")
	top := atTerminal(t, c.Command("top"))
	top.answer("1 succeeded, 1 running", "q")
	says(t, top.finish(0), "\x1b[?1049l")
	run.answer("] 1/2, 1 running, about ", "\x03")
	run.finish(130)

	says(t, atTerminal(t, c.Command("nodes")).finish(0), "\x1b[32mready")
	if plain := atTerminal(t, c.Command("nodes"), "NO_COLOR=1").finish(0) + c.Must("nodes"); strings.ContainsRune(plain, '\x1b') {
		t.Errorf("got %q", plain)
	}
}

func TestExecGivesAShellATerminal(t *testing.T) {
	t.Parallel()
	c := harness.Dev(t)
	job := c.Submit("--count", "2", "--", "sh", "-c", "echo up; sleep 600")
	startPiped(t, c.Command("logs", "-f", job, "1")).expectLine("up")
	shell := atTerminal(t, c.Command("exec", job, "1", "--", "sh"))
	shell.answer("$ ", "echo task $RUNG_INDEX has $(stty size)\r")
	shell.answer("task 1 has 40 120", "until [ \"$(stty size)\" = '30 90' ]; do sleep 0.05; done; exit 7\r")
	shell.resize(30, 90)
	shell.finish(7)
}
