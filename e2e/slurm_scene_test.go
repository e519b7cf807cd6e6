package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// A slurmSite is a cluster with a shared directory, in which a user types Slurm's commands.
type slurmSite struct {
	*harness.Cluster
	shared harness.Ledger
}

// newSlurmSite starts nodes of two cores.
func newSlurmSite(t *testing.T, nodes ...string) *slurmSite {
	c := harness.New(t)
	c.StartRM(harness.OwnPorts())
	s := &slurmSite{c, c.NewLedger()}
	for _, name := range nodes {
		c.StartAgent(name, s.shared.Config()+"address: 127.0.0.1\nlabels: {name: is-"+name+"}\n", "--cpu", "2", "--memory", "4GiB")
	}
	return s
}

func (s *slurmSite) command(line string) *exec.Cmd {
	cmd := s.Command("slurm", "--", "sh", "-c", line)
	cmd.Dir = s.shared.Dir
	return cmd
}

func (s *slurmSite) try(line string) harness.Result {
	s.T.Helper()
	return s.Run(s.command(line))
}

// sh runs a line that must succeed, and returns what it printed.
func (s *slurmSite) sh(line string) string {
	s.T.Helper()
	result := s.try(line)
	if result.Code != 0 {
		logs, _ := exec.Command("sh", "-c", `tail -v "$0"/*.out`, s.shared.Dir).Output()
		s.T.Fatalf("%s: exit %d\n%s%s%s%s", line, result.Code, result.Stdout, result.Stderr, logs, s.Rung("logs", "1").Stderr)
	}
	return result.Stdout
}

func (s *slurmSite) want(line, want string) {
	s.T.Helper()
	if got := s.try(line); got.Stdout != want || got.Code != 0 {
		s.T.Errorf("%s exited with %d and printed\n%s\nwant\n%s\n%s", line, got.Code, got.Stdout, want, got.Stderr)
	}
}

// await waits until a line prints a text.
func (s *slurmSite) await(line, want string) {
	s.T.Helper()
	testenv.Eventually(s.T, line+" to print "+want, func() bool { return strings.TrimSpace(s.try(line).Stdout) == want })
}

func (s *slurmSite) write(name, text string) {
	s.T.Helper()
	if err := os.WriteFile(filepath.Join(s.shared.Dir, name), []byte(text), 0o644); err != nil {
		s.T.Fatal(err)
	}
}
