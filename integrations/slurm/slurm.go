// Package slurm is Slurm's commands, translated into Rung's own calls. They keep no state.
//
// A Slurm job is a job of one stage. A job array's tasks are the stage's tasks, and a job on several nodes is a gang
// with a member on each. Every task runs the shepherd, which sets the SLURM_ variables, opens the output files, runs the
// script on the first node, and serves srun through package step.
package slurm

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/version"
)

// commands are the names under which the rung program is one of Slurm's.
var commands = []string{"sbatch", "srun", "squeue", "sacct", "scancel", "sinfo", "scontrol"}

// IsCommand reports whether Main serves a name.
func IsCommand(name string) bool { return slices.Contains(commands, name) }

// Link makes each command in a directory, as a link to the rung program.
func Link(dir, rung string) error {
	for _, name := range commands {
		if err := os.Symlink(rung, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return nil
}

// Host is what the commands borrow from the rung program.
type Host struct {
	Dial func() (*client.Client, error)
	// Run submits a job, joins it to this process's streams until it ends, and returns its exit code.
	Run func(ctx context.Context, c *client.Client, s *client.Submission, pty bool) (int, error)
}

// A command is one run of one of the commands.
type command struct {
	Host
	name   string
	out    *bufio.Writer
	client *client.Client
}

// exitCode ends a command that has already said what there is to say.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// Main runs a command, and returns its exit code.
func Main(name string, args []string, host Host) int {
	c := &command{Host: host, name: name, out: bufio.NewWriterSize(os.Stdout, 64<<10)}
	body := map[string]func(context.Context, []string) error{
		"sbatch": c.sbatch, "srun": c.srun, "squeue": c.squeue, "sacct": c.sacct, "scancel": c.scancel, "sinfo": c.sinfo, "scontrol": c.scontrol,
	}[name]
	err := body(context.Background(), args)
	if text, answered := errors.AsType[answer](err); answered {
		c.line(string(text))
		err = nil
	}
	if c.client != nil {
		defer c.client.Close()
	}
	err = cmp.Or(c.out.Flush(), err)
	if code, said := errors.AsType[exitCode](err); said || err == nil {
		return int(code)
	}
	c.note("error: " + err.Error())
	return 1
}

func (c *command) dial() (err error) {
	c.client, err = c.Dial()
	return err
}

// line prints a line of the answer. A failure to write shows when out is flushed.
func (c *command) line(text string) {
	_, _ = c.out.WriteString(text)
	_ = c.out.WriteByte('\n')
}

func (c *command) note(text string) {
	_ = c.out.Flush() // The error stays, for Main.
	fmt.Fprintf(os.Stderr, "%s: %s\n", c.name, report.Printable(text))
}

// me is the caller's name in the cluster.
func me(ctx context.Context, c *client.Client) (string, error) {
	overview, err := c.GetOverview(ctx, &emptypb.Empty{})
	return overview.GetUser(), err
}

// versionLine begins as Slurm's does, since programs read the number to choose their options.
func versionLine() string { return "slurm 24.05.0 (Rung " + version.String() + ")" }

// What squeue and sacct show to everyone, and Rung does not keep otherwise, is in a job's annotations.
const (
	arrayKey   = "slurm.array"
	commentKey = "slurm.comment"
)

// arrayIn returns the ids of a job array, and nil for any other job.
func arrayIn(job *api.Job) array {
	text := job.Annotations[arrayKey]
	if text == "" {
		return nil
	}
	ids, _, err := parseArray(text)
	if err != nil || ids.count() != job.Tasks.Total() && ids.count()+1 != job.Tasks.Total() { // The one more is a cleanup.
		return nil
	}
	return ids
}
