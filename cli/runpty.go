package cli

import (
	"cmp"
	"context"
	"os"

	"github.com/rung/rung/client"
	"github.com/rung/rung/client/terminal"
	"github.com/rung/rung/internal/jobspec"
)

// atTerminal returns the job of `rung run --pty`.
func (f *jobFlags) atTerminal(ctx context.Context, c *client.Client, args []string) (s *client.Submission, fromFile bool, err error) {
	var argv []string
	if len(args) > 0 {
		if s, fromFile, err = f.submission(ctx, c, args); err == nil {
			argv = s.Spec.Stages[0].Command
		}
	} else if s, err = f.fromCommand(terminal.Command(nil)); err == nil {
		f.spec.Name = cmp.Or(f.spec.Name, "shell")
		err = f.finish(s)
	}
	if err != nil {
		return nil, false, err
	}
	stage := s.Spec.Stages[0]
	if !jobspec.Attachable(s.Spec) || stage.Retries > 0 {
		return nil, false, misuse("--pty gives a terminal to one try of one task; for a task of a larger job, use `rung exec JOB TASK -- bash`")
	}
	// Nobody wants what they typed to be typed again.
	stage.Command, stage.NoRerun = terminal.Command(argv), true
	if _, set := stage.Env["TERM"]; !set {
		client.Inherit(stage, map[string]string{"TERM": cmp.Or(os.Getenv("TERM"), "dumb")}, nil)
	}
	return s, fromFile, nil
}
