package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/cli/stream"
	"github.com/rung/rung/client"
)

// logSelection chooses attempts.
type logSelection struct {
	stage   string
	index   *uint32
	attempt uint32
	failed  bool
}

func (a *app) logsCommand() *cobra.Command {
	var (
		selection logSelection
		options   stream.Options
		index     uint32
		tail      uint32
	)
	command := &cobra.Command{
		Use:   "logs [-f] JOB [TASK]",
		Short: "Show what a job's tasks wrote",
		Long: `Show the latest attempt of each task, stdout on stdout and stderr on stderr. TASK is STAGE/INDEX, STAGE or INDEX.
Where both go to one place, such as a terminal, they come in the order in which they were written.
On a terminal, lines are labelled with their task and control characters are spelled out. A pipe gets the bytes.`,
		Example: `  rung logs -f 42
  rung logs 42 map/7 --attempt 1
  rung logs 42 --failed --stderr --tail 20`,
		SuggestFor:        []string{"tail", "output"},
		Args:              takes(1, 2),
		ValidArgsFunction: first(a.completeJobs()),
	}
	flags := command.Flags()
	flags.BoolVarP(&options.Follow, "follow", "f", false, "go on until the job ends")
	flags.StringVar(&selection.stage, "stage", "", "show only the stage `NAME`")
	flags.Uint32Var(&index, "index", 0, "show only the task with index `N`")
	flags.Uint32Var(&selection.attempt, "attempt", 0, "show attempt `N`, counted from 1, and not the latest")
	flags.BoolVar(&selection.failed, "failed", false, "show only tasks that failed")
	flags.Uint32Var(&tail, "tail", 0, "show only the last `N` lines of each stream")
	flags.BoolVar(&options.Stdout, "stdout", false, "show only stdout")
	flags.BoolVar(&options.Stderr, "stderr", false, "show only stderr")
	flags.BoolVar(&options.LabelAll, "label", false, "begin each line with its task's name")
	flags.BoolVar(&options.Raw, "raw", false, "give a terminal the bytes as they are")
	command.RunE = a.onJob(func(ctx context.Context, c *client.Client, id uint64, args []string) error {
		job, err := c.Job(ctx, id)
		if err != nil {
			return err
		}
		if flags.Changed("index") {
			selection.index = &index
		}
		if flags.Changed("tail") {
			options.Tail = new(int(tail))
		}
		if err := selection.complete(job, args); err != nil {
			return err
		}
		if selection.failed && options.Follow {
			return misuse("--failed shows tasks that have ended, so it cannot follow them; remove -f")
		}
		if !options.Stdout && !options.Stderr {
			options.Stdout, options.Stderr = true, true
		}
		if a.stdout.Terminal && !options.Raw && !a.json && !flags.Changed("label") {
			options.LabelAll = selection.several(job)
		}
		return a.logs(ctx, c, job, selection, options)
	})
	return a.withJSON(command)
}

// complete takes in the TASK argument, and refuses a selection that the job does not have.
func (s *logSelection) complete(job *api.Job, args []string) error {
	if len(args) > 0 {
		stage, index := parseTask(job, args[0])
		s.stage, s.index = cmp.Or(stage, s.stage), cmp.Or(index, s.index)
	}
	if s.stage != "" {
		if _, err := client.FindStage(job, s.stage); err != nil {
			return err
		}
	}
	if s.index != nil && !slices.ContainsFunc(job.Stages, s.wants) {
		return fmt.Errorf("job %d has no such task with index %d; indexes start at 0", job.Id, *s.index)
	}
	return nil
}

func (s *logSelection) wants(stage *api.Stage) bool {
	if s.stage != "" && stage.Name != s.stage {
		return false
	}
	single := stage.Kind == api.StageKind_STAGE_KIND_SETUP || stage.Kind == api.StageKind_STAGE_KIND_CLEANUP
	return s.index == nil || *s.index < stage.Count && (s.stage != "" || !single)
}

func (s *logSelection) several(job *api.Job) bool {
	var tasks uint32
	for _, stage := range job.Stages {
		if s.wants(stage) && s.index != nil {
			tasks++
		} else if s.wants(stage) {
			tasks += stage.Count
		}
	}
	return tasks > 1
}

// pick returns the attempt of a task that is to be shown, or nil.
func (s *logSelection) pick(task *api.Task) *api.Attempt {
	for _, attempt := range slices.Backward(task.Attempts) {
		// An attempt that is only queued would hide the log of the one that it replaces.
		if attempt.Number == s.attempt || s.attempt == 0 && attempt.StartedAt != nil {
			return attempt
		}
	}
	if s.attempt != 0 {
		return nil
	}
	return client.Latest(task)
}

func (a *app) logs(ctx context.Context, c *client.Client, job *api.Job, selection logSelection, options stream.Options) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	options.Failed, options.JSON = cancel, a.json
	options.Follow = options.Follow && !job.State.Ended()
	out := stream.NewLogs(a.console, c, options)
	show := a.pastLogs
	if options.Follow {
		show = followLogs
	}
	err := show(ctx, c, job, selection, out)
	if err = cmp.Or(context.Cause(ctx), err, out.CheckLogs(job.Id)); errors.Is(err, stream.ErrNoted) {
		return exitCode(exitFailure)
	}
	return err
}

func followLogs(ctx context.Context, c *client.Client, job *api.Job, selection logSelection, out *stream.Logs) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended, err := c.Follow(ctx, job.Id, client.Follower{
		Wants: selection.wants,
		Attempt: func(stage *api.Stage, task *api.Task, attempt *api.Attempt) error {
			if (selection.index == nil || *selection.index == task.Index) && (selection.attempt == 0 || selection.attempt == attempt.Number) {
				out.Start(ctx, stage, task, attempt)
			}
			return nil
		},
	})
	if err != nil {
		cancel()
	}
	out.Wait()
	return cmp.Or(err, stream.CheckCut(ended, selection.wants))
}

func (a *app) pastLogs(ctx context.Context, c *client.Client, job *api.Job, selection logSelection, out *stream.Logs) error {
	defer out.Wait()
	found := false
	for _, stage := range job.Stages {
		if !selection.wants(stage) || selection.failed && stage.Tasks.GetFailed() == 0 {
			continue
		}
		filter := &api.ListTasksRequest{Job: job.Id, Stage: stage.Name, Attempted: true}
		if selection.failed {
			filter.States = []api.State{api.State_STATE_FAILED}
		}
		if selection.index != nil {
			filter.From, filter.Limit = *selection.index, 1
		}
		for task, err := range c.Tasks(ctx, filter) {
			if err != nil {
				return err
			}
			if selection.index != nil && task.Index != *selection.index {
				break
			}
			if attempt := selection.pick(task); attempt != nil {
				found = true
				out.Queue(ctx, stage, task, attempt)
			}
		}
	}
	switch {
	case found:
	case selection.attempt != 0:
		return fmt.Errorf("no such task of job %d has an attempt %d; `rung status %[1]d --tasks` lists them", job.Id, selection.attempt)
	case selection.failed:
		a.note(fmt.Sprintf("no such task of job %d has failed", job.Id))
	default:
		a.note(fmt.Sprintf("no such task of job %d has started; `rung why %[1]d` says why", job.Id))
	}
	return nil
}
