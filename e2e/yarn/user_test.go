//go:build yarn

package yarn

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

const patience = 10 * time.Minute

// A user is an account on the edge, with a home of mode 0700 and a login.
type user struct {
	*site
	name, home string
	uid        int
	// groups are those that the user has beside their own.
	groups []uint32
}

// user makes "ada" or "bob".
func (s *site) user(name string) *user {
	s.T.Helper()
	u := &user{site: s, name: name, home: filepath.Join(s.Dir, name), uid: uids[name]}
	accounts, err := os.ReadFile("/etc/passwd")
	check(s.T, err)
	replaceFile(s.T, "/etc/passwd", fmt.Sprintf("%s%s:x:%d:%[3]d::%s:/bin/sh\n", accounts, name, u.uid, u.home))
	check(s.T, os.Mkdir(u.home, 0o700))
	check(s.T, os.Chown(u.home, u.uid, u.uid))
	u.start("rung", "login", s.Token("--user", name)).succeed()
	return u
}

// write makes a file that only the user can read, under their home, and returns its path.
func (u *user) write(name, text string) string {
	u.T.Helper()
	cmd := u.command("sh", "-ec", `mkdir -p "$(dirname "$0")"; cat >"$0"`, name)
	cmd.Stdin = strings.NewReader(text)
	check(u.T, cmd.Run())
	return filepath.Join(u.home, name)
}

// command prepares a program to run as the user, in their home. Words before it may set variables.
func (u *user) command(words ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	u.T.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", `umask 077; exec env "$@"`, "-"}, words...)...)
	cmd.Dir = u.home
	cmd.Env = []string{"HOME=" + u.home, "USER=" + u.name, "PATH=" + u.Bin + ":/usr/bin:/bin", "TMPDIR=" + u.home, "LANG=C.UTF-8"}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(u.uid), Gid: uint32(u.uid), Groups: u.groups}, Setpgid: true}
	return cmd
}

// A process is a program that a user runs on the edge.
type process struct {
	*user
	cmd    *exec.Cmd
	stdout *bufio.Reader
	stderr string
	// lines is what has been read of its standard output.
	lines []string
}

// start runs a program as the user. It and all that it starts end with the test.
func (u *user) start(words ...string) *process {
	u.T.Helper()
	cmd := u.command(words...)
	log, err := os.CreateTemp(u.T.TempDir(), "stderr")
	check(u.T, err)
	defer log.Close()
	cmd.Stderr = log
	stdout, err := cmd.StdoutPipe()
	check(u.T, err)
	p := &process{user: u, cmd: cmd, stdout: bufio.NewReader(stdout), stderr: log.Name()}
	check(u.T, cmd.Start())
	u.T.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // Its group is mostly gone.
		if u.T.Failed() {
			u.T.Logf("the stderr of %q ends:\n%s", words, tail(p.messages()))
		}
	})
	return p
}

// yarn runs a program under `rung yarn --`. The process is the gateway.
func (u *user) yarn(words ...string) *process {
	u.T.Helper()
	return u.start(append([]string{"rung", "yarn", "--", "env"}, words...)...)
}

func tail(text string) string { return text[max(0, len(text)-5000):] }

// messages is the standard error so far.
func (p *process) messages() string {
	text, err := os.ReadFile(p.stderr)
	check(p.T, err)
	return string(text)
}

// read waits for a line, and reports whether there was one.
func (p *process) read() bool {
	line, err := p.stdout.ReadString('\n')
	if line != "" {
		p.lines = append(p.lines, strings.TrimSuffix(line, "\n"))
	}
	return err == nil
}

func (p *process) awaitLine() string {
	p.T.Helper()
	if !p.read() {
		p.T.Fatalf("it ended after %q", p.lines)
	}
	return p.lines[len(p.lines)-1]
}

// wait returns the exit code.
func (p *process) wait() int {
	for p.read() {
	}
	_ = p.cmd.Wait() // The code tells.
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) succeed() *process {
	p.T.Helper()
	if code := p.wait(); code != 0 {
		job := p.latestJob()
		logs := p.Rung("logs", job)
		p.T.Fatalf("exit %d, after %q\n%s\n%s\n%s", code, p.lines, p.Rung("status", job).Stdout, tail(logs.Stdout), tail(logs.Stderr))
	}
	return p
}

// fail waits for a failure whose output or messages hold a sentence.
func (p *process) fail(sentence string) {
	p.T.Helper()
	if code := p.wait(); code == 0 || !strings.Contains(p.output()+p.messages(), sentence) {
		p.T.Errorf("exit %d after %q, want a failure that says %q", code, p.lines, sentence)
	}
}

func (p *process) output() string { return strings.Join(p.lines, "\n") }

// answers picks from a program's output the lines that start with ANSWER.
func answers(output string) []string {
	return slices.DeleteFunc(strings.Split(output, "\n"), func(line string) bool { return !strings.HasPrefix(line, "ANSWER") })
}

// sameAnswers compares the outputs of a program's local mode and of its run on Rung.
func (s *site) sameAnswers(local, onRung string) {
	s.T.Helper()
	if len(answers(local)) == 0 || !slices.Equal(answers(local), answers(onRung)) {
		s.T.Errorf("locally:\n%s\non Rung:\n%s", tail(local), tail(onRung))
	}
}
