package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"iter"
	"net"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/plural"
	"github.com/rung/rung/internal/resource"
)

// mostListed bounds each list in a summary.
const mostListed = 20

type statusOptions struct {
	stage                       string
	states                      []api.State
	tasks, failed, summary, use bool
}

func (a *app) statusCommand() *cobra.Command {
	var options statusOptions
	command := &cobra.Command{
		Use:   "status JOB",
		Short: "Show a job's stages, failures and use",
		Long: `Show a job: what was submitted, its stages, what its running tasks use now, why it waits, its failures by reason, and the addresses of tasks that have ports.
A small job's attempts are listed too, with what each used. With --json every task is, unless --summary is given.`,
		Example: `  rung status 42
  rung status 42 --failed
  rung status 42 --json | jq -r '.tasks[].attempts[].node'`,
		SuggestFor:        []string{"show", "info", "inspect", "describe"},
		Args:              takes(1, 1),
		ValidArgsFunction: first(a.completeJobs()),
		RunE: a.onJob(func(ctx context.Context, c *client.Client, id uint64, _ []string) error {
			job, err := c.Job(ctx, id)
			if err == nil && options.stage != "" {
				_, err = client.FindStage(job, options.stage)
			}
			if err != nil {
				return err
			}
			if options.failed {
				options.states = append(options.states, api.State_STATE_FAILED)
			}
			if a.json {
				return a.statusJSON(ctx, c, job, options)
			}
			return a.status(ctx, c, job, options)
		}),
	}
	flags := command.Flags()
	flags.BoolVar(&options.tasks, "tasks", false, "list every task")
	flags.BoolVar(&options.failed, "failed", false, "list the tasks that failed")
	statesFlag(flags, &options.states, "list the tasks in these `STATES`")
	flags.StringVar(&options.stage, "stage", "", "list the tasks of the stage `NAME`")
	flags.BoolVar(&options.summary, "summary", false, "list no tasks")
	flags.BoolVar(&options.use, "use", false, "with --json, also measure what the running tasks use")
	completeFlag(command, "state", completeStates)
	return a.withJSON(command)
}

// tasksOf yields a job's tasks in those states, of one stage or of all.
func tasksOf(ctx context.Context, c *client.Client, job *api.Job, only string, states ...api.State) iter.Seq2[*api.Task, error] {
	return func(yield func(*api.Task, error) bool) {
		for _, stage := range job.Stages {
			if only != "" && stage.Name != only || only == "" && stage.TasksLost {
				continue
			}
			for task, err := range c.Tasks(ctx, &api.ListTasksRequest{Job: job.Id, Stage: stage.Name, States: states}) {
				if !yield(task, err) || err != nil {
					return
				}
			}
		}
	}
}

// statusJSON writes the tasks as they come, since there may be millions.
func (a *app) statusJSON(ctx context.Context, c *client.Client, job *api.Job, options statusOptions) error {
	summary := liveJobJSON{jobJSON: jobToJSON(job)}
	if options.use {
		summary.Live = jobUseToJSON(measure(ctx, c, mostTasksMeasured, job)[job.Id])
	}
	if options.summary {
		return writeJSON(a.out, summary)
	}
	collectSeldom()
	head, err := json.MarshalIndent(summary, "", "  ")
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(a.out, "%s,\n  \"tasks\": ", bytes.TrimSuffix(head, []byte("\n}")))
	if err := writeList(a.out, tasksOf(ctx, c, job, options.stage, options.states...), taskToJSON); err != nil {
		return err
	}
	a.line("}")
	return nil
}

func (a *app) status(ctx context.Context, c *client.Client, job *api.Job, options statusOptions) error {
	a.showHeading(job)
	a.section("Submitted", describeSubmitted(ctx, c, job))
	a.section("Annotations", describeAnnotations(job))
	a.showStages(job)
	a.section("No longer kept", mapped(job.LossTexts(), func(line string) string { return "  " + line }))
	asked := options.tasks || options.stage != "" || len(options.states) > 0
	if !options.summary && (asked || job.Tasks.Total() <= mostListed && job.StartedAt != nil && !job.HasLost(api.Loss_LOSS_TASKS)) {
		if err := a.showTasks(tasksOf(ctx, c, job, options.stage, options.states...)); err != nil || asked {
			return err
		}
	}
	a.showUse(ctx, c, job)
	if err := a.showAddresses(ctx, c, job); err != nil {
		return err
	}
	if !job.State.Ended() {
		why, err := c.WhyJob(ctx, &api.JobRef{Job: job.Id})
		if err != nil {
			return err
		}
		if len(why.Waits) > 0 {
			a.section("Waiting", mapped(why.Lines, func(line string) string { return "  " + safe(line) }))
		}
	}
	a.section("Failures", describeFailures(ctx, c, job))
	a.section("Next time", describeAdvice(job))
	return nil
}

func (a *app) section(title string, lines []string) {
	if len(lines) > 0 {
		a.line("\n" + title + ":\n" + strings.Join(lines, "\n"))
	}
}

func (a *app) showHeading(job *api.Job) {
	state := a.stdout.Paint(job.State.Word())
	if took := span(job.StartedAt, job.EndedAt); took != "" && job.State.Ended() {
		state += " after " + took
	} else if took != "" && job.State == api.State_STATE_RUNNING { // A retried job that waits has a start too.
		state += " for " + took
	}
	if job.Reason != "" {
		state += ": " + safe(job.Reason)
	}
	a.line(fmt.Sprintf("Job %d (%s): %s", job.Id, safe(job.Name), state))
	a.line(safe(fmt.Sprintf("Submitted %s by %s to the queue %s", clock(job.SubmittedAt), job.User, job.Queue)))
	a.showPlace(job)
}

func (a *app) showStages(job *api.Job) {
	a.line("")
	// A master may have added thousands, of which the latest say the most.
	hidden := max(0, len(job.Stages)-2*mostListed)
	t := a.table("STAGE", "STATE", "TIME", "CPU", "MEMORY", resourcesColumn, "CPU-TIME", "PEAK-MEMORY", "TASKS")
	for i, stage := range job.Stages {
		if i < mostListed || i >= mostListed+hidden {
			size := stage.Size.Value()
			cpu, _, peak := used(stage.Usage)
			t.row(stage.Name, stage.State.Word(), span(stage.StartedAt, stage.EndedAt), size.CPU.String(), size.Memory.String(), resourcesOf(size),
				cpu, peak, tally(stage.Tasks))
		}
	}
	t.flush()
	if hidden > 0 {
		a.line(fmt.Sprintf("and %s more, which --json shows", plural.Count(hidden, "stage")))
	}
}

func used(usage *api.Usage) (cpu, throttled, peak string) {
	if usage.GetWallTime().AsDuration() == 0 {
		return "", "", ""
	}
	return brief(usage.CpuTime.AsDuration()), brief(usage.ThrottledTime.AsDuration()), resource.Bytes(usage.PeakMemoryBytes).String()
}

func (a *app) showTasks(tasks iter.Seq2[*api.Task, error]) error {
	a.line("")
	t := a.table("TASK", "STATE", "ATTEMPT", "NODE", "EXIT", "TIME", "CPU-TIME", "THROTTLED", "PEAK-MEMORY", "REASON")
	for task, err := range tasks {
		if err != nil {
			return err
		}
		name := taskName(task.Stage, task.Index)
		if len(task.Attempts) == 0 {
			t.row(name, task.State.Word())
		}
		for _, attempt := range task.Attempts {
			state, result, exit := task.State.Word(), attempt.Result, ""
			if attempt != client.Latest(task) {
				state = ""
			}
			if result != nil && result.ExitCode != api.NoExitCode {
				exit = number(result.ExitCode)
			}
			cpu, throttled, peak := used(result.GetUsage())
			if peak != "" && attempt.Size != nil {
				peak += " of " + attempt.Size.Value().Memory.String()
			}
			t.row(name, state, number(attempt.Number), attempt.Node, exit, span(attempt.StartedAt, result.GetEndedAt()), cpu, throttled, peak, remark(attempt))
		}
	}
	t.flush()
	return nil
}

func remark(attempt *api.Attempt) string {
	text := attempt.Result.GetReason()
	if attempt.Stuck && attempt.Result == nil {
		text = "stuck: it has survived SIGKILL, as on a dead mount"
	}
	if item := attempt.Result.GetItem(); item != "" {
		text = strings.TrimSpace(text + " (" + item + ")")
	}
	return text
}

func (a *app) showAddresses(ctx context.Context, c *client.Client, job *api.Job) error {
	var lines []string
	for _, stage := range slices.DeleteFunc(slices.Clone(job.Stages), func(s *api.Stage) bool { return s.Tasks.GetRunning() == 0 }) {
		filter := &api.ListTasksRequest{Job: job.Id, Stage: stage.Name, States: []api.State{api.State_STATE_RUNNING}, Limit: mostListed}
		for task, err := range c.Tasks(ctx, filter) {
			if err != nil {
				return err
			}
			attempt := client.Latest(task)
			if len(attempt.GetPorts()) == 0 {
				break
			}
			if len(lines) == mostListed {
				a.section("Addresses", append(lines, "  and more, which --json shows"))
				return nil
			}
			addresses := mapped(attempt.Ports, func(port uint32) string { return net.JoinHostPort(attempt.Address, number(port)) })
			lines = append(lines, "  "+safe(taskName(task.Stage, task.Index)+": "+strings.Join(addresses, " ")))
		}
	}
	a.section("Addresses", lines)
	return nil
}
