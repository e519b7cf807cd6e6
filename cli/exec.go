package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/rung/rung/api"
	"github.com/rung/rung/cli/console"
	"github.com/rung/rung/client"
)

func (a *app) execCommand() *cobra.Command {
	var tty bool
	command := &cobra.Command{
		Use:   "exec JOB [TASK] -- COMMAND...",
		Short: "Run a command inside a running task",
		Long: `Run a command inside the sandbox and limits of a running task, and exit with its code. TASK is STAGE/INDEX, STAGE
or INDEX, and the default is the first that runs. The command gets a terminal if you are at one.`,
		Example: `  rung exec 42 -- sh
  rung exec 42 map/7 -- ps aux`,
		SuggestFor:        []string{"ssh", "shell", "attach"},
		Annotations:       map[string]string{passesOn: ""},
		Args:              takes(2, -1),
		ValidArgsFunction: first(a.completeJobs(api.State_STATE_RUNNING)),
	}
	command.Flags().BoolVarP(&tty, "tty", "t", false, "give the command a terminal; --tty=false gives none")
	command.RunE = a.onJob(func(ctx context.Context, c *client.Client, id uint64, args []string) error {
		dash := command.ArgsLenAtDash() - 1
		if dash < 0 || dash > 1 || dash == len(args) {
			return misuse("give the job, perhaps a task, then --, then the command")
		}
		job, err := c.Job(ctx, id)
		if err != nil {
			return err
		}
		stage, index := parseTask(job, strings.Join(args[:dash], ""))
		attempt, err := runningAttempt(ctx, c, job, stage, index)
		if err != nil {
			return err
		}
		if !command.Flags().Changed("tty") {
			tty = a.stdout.Terminal && term.IsTerminal(int(os.Stdin.Fd()))
		}
		return a.exec(ctx, c, &api.ExecRequest{Attempt: attempt.Id, Command: args[dash:]}, tty)
	})
	return command
}

// parseTask reads STAGE/INDEX, STAGE or INDEX. What is left out is empty.
func parseTask(job *api.Job, text string) (stage string, index *uint32) {
	if slices.ContainsFunc(job.Stages, func(s *api.Stage) bool { return s.Name == text }) {
		return text, nil
	}
	at := strings.LastIndexByte(text, '/')
	if n, err := strconv.ParseUint(text[at+1:], 10, 32); err == nil {
		return text[:max(at, 0)], new(uint32(n))
	}
	return text, nil
}

// notRunning is the error that a job has no running task of those asked for.
type notRunning uint64

func (job notRunning) Error() string {
	return fmt.Sprintf("no such task of job %d is running; `rung status %[1]d` shows its tasks", uint64(job))
}

// runningAttempt returns the first attempt that has begun and not ended, of a stage and an index if they are given.
func runningAttempt(ctx context.Context, c *client.Client, job *api.Job, only string, index *uint32) (*api.Attempt, error) {
	if only != "" {
		if _, err := client.FindStage(job, only); err != nil {
			return nil, err
		}
	}
	var queued *api.Attempt
	for task, err := range tasksOf(ctx, c, job, only, api.State_STATE_RUNNING) {
		if err != nil {
			return nil, err
		}
		switch attempt := client.Latest(task); {
		case index != nil && task.Index != *index || attempt == nil || attempt.Result != nil:
		case attempt.StartedAt != nil:
			return attempt, nil
		case queued == nil: // It may have begun, since a node reports that a little later.
			queued = attempt
		}
	}
	if queued == nil {
		return nil, notRunning(job.Id)
	}
	return queued, nil
}

// exec joins a command in a task to this process's standard streams, and passes on its exit code.
func (a *app) exec(ctx context.Context, c *client.Client, request *api.ExecRequest, tty bool) error {
	ctx, stop := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGHUP) // The terminal must be put back.
	defer stop()
	streams := client.Streams{Stdin: console.Stdin{}, Stdout: a.stdout.File, Stderr: a.stderr.File}
	if tty {
		request.Terminal, request.Term = a.window(), os.Getenv("TERM")
		streams.Resized = a.resizes(ctx)
		if saved, err := term.MakeRaw(int(os.Stdin.Fd())); err == nil {
			defer func() { _ = term.Restore(int(os.Stdin.Fd()), saved) }()
		}
	}
	code, err := c.Exec(ctx, request, streams)
	if err != nil || code == 0 {
		return err
	}
	return exitCode(code)
}

func (a *app) window() *api.Window {
	columns, rows := a.stdout.Size()
	return &api.Window{Rows: uint32(rows), Columns: uint32(columns)}
}

func (a *app) resizes(ctx context.Context) <-chan *api.Window {
	signals, sizes := make(chan os.Signal, 1), make(chan *api.Window)
	signal.Notify(signals, syscall.SIGWINCH)
	go func() {
		defer signal.Stop(signals)
		for {
			select {
			case <-signals:
			case <-ctx.Done():
				return
			}
			select {
			case sizes <- a.window():
			case <-ctx.Done():
			}
		}
	}()
	return sizes
}
