//go:build frameworks

// Package frameworks runs the real frameworks on two agents, and compares their answers with those of their local modes.
// The tests have a network of their own, with only loopback.
package frameworks

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

const (
	// python is where install.sh puts Spark and Dask.
	python    = "/opt/rung-test/python"
	sparkHome = python + "/lib/python3.12/site-packages/pyspark"
	patience  = 10 * time.Minute
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

// A site is a cluster of two nodes, with a file system that they share.
type site struct {
	*harness.Cluster
	shared harness.Ledger
	root   string
	// edge is the address of the host on which users run their drivers.
	edge string
}

// newSite gives each node some cores, and puts both on loopback.
func newSite(t testing.TB, cores string) *site {
	s := newEmptySite(t, "127.0.0.1")
	s.addNode("n1", s.edge, cores)
	s.addNode("n2", s.edge, cores)
	return s
}

func newEmptySite(t testing.TB, edge string) *site {
	c := harness.New(t)
	c.StartRM("", "--listen", harness.FreeAddress(t))
	return &site{c, c.NewLedger(), testenv.Root(t), edge}
}

// addNode starts an agent, under a prefix if there is one. Every task gets HADOOP_CONF_DIR, as on a cluster that has HDFS.
func (s *site) addNode(name, address, cores string, prefix ...string) {
	config := fmt.Sprintf("mounts: [{path: %q, users: '*', writable: true}]\nenv: {HADOOP_CONF_DIR: %[1]q}\naddress: %s\n", s.shared.Dir, address)
	agent := s.NewAgent(name, config, "--cpu", cores)
	agent.Prefix = prefix
	agent.Start()
	s.WaitNode(name, "ready")
}

func (s *site) as(user string) *site { return &site{s.Login(user), s.shared, s.root, s.edge} }

func (s *site) source(path string) string { return filepath.Join(s.root, path) }

// newDir makes a directory on the shared file system.
func (s *site) newDir() string {
	dir, err := os.MkdirTemp(s.shared.Dir, "")
	s.check(err)
	s.check(os.Chmod(dir, 0o777))
	return dir
}

// gate is a path that exists once s.shared.Open has been given its name.
func (s *site) gate(name string) string { return filepath.Join(s.shared.Dir, name) }

func (s *site) check(err error) {
	s.T.Helper()
	if err != nil {
		s.T.Fatal(err)
	}
}

// A process is a program that a user runs on the cluster's edge.
type process struct {
	*site
	cmd    *exec.Cmd
	stdout *bufio.Reader
	stderr string
	began  time.Time
	// lines is what has been read, and first is how long the first took.
	lines []string
	first time.Duration
}

// start runs a program in a directory, which is a new one if empty. Words before it may set variables.
func (s *site) start(dir string, words ...string) *process {
	s.T.Helper()
	if dir == "" {
		dir = s.T.TempDir()
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	s.T.Cleanup(cancel)
	// The shared account is in none of the test's groups.
	cmd := exec.CommandContext(ctx, "sh", append([]string{"-c", `umask 0; exec env "$@"`, "-"}, words...)...)
	cmd.Dir, cmd.Env = dir, append(s.Command().Env, "PATH="+s.Bin+":/usr/bin:/bin:/usr/sbin", "PYTHONDONTWRITEBYTECODE=1")
	log, err := os.CreateTemp(s.T.TempDir(), "stderr")
	s.check(err)
	defer log.Close()
	cmd.Stderr = log
	stdout, err := cmd.StdoutPipe()
	s.check(err)
	p := &process{site: s, cmd: cmd, stdout: bufio.NewReader(stdout), stderr: log.Name(), began: time.Now()}
	s.check(cmd.Start())
	s.T.Cleanup(func() {
		if s.T.Failed() {
			s.T.Logf("the stderr of %q ends:\n%s", words, tail(p.messages()))
		}
	})
	return p
}

func tail(text string) string { return text[max(0, len(text)-5000):] }

func (p *process) messages() string {
	text, err := os.ReadFile(p.stderr)
	p.check(err)
	return string(text)
}

// read waits for a line, and reports whether there was one.
func (p *process) read() bool {
	line, err := p.stdout.ReadString('\n')
	if p.first == 0 && !strings.HasPrefix(line, "hive.") { // spark-sql echoes a SET, which is no result.
		p.first = time.Since(p.began)
	}
	if err == nil {
		p.lines = append(p.lines, strings.TrimSuffix(line, "\n"))
	}
	return err == nil
}

func (p *process) awaitLine() *process {
	p.T.Helper()
	if !p.read() {
		p.T.Fatalf("it ended after %q", p.lines)
	}
	return p
}

func (p *process) wait() error {
	for p.read() {
	}
	return p.cmd.Wait()
}

func (p *process) succeed() *process {
	p.T.Helper()
	if err := p.wait(); err != nil {
		p.T.Fatalf("%v, after %q\n%s", err, p.lines, tail(p.Rung("logs", "1").Stderr))
	}
	return p
}

func sameAnswer(t *testing.T, local, onRung *process) {
	t.Helper()
	if len(local.lines) == 0 || !slices.Equal(local.lines, onRung.lines) {
		t.Errorf("locally:\n%s\non Rung:\n%s", tail(strings.Join(local.lines, "\n")), tail(strings.Join(onRung.lines, "\n")))
	}
}

// usedBothNodes waits for jobs to end, and checks that their tasks ran on both nodes.
func (s *site) usedBothNodes(jobs ...string) {
	s.T.Helper()
	nodes := map[string]bool{}
	for _, job := range jobs {
		s.Rung("wait", job)
		for _, task := range s.Status(job).Tasks {
			for _, attempt := range task.Attempts {
				if !attempt.StartedAt.IsZero() {
					nodes[attempt.Node] = true
				}
			}
		}
	}
	if len(nodes) != 2 {
		s.T.Errorf("jobs %v ran only on %v", jobs, nodes)
	}
}

// processes returns the directories in /proc of those whose command line holds a text.
func processes(text string) (found []string) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		if line, _ := os.ReadFile(dir + "/cmdline"); strings.Contains(string(line), text) {
			found = append(found, dir)
		}
	}
	return found
}

// variable returns one from a process's environment.
func variable(dir, name string) string {
	all, _ := os.ReadFile(dir + "/environ")
	_, rest, _ := strings.Cut("\x00"+string(all), "\x00"+name+"=")
	value, _, _ := strings.Cut(rest, "\x00")
	return value
}

// kill is kill -9, for a process that a test's own task started.
func (s *site) kill(dir string) {
	s.T.Helper()
	s.check(exec.Command("sh", "-c", `kill -9 "$0"`, filepath.Base(dir)).Run())
}

func (s *site) restart(daemon string) {
	s.Daemon(daemon).Kill()
	s.Daemon(daemon).Start()
}

func nothingLeft(t *testing.T, texts ...string) {
	t.Helper()
	for _, text := range texts {
		testenv.Eventually(t, "every "+text+" to go", func() bool { return len(processes(text)) == 0 })
	}
}
