package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
)

// jobsCommandOf completes a command that does one thing to each unfinished job that it is given.
func (a *app) jobsCommandOf(command *cobra.Command, act func(context.Context, *client.Client, uint64) error) *cobra.Command {
	command.Args, command.ValidArgsFunction = takes(1, -1), a.completeJobs(unfinished...)
	command.RunE = a.online(func(ctx context.Context, c *client.Client, args []string) error {
		jobs, err := parseJobs(args)
		if err != nil {
			return err
		}
		return forEach(a, jobs, func(job uint64) error { return act(ctx, c, job) })
	})
	return command
}

func (a *app) holdCommand() *cobra.Command {
	var reason string
	command := a.jobsCommandOf(&cobra.Command{
		Use:   "hold JOB...",
		Short: "Let no more of a job's tasks start",
		Long: `Let no more of a job's tasks start until it is released. Tasks that run go on, and a cleanup is never held.
If an admin holds another user's job, only an admin can release it.`,
		Example:    "  rung hold 42 --reason 'the input is being fixed'\n  rung release 42",
		SuggestFor: []string{"pause", "suspend", "qhold"},
	}, func(ctx context.Context, c *client.Client, job uint64) error {
		_, err := c.Hold(ctx, &api.HoldRequest{Job: job, Reason: reason})
		return err
	})
	command.Flags().StringVar(&reason, "reason", "", "tell others why, in this `TEXT`")
	return command
}

func (a *app) releaseCommand() *cobra.Command {
	return a.jobsCommandOf(&cobra.Command{
		Use:        "release JOB...",
		Short:      "Let held jobs go on",
		Example:    "  rung release 42",
		SuggestFor: []string{"unhold", "unpause", "qrls"},
	}, func(ctx context.Context, c *client.Client, job uint64) error {
		_, err := c.Release(ctx, &api.JobRef{Job: job})
		return err
	})
}

func (a *app) updateCommand() *cobra.Command {
	var (
		request    = &api.UpdateRequest{}
		priority   int32
		maxRunning uint32
		front      bool
	)
	command := a.jobsCommandOf(&cobra.Command{
		Use:   "update JOB... [flags]",
		Short: "Change a job's time limit, priority, queue or max_running",
		Long: `Change a job that waits or runs. A new time limit counts from each attempt's start, also for those that run now.
It and --max-running go to every unfinished stage, unless --stage names one. Running tasks move to a new queue with their job.`,
		Example: `  rung update 42 --time 4h
  rung update 42 --stage map --max-running 200
  rung update 42 43 --queue night --priority 10`,
		SuggestFor: []string{"change", "modify", "alter", "qalter", "move", "extend"},
	}, func(ctx context.Context, c *client.Client, job uint64) error {
		request.Job = job
		_, err := c.Update(ctx, request)
		return err
	})
	flags := command.Flags()
	flags.SortFlags = false
	durationFlag(flags, &request.TimeLimit, "time", "the new time limit of an attempt, as a `duration`; 0 is no limit")
	flags.Int32Var(&priority, "priority", 0, "go before your jobs with a lower `N`")
	flags.StringVar(&request.Queue, "queue", "", "move the job to the queue `NAME`")
	flags.Uint32Var(&maxRunning, "max-running", 0, "run at most `N` tasks at once; 0 is no limit")
	flags.StringVar(&request.Stage, "stage", "", "change --time or --max-running only for the stage `NAME`")
	flags.BoolVar(&front, "front", false, "as an admin, put the job before all others; --front=false puts it back")
	command.PreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("priority") {
			request.Priority = &priority
		}
		if flags.Changed("max-running") {
			request.MaxRunning = &maxRunning
		}
		if flags.Changed("front") {
			request.Front = &front
		}
		for _, name := range []string{"queue", "stage"} {
			if flag := flags.Lookup(name); flag.Changed && flag.Value.String() == "" {
				return misuse(fmt.Sprintf("--%s is empty; name one, or leave the flag out", name))
			}
		}
		if request.TimeLimit == nil && request.Priority == nil && request.MaxRunning == nil && request.Front == nil && request.Queue == "" {
			return misuse("say what to change: --time, --priority, --queue, --max-running or --front")
		}
		return nil
	}
	return command
}

type holdJSON struct {
	By     string   `json:"by"`
	Reason string   `json:"reason"`
	Since  timeJSON `json:"since"`
	Admin  bool     `json:"admin"`
}

func holdToJSON(hold *api.Hold) *holdJSON {
	if hold == nil {
		return nil
	}
	return &holdJSON{hold.By, hold.Reason, timeToJSON(hold.Since), hold.Admin}
}

// stateAndHold is a job's state as a listing shows it.
func stateAndHold(job *api.Job) string {
	if job.Hold == nil {
		return job.State.Word()
	}
	return job.State.Word() + ", held"
}

// showPlace says what, apart from its turn, decides when a job's tasks start.
func (a *app) showPlace(job *api.Job) {
	if hold := job.Hold; hold != nil {
		a.line(safe("Held since " + clock(hold.Since) + after(" by ", hold.By) + after(": ", hold.Reason)))
	}
	if job.FrontAt != nil {
		a.line("Moved to the front by an admin at " + clock(job.FrontAt))
	}
}
