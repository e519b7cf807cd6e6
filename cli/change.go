package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/indexes"
	"github.com/rung/rung/internal/plural"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/rmconn"
	yarnapp "github.com/rung/rung/yarn/app"
)

func (a *app) cancelCommand() *cobra.Command {
	var (
		stage string
		tasks indexes.Set
		wait  bool
	)
	command := &cobra.Command{
		Use:   "cancel (JOB... | JOB STAGE/INDEXES...)",
		Short: "Cancel jobs, or some tasks of an array",
		Long: `Cancel jobs. Their tasks get TERM and, after their grace, KILL. Then each job's cleanup runs.
If only some tasks are cancelled, the others of their stage go on. The job then ends as cancelled, and can be retried.
Inside a task, --stage needs no JOB.`,
		Example: `  rung cancel 42 43
  rung cancel --wait 42
  rung cancel 42 --index 3,10-19
  rung cancel 42 map/7
  rung cancel --stage round-1`,
		SuggestFor:        []string{"kill", "stop", "scancel"},
		ValidArgsFunction: a.completeJobs(unfinished...),
	}
	command.RunE = a.online(func(ctx context.Context, c *client.Client, args []string) error {
		if command.Flags().Changed("stage") && stage == "" {
			return misuse("--stage is empty; name a stage, or leave it out to cancel the whole job")
		}
		if tasks != nil || slices.ContainsFunc(args, namesTasks) {
			requests, err := tasksToCancel(args, stage, tasks)
			if err != nil {
				return err
			}
			return cancelTasks(ctx, c, requests, wait)
		}
		jobs, err := jobsOrOwn(args, stage)
		if err != nil {
			return err
		}
		var cancelled []uint64
		failure := forEach(a, jobs, func(job uint64) error {
			_, err := c.Cancel(ctx, &api.CancelRequest{Job: job, Stage: stage})
			if err == nil && wait {
				cancelled = append(cancelled, job)
			}
			return err
		})
		return cmp.Or(forEach(a, cancelled, func(job uint64) (err error) {
			if stage != "" {
				_, err = c.WaitStage(ctx, job, stage)
			} else {
				_, err = c.Wait(ctx, job)
			}
			return err
		}), failure)
	})
	command.Flags().StringVar(&stage, "stage", "", "cancel only the stage `NAME`, which a master added; with --index, any stage")
	command.Flags().Func("index", "cancel only the tasks with these `INDEXES`, such as 3,10-19", func(text string) error {
		more, err := indexes.Parse(text)
		tasks = indexes.Of(append(tasks, more...)...)
		return err
	})
	command.Flags().BoolVar(&wait, "wait", false, "wait until they have ended")
	return command
}

// forEach goes on past a refusal, so that one wrong argument does not spare the others.
func forEach[T uint64 | string](a *app, targets []T, act func(T) error) (failure error) {
	for _, target := range targets {
		if err := act(target); rmconn.Unavailable(err) {
			return err
		} else if err != nil {
			a.note(err.Error())
			failure = exitCode(exitFailure)
		}
	}
	return failure
}

// resendSecrets adds the named secrets to a retry of the job with this spec, and the registry logins if asked.
func resendSecrets(request *api.RetryRequest, spec *api.JobSpec, logins bool, secrets []string) error {
	if logins {
		again := client.NewSubmission(spec)
		if err := again.AddRegistryLogins(); err != nil {
			return err
		}
		request.RegistryLogins = again.Spec.RegistryLogins
	}
	for _, name := range secrets {
		if err := client.AddSecret(spec, name); err != nil {
			return err
		}
	}
	request.SecretEnv = spec.SecretEnv
	return nil
}

func (a *app) retryCommand() *cobra.Command {
	var (
		request = &api.RetryRequest{}
		size    resource.Room
		disk    resource.Bytes
		files   []string
		secrets []string
		logins  bool
		wait    bool
	)
	command := &cobra.Command{
		Use:   "retry JOB",
		Short: "Rerun what did not succeed in a job",
		Long: `Reopen a failed or cancelled job under the same number, which is printed. Its setup, the tasks that did not
succeed, the stages after them and its cleanup run. Tasks that succeeded keep their outputs.
A task whose stored output is damaged or missing runs again too, also in a job that succeeded.
Your jobs that were cancelled because they waited for this one are retried with it.
The files are those that were submitted, unless --file sends new ones. New limits go to the first stage that did not succeed.`,
		Example:           "  rung retry 42 --wait\n  rung retry 42 --file sim.py\n  rung retry 42 --memory 8GiB --time 2h",
		SuggestFor:        []string{"rerun", "requeue", "restart", "resubmit"},
		Args:              takes(1, 1),
		ValidArgsFunction: first(a.completeJobs(api.State_STATE_FAILED, api.State_STATE_CANCELLED)),
		RunE: a.onJob(func(ctx context.Context, c *client.Client, id uint64, _ []string) error {
			spec, err := c.GetSpec(ctx, &api.JobRef{Job: id})
			if err != nil {
				return err
			}
			ended, err := c.Job(ctx, id)
			if err != nil {
				return err
			}
			if err := yarnapp.CheckRetry(ended); err != nil {
				return err
			}
			request.Job, request.DiskBytes = id, int64(disk)
			if size != (resource.Room{}) {
				request.Size = api.NewRoom(size)
			}
			if err := resendSecrets(request, spec, logins, secrets); err != nil {
				return err
			}
			job, err := c.Rerun(ctx, request, files...)
			if err != nil {
				return err
			}
			if spec.Attached {
				a.note(fmt.Sprintf("this time the task's standard input is empty, and `rung logs -f %d` shows its output", id))
			}
			if !a.json {
				a.line(number(job.Id))
			}
			a.note(fmt.Sprintf("job %d is open again, with %s to run", job.Id, plural.Count(job.Tasks.GetPending()+job.Tasks.GetRunning(), "task")))
			if job.Revived > 0 {
				a.note(fmt.Sprintf("so is what its end had cancelled: %s", plural.Count(job.Revived, "job")))
			}
			if wait {
				if err := a.wait(ctx, c, job.Id, false); err != nil {
					return err
				}
				a.note(fmt.Sprintf("job %d succeeded", job.Id))
				return nil
			}
			if a.json {
				return writeJSON(a.out, jobToJSON(job))
			}
			return nil
		}),
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.BoolVar(&wait, "wait", false, "wait for the job, and fail if it does")
	flags.StringArrayVar(&files, "file", nil, "send the file or folder `PATH`, in place of the job's of that name")
	flags.StringArrayVar(&secrets, "secret", nil, "send your variable `NAME` as a secret, in place of the job's of that name")
	flags.BoolVar(&logins, "registry-auth", false, "send your docker login for the registries of the job's images, in place of the job's")
	flags.Var(&size.CPU, "cpu", "the new number of cores for each task")
	flags.Var(&size.Memory, "memory", "the new memory for each task")
	flags.Var(&disk, "disk", "the new limit on a task's disk")
	flags.Uint32Var(&request.Pids, "pids", 0, "allow a task `N` processes and threads")
	durationFlag(flags, &request.TimeLimit, "time", "the new time limit of an attempt, as a `duration`")
	flags.Lookup("memory").DefValue, flags.Lookup("disk").DefValue = "0", "0" // So that help shows no default.
	return a.withJSON(command)
}

func (a *app) scaleCommand() *cobra.Command {
	request := &api.ScaleRequest{}
	command := &cobra.Command{
		Use:               "scale JOB COUNT",
		Short:             "Change the number of a service's tasks",
		Example:           "  rung scale 42 10",
		SuggestFor:        []string{"resize"},
		Args:              takes(2, 2),
		ValidArgsFunction: first(a.completeJobs(unfinished...)),
		RunE: a.onJob(func(ctx context.Context, c *client.Client, job uint64, args []string) error {
			count, err := strconv.ParseUint(args[0], 10, 32)
			if err != nil {
				return misuse(fmt.Sprintf("%.60q is not a number of tasks", args[0]))
			}
			request.Job, request.Count = job, uint32(count)
			_, err = c.Scale(ctx, request)
			return err
		}),
	}
	command.Flags().StringVar(&request.Stage, "stage", "", "the service's `NAME`, if the job has several")
	return command
}
