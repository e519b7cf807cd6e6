package harness

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/internal/testenv"
)

// Result is what a command did.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// Command prepares a run of the CLI against the cluster. It is killed if it takes several times testenv.Patience.
func (c *Cluster) Command(args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), 4*testenv.Patience)
	c.T.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, filepath.Join(c.Bin, "rung"), args...)
	cmd.Env = slices.Concat(os.Environ(), homeAt(c.Dir), []string{"RUNG_ADDR=" + c.Addr}, c.Env)
	return cmd
}

// homeAt is the environment that keeps a program's settings and caches in a directory.
func homeAt(dir string) []string {
	return []string{"HOME=" + dir, "XDG_CONFIG_HOME=" + dir + "/.config", "XDG_CACHE_HOME=" + dir + "/.cache"}
}

// Run runs a prepared command to its end.
func (c *Cluster) Run(cmd *exec.Cmd) Result {
	c.T.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); !errors.As(err, new(*exec.ExitError)) {
		c.check(err)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Rung runs the CLI.
func (c *Cluster) Rung(args ...string) Result {
	c.T.Helper()
	return c.Run(c.Command(args...))
}

// Must runs the CLI, fails the test unless it succeeds, and returns its standard output.
func (c *Cluster) Must(args ...string) string {
	c.T.Helper()
	result := c.Rung(args...)
	if result.Code != 0 {
		c.T.Fatalf("rung %s: exit %d\n%s%s", strings.Join(args, " "), result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// Submit runs `rung submit`, and returns the job's number.
func (c *Cluster) Submit(args ...string) string {
	c.T.Helper()
	return strings.TrimSpace(c.Must(append([]string{"submit"}, args...)...))
}

// Job is what `rung status --json` promises.
type Job struct {
	ID     uint64
	State  string
	Reason string
	Tasks  []Task
}

// Task is a task of a Job.
type Task struct {
	Stage    string
	Index    int
	State    string
	Attempts []Attempt
}

// Attempt is an attempt of a Task.
type Attempt struct {
	Node      string
	ExitCode  *int `json:"exit_code"`
	Reason    string
	StartedAt time.Time `json:"started_at"`
	EndedAt   time.Time `json:"ended_at"`
}

// Count is how many of the job's tasks are in a state.
func (j Job) Count(state string) (n int) {
	for _, task := range j.Tasks {
		if task.State == state {
			n++
		}
	}
	return n
}

// Status returns a job.
func (c *Cluster) Status(job string) (status Job) {
	c.T.Helper()
	c.check(json.Unmarshal([]byte(c.Must("status", "--json", job)), &status))
	return status
}

// WaitRunning waits until at least n of a job's tasks run.
func (c *Cluster) WaitRunning(job string, n int) (status Job) {
	c.T.Helper()
	testenv.Eventually(c.T, "job "+job+" to run", func() bool {
		status = c.Status(job)
		return status.Count("running") >= n
	})
	return status
}

// Wait waits for a job to end, fails the test unless it ends in a state, and returns it.
func (c *Cluster) Wait(job, state string) Job {
	c.T.Helper()
	waited := c.Rung("wait", job)
	status := c.Status(job)
	if status.State != state {
		c.T.Fatalf("job %s is %s (%s), want %s\n%s", job, status.State, status.Reason, state, waited.Stderr)
	}
	return status
}

// Node is what `rung nodes --json` promises.
type Node struct{ Name, State, Rack, Reason string }

// Node returns a node, or the zero Node if the RM does not know it or does not answer.
func (c *Cluster) Node(name string) Node {
	c.T.Helper()
	var nodes []Node
	if result := c.Rung("nodes", "--json"); result.Code == 0 {
		c.check(json.Unmarshal([]byte(result.Stdout), &nodes))
	}
	for _, node := range nodes {
		if node.Name == name {
			return node
		}
	}
	return Node{}
}

// WaitNode waits until a node is in a state.
func (c *Cluster) WaitNode(name, state string) (node Node) {
	c.T.Helper()
	testenv.Eventually(c.T, "node "+name+" to be "+state, func() bool {
		node = c.Node(name)
		return node.State == state
	})
	return node
}
