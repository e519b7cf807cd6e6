package slurm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
)

// A Batch is a batch script with all its options.
type Batch struct {
	request *request
	script  []byte
	plan    plan
}

// ReadBatch reads the arguments of sbatch, and the script that they name. The command line goes before the SBATCH_
// variables, and those go before the script's own lines.
func ReadBatch(args []string) (*Batch, error) {
	all, early := sbatchOptions(), newRequest()
	settings, words, err := all.leading(args)
	if err = cmp.Or(err, early.apply(settings, all)); err != nil {
		return nil, err
	}
	b, name := &Batch{request: newRequest()}, "sbatch"
	switch {
	case early.has("wrap") && len(words) > 0:
		return nil, errors.New("a script and its arguments cannot go with --wrap; put the whole command in quotes")
	case early.has("wrap"):
		name, b.script = "wrap", []byte("#!/bin/sh\n"+early.wrap+"\n")
	case len(words) == 0:
		b.script, err = readScript(os.Stdin)
	default:
		name, b.plan.Args = filepath.Base(words[0]), words[1:]
		if err = b.readFile(words[0]); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, err
	}
	r := b.request
	if !early.has("wrap") {
		if err := r.readDirectives(b.script, all, !slices.Contains(args, "--ignore-pbs")); err != nil {
			return nil, fmt.Errorf("%s:%w", name, err)
		}
	}
	if err := cmp.Or(r.applyVariables(all), r.apply(settings, all)); err != nil {
		return nil, err
	}
	r.name, b.plan.Streams = cmp.Or(r.name, name), r.streams
	if r.Output == "" {
		b.plan.Streams.Output = "slurm-%j.out"
		if r.array != nil {
			b.plan.Streams.Output = "slurm-%A_%a.out"
		}
	}
	return b, nil
}

func (b *Batch) readFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return fmt.Errorf("unable to open file %s: %w", path, errors.Unwrap(err))
	}
	defer file.Close()
	if b.script, err = readScript(file); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	b.plan.Script, err = filepath.Abs(path)
	return err
}

// Remarks is what the user should know of how the options were taken.
func (b *Batch) Remarks() []string { return b.request.remarks() }

// Submission returns the job.
func (b *Batch) Submission(ctx context.Context, c *client.Client) (*client.Submission, error) {
	s, err := b.request.submission(ctx, c, &b.plan)
	if err != nil {
		return nil, err
	}
	return s, s.AddProgram(scriptFile, b.script)
}

func (c *command) sbatch(ctx context.Context, args []string) error {
	b, err := ReadBatch(args)
	if err = cmp.Or(err, c.dial()); err != nil {
		return err
	}
	s, err := b.Submission(ctx, c.client)
	if err != nil {
		return err
	}
	if b.request.has("test-only") {
		return c.describe(b, s)
	}
	reply, err := c.client.Submit(ctx, s)
	if err != nil {
		return fmt.Errorf("Batch job submission failed: %w", err) // Programs look for Slurm's words.
	}
	if b.request.has("parsable") {
		c.line(itoa(reply.Job))
	} else if !b.request.has("quiet") {
		c.line("Submitted batch job " + itoa(reply.Job))
	}
	// Programs that read both streams as one take the number from the first line or from the last word.
	for _, remark := range append(b.Remarks(), reply.Notes...) {
		if !b.request.has("quiet") {
			c.note(fmt.Sprintf("%s; job %d", remark, reply.Job))
		}
	}
	if b.request.has("wait") {
		return cmp.Or(c.out.Flush(), c.await(ctx, reply.Job))
	}
	return nil
}

// describe says what would be submitted.
func (c *command) describe(b *Batch, s *client.Submission) error {
	if err := s.Check(); err != nil {
		return err
	}
	for _, remark := range b.Remarks() {
		c.note(remark)
	}
	l, stage := b.plan.Layout, s.Spec.Stages[0]
	c.note(fmt.Sprintf("JobName=%s Partition=%s NumNodes=%d NumTasks=%d TRESPerNode=%s TimeLimit=%s ArrayTaskId=%s StdOut=%s",
		s.Spec.Name, orNull(s.Spec.Queue), l.Nodes, l.Tasks, tres(stage.Size, 1), limitText(b.request.limit, clock),
		orNull(b.plan.Array), within(b.plan.Dir, b.plan.Streams.Output)))
	return nil
}

// await gives the highest exit code of a job's tasks, and 1 for any other bad end.
func (c *command) await(ctx context.Context, id uint64) error {
	if _, err := c.client.Wait(ctx, id); err != nil {
		return err
	}
	job, err := c.client.Job(ctx, id)
	if err != nil || job.State == api.State_STATE_SUCCEEDED {
		return err
	}
	code := int32(1)
	for _, failure := range job.Stages[0].Failures {
		if failure.Cause == api.Cause_CAUSE_EXITED {
			code = max(code, failure.ExitCode)
		}
	}
	return exitCode(code)
}
