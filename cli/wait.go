package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
)

func (a *app) waitCommand() *cobra.Command {
	var (
		stage   string
		timeout *durationpb.Duration
		quiet   bool
	)
	command := &cobra.Command{
		Use:   "wait JOB...",
		Short: "Wait for jobs to end",
		Long: `Wait until jobs have ended, cleanup and all. The exit code is 0 if all succeeded, 1 if any did not, and 124 if
the timeout came first. Ctrl-C ends the wait and leaves the jobs running. Inside a task, --stage needs no JOB.`,
		Example: `  rung wait 42 && rung get 42 results
  rung wait --stage round-1`,
		Annotations:       map[string]string{passesOn: ""},
		ValidArgsFunction: a.completeJobs(unfinished...),
		RunE: a.online(func(ctx context.Context, c *client.Client, args []string) (failure error) {
			jobs, err := jobsOrOwn(args, stage)
			if err != nil {
				return err
			}
			if timeout.AsDuration() > 0 {
				var cancel context.CancelFunc
				ctx, cancel = context.WithCancel(ctx)
				defer cancel()
				defer cancelAfter(timeout, cancel)()
			}
			for _, job := range jobs {
				if stage != "" {
					err = a.waitStage(ctx, c, job, stage)
				} else {
					err = a.wait(ctx, c, job, quiet)
				}
				switch {
				case errors.Is(err, exitCode(exitFailure)):
					failure = err
				case err != nil && ctx.Err() != nil:
					a.note(fmt.Sprintf("job %d has not ended after %s, and goes on", job, brief(timeout.AsDuration())))
					return exitCode(exitTimeout)
				case err != nil:
					return err
				}
			}
			return failure
		}),
	}
	command.Flags().StringVar(&stage, "stage", "", "wait only for the stage `NAME`")
	durationFlag(command.Flags(), &timeout, "timeout", "give up after this `duration`")
	command.Flags().BoolVarP(&quiet, "quiet", "q", false, "show no progress")
	return a.withJSON(command)
}

// cancelAfter stands in for a deadline, which gRPC would send to the RM, whose clock could end the call first.
func cancelAfter(timeout *durationpb.Duration, cancel func()) (stop func() bool) {
	return time.AfterFunc(timeout.AsDuration(), cancel).Stop
}

func (a *app) wait(ctx context.Context, c *client.Client, id uint64, quiet bool) error {
	job, err := a.await(ctx, c, id, quiet)
	if err == nil && a.json {
		err = writeJSON(a.out, jobToJSON(job))
	}
	if err != nil {
		return err
	}
	if job.State != api.State_STATE_SUCCEEDED {
		a.explainEnd(ctx, c, job)
	}
	return outcome{state: job.State}.exit()
}

// await follows the job's progress only if a terminal shows it. Otherwise it asks only for the end.
func (a *app) await(ctx context.Context, c *client.Client, id uint64, quiet bool) (job *api.Job, err error) {
	if quiet || !a.stderr.Smart() {
		return c.Wait(ctx, id)
	}
	progress := a.startProgress(ctx, c, id, progressStyle{bar: true})
	defer progress.stop()
	for job, err = range c.Watch(ctx, id) {
		progress.update(job)
	}
	return job, err
}

func (a *app) waitStage(ctx context.Context, c *client.Client, job uint64, name string) error {
	stage, err := c.WaitStage(ctx, job, name)
	if err == nil && a.json {
		err = writeJSON(a.out, stageToJSON(stage))
	}
	if err != nil {
		return err
	}
	if stage.State != api.State_STATE_SUCCEEDED {
		a.note(fmt.Sprintf("stage %q of job %d did not succeed: %s", name, job, tally(stage.Tasks)),
			describeFailures(ctx, c, &api.Job{Id: job, Stages: []*api.Stage{stage}})...)
	}
	return outcome{state: stage.State}.exit()
}

func parseJobs(args []string) ([]uint64, error) {
	jobs := make([]uint64, len(args))
	for i, arg := range args {
		var err error
		if jobs[i], err = client.ParseJob(arg); err != nil {
			return nil, usageError{err}
		}
	}
	return jobs, nil
}

// jobsOrOwn lets a master leave out its own job when it names a stage.
func jobsOrOwn(args []string, stage string) ([]uint64, error) {
	switch {
	case len(args) > 0:
		return parseJobs(args)
	case stage == "":
		return nil, misuse("name a job by its number; `rung jobs` lists them")
	}
	job, err := client.OwnJob()
	return []uint64{job}, err
}
