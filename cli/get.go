package cli

import (
	"context"
	"fmt"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/jobspec"
)

func (a *app) getCommand() *cobra.Command {
	var flat, failed bool
	command := &cobra.Command{
		Use:   "get JOB DIR [GLOB...]",
		Short: "Download a job's outputs",
		Long: `Write what the job's tasks left in $RUNG_OUT to DIR/STAGE/INDEX/, replacing files of the same names.
Only a task that succeeded has outputs. A GLOB has the form STAGE/INDEX/PATH, and may stop after any part.
The exit code is 1 if there is nothing, or if a task that was asked for has not succeeded. The rest is still written.

With --failed, it writes instead what tasks had left there when they failed, timed out or were preempted.
Those files may be incomplete.`,
		Example: `  rung get 42 results
  rung get --flat 42 packed
  rung get --failed 42 wreck
  rung get 42 results reduce 'map/*/stats.json'`,
		SuggestFor: []string{"download", "fetch"},
		Args:       takes(2, -1),
		ValidArgsFunction: func(command *cobra.Command, args []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
			if len(args) == 1 {
				return nil, cobra.ShellCompDirectiveFilterDirs
			}
			return first(a.completeJobs())(command, args, typed)
		},
		RunE: a.onJob(func(ctx context.Context, c *client.Client, id uint64, args []string) error {
			dir, globs := args[0], args[1:]
			parsed, err := parseGlobs(globs)
			if err != nil {
				return usageError{err}
			}
			job, err := c.Job(ctx, id)
			if err != nil {
				return err
			}
			// An interrupted download removes its partial file.
			ctx, stop := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM)
			defer stop()
			if failed {
				return c.GetFailed(ctx, id, dir, flat, globs...)
			}
			// Asked first, since a task that ends during the download may be left out of it.
			missing := checkSucceeded(ctx, c, job, parsed)
			get := c.Get
			if flat {
				get = c.GetFlat
			}
			if err := get(ctx, id, dir, globs...); err != nil {
				return err
			}
			return missing
		}),
	}
	command.Flags().BoolVar(&flat, "flat", false, "write straight into DIR, and fail if two tasks wrote the same path")
	command.Flags().BoolVar(&failed, "failed", false, "get the files of the tasks that have not succeeded, in place of the outputs")
	return command
}

// parseGlobs takes no glob for one that matches everything.
func parseGlobs(texts []string) ([]jobspec.Glob, error) {
	if len(texts) == 0 {
		texts = []string{"*"}
	}
	globs := make([]jobspec.Glob, len(texts))
	for i, text := range texts {
		var err error
		if globs[i], err = jobspec.ParseGlob(text, 0); err != nil {
			return nil, err
		}
	}
	return globs, nil
}

// checkSucceeded is an error if the globs cover a task that has not succeeded, and so has no outputs to give.
func checkSucceeded(ctx context.Context, c *client.Client, job *api.Job, globs []jobspec.Glob) error {
	for _, stage := range job.Stages {
		covering := slices.DeleteFunc(slices.Clone(globs), func(glob jobspec.Glob) bool { return !glob.MatchStage(stage.Name) })
		if stage.State == api.State_STATE_SUCCEEDED || len(covering) == 0 {
			continue
		}
		for task, err := range tasksOf(ctx, c, job, stage.Name) {
			if err != nil {
				return err
			}
			if task.State != api.State_STATE_SUCCEEDED && slices.ContainsFunc(covering, func(glob jobspec.Glob) bool { return glob.MatchIndex(task.Index) }) {
				return fmt.Errorf("these are the outputs of only some tasks of job %d (%s), since %s has not succeeded; `rung status %[1]d` says more",
					job.Id, tally(job.Tasks), taskName(stage.Name, task.Index))
			}
		}
	}
	return nil
}
