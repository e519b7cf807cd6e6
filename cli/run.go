package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/cli/stream"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/jobspec"
)

const interrupted = exitCode(exitSignal + syscall.SIGINT)

// runOptions say how a job that is run is shown.
type runOptions struct {
	quiet, noStdin, label bool
	// pty says that the job's command is one of package terminal.
	pty bool
	// get is where its outputs are to be written, if anywhere.
	get string
	// fromFile says that the job comes from a job file, and is not a command or a script.
	fromFile bool
	// onlyLogs says that what the tasks print is no part of the result.
	onlyLogs bool
	// submitted, if set, is given the job's number.
	submitted *uint64
}

// likeLocal reports whether the job is one task from the command line, which behaves like a local command.
func (o runOptions) likeLocal(spec *api.JobSpec) bool { return spec.Attached && !o.fromFile }

func (a *app) runCommand() *cobra.Command {
	var options runOptions
	command := &cobra.Command{
		Use:   "run [flags] [FILE | -- COMMAND...]",
		Short: "Run a job, show its output, and wait for it",
		Long: `Run a command, a script that begins with #!, or a job file.

One task behaves like a local command: it reads your standard input, and its bytes pass through unchanged.
With several tasks, their lines are shown as they come. Ctrl-C cancels the job and waits for its cleanup.

The exit code is 0 if the job succeeded and all of its output reached you. If the job did not succeed, a command or
script gives the code of its first task to fail, and anything else gives 1. If Rung itself failed, refused the job
or could not deliver all of the output, the code is 125.

With --pty the command has a terminal, which takes Ctrl-C and Ctrl-Z itself. With no command, that is a shell.`,
		Example: `  rung run -- hostname
  rung run --memory 4GiB -- sort < big.txt > sorted.txt
  ls /data/*.log | rung run --each - --mount /data:rw -- sh -c 'gzip "$RUNG_ITEM"'
  rung run --pty --cpu 4 --memory 8GiB
  rung run --get results job.yaml`,
		SuggestFor:  []string{"srun"},
		Annotations: map[string]string{passesOn: ""},
	}
	flags := a.addJobFlags(command)
	command.Flags().BoolVarP(&options.noStdin, "no-stdin", "n", false, "leave standard input unread")
	command.Flags().BoolVar(&options.pty, "pty", false, "give the command a terminal; with no command, start a shell")
	command.Flags().StringVar(&options.get, "get", "", "write the outputs to `DIR`/STAGE/INDEX/ when the job ends")
	command.Flags().BoolVarP(&options.quiet, "quiet", "q", false, "show no progress")
	command.Flags().BoolVar(&options.label, "label", a.stdout.Terminal, "begin each line of an array with its task's name (the default on a terminal)")
	command.Flags().Lookup("label").DefValue = "false"
	command.RunE = a.online(func(ctx context.Context, c *client.Client, args []string) error {
		read := flags.submission
		if options.pty && options.noStdin {
			return misuse("--pty needs your keys, and --no-stdin withholds them; keep one")
		} else if options.pty {
			read = flags.atTerminal
		}
		s, fromFile, err := read(ctx, c, args)
		if err == nil && command.Flags().Changed("get") {
			err = prepareGet(options.get)
		}
		if err != nil {
			return err
		}
		options.fromFile = fromFile
		return a.run(ctx, c, s, options)
	})
	return command
}

// run submits a job that has been checked, shows it until it ends, and cancels it if it can no longer be shown.
func (a *app) run(ctx context.Context, c *client.Client, s *client.Submission, options runOptions) error {
	s.Spec.Attached = jobspec.Attachable(s.Spec)
	if err := c.UploadFiles(ctx, s); err != nil {
		return err
	}
	r := &runner{app: a, client: c, stops: make(chan error, 1)}
	signals := make(chan os.Signal, 2)
	r.catch(signals)
	defer signal.Stop(signals)
	ctx, leave := context.WithCancelCause(ctx)
	defer leave(nil)
	go r.relay(ctx, signals, leave)
	reply, err := a.submit(ctx, c, s)
	if err != nil {
		return err
	}
	r.job = reply.Job
	if options.submitted != nil {
		*options.submitted = r.job
	}
	var failure error
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		failure = r.show(ctx, s.Spec, options)
	}()
	var stopped error
	select {
	case <-shown:
		err = failure
		if len(r.stops) > 0 {
			stopped = <-r.stops
		} else if r.ended == nil {
			a.console.Note(fmt.Sprintf("job %d may still be running; `rung status %[1]d` tells", r.job))
		}
	case stopped = <-r.stops:
		r.cancel(ctx, stopped, shown)
	}
	if err := cmp.Or(stopped, err); err != nil {
		return err
	}
	return r.conclude(ctx, s.Spec, options).exit()
}

// A runner is one `rung run`.
type runner struct {
	*app
	client *client.Client
	job    uint64
	ended  *api.Job
	logs   *stream.Logs
	// stops holds the first reason to cancel the job: a signal, or a failure to pass its output on.
	stops chan error
}

func (r *runner) catch(signals chan os.Signal) {
	for _, ending := range []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		if ending != syscall.SIGHUP || !signal.Ignored(ending) { // As under nohup.
			signal.Notify(signals, ending)
		}
	}
	// A closed pipe, and a read of the terminal from the background, then give errors that can be acted on.
	signal.Ignore(syscall.SIGPIPE, syscall.SIGTTIN)
}

// relay makes the first signal cancel the job, and the second end the wait for it.
func (r *runner) relay(ctx context.Context, signals <-chan os.Signal, leave context.CancelCauseFunc) {
	var first time.Time
	for {
		select {
		case caught := <-signals:
			number, _ := caught.(syscall.Signal)
			if code := exitCode(exitSignal + number); first.IsZero() {
				first = time.Now()
				r.stop(code)
			} else if time.Since(first) > 100*time.Millisecond { // timeout(1) and sudo deliver one signal twice.
				leave(code)
			}
		case <-ctx.Done():
			return
		}
	}
}

func (r *runner) stop(why error) {
	if errors.Is(why, syscall.EPIPE) {
		why = exitCode(exitSignal + syscall.SIGPIPE)
	}
	select {
	case r.stops <- why:
	default:
	}
}

// cancel cancels the job and waits until it has been shown to its end.
func (r *runner) cancel(ctx context.Context, why error, shown <-chan struct{}) {
	_, err := r.client.Cancel(ctx, &api.CancelRequest{Job: r.job})
	if err != nil && ctx.Err() == nil {
		if job, unknown := r.client.Job(ctx, r.job); unknown != nil || !job.State.Ended() {
			r.console.Note(fmt.Sprintf("cannot cancel job %d: %v", r.job, err))
			return
		}
	}
	if err == nil && errors.Is(why, interrupted) {
		// If nobody reads stderr, the note blocks. A second Ctrl-C must still work then.
		go r.console.Note(fmt.Sprintf("job %d is cancelled; waiting for it to stop and clean up (Ctrl-C again to leave now)", r.job))
	}
	select {
	case <-shown:
	case <-ctx.Done():
		if err != nil {
			r.console.Note(fmt.Sprintf("job %d was not cancelled; use `rung cancel %[1]d`", r.job))
		}
	}
}

func (r *runner) show(ctx context.Context, spec *api.JobSpec, options runOptions) (err error) {
	progress := r.startProgress(ctx, r.client, r.job, progressStyle{
		silent: options.quiet, bar: !spec.Attached, lines: !options.likeLocal(spec),
	})
	defer progress.stop()
	oneAtATime := map[string]bool{}
	for _, stage := range spec.Stages {
		oneAtATime[stage.Name] = stage.MaxRunning == 1
	}
	r.logs = stream.NewLogs(r.console, r.client, stream.Options{
		Stdout: true, Stderr: true, Label: options.label, Follow: true, OneAtATime: oneAtATime, Failed: r.stop,
		// What the task writes to stdout is the answer, and a cleanup's chatter must not end up in it.
		Aside: options.likeLocal(spec),
	})
	var held *stream.Attached
	if spec.Attached {
		keyboard := stream.Piped
		if options.pty {
			keyboard = stream.AtTerminal
		} else if options.noStdin {
			keyboard = stream.Unread
		}
		held = stream.NewAttached(r.console, r.client, keyboard, r.stop)
		defer held.Close()
	}
	r.ended, err = r.client.Follow(ctx, r.job, client.Follower{
		Changed: progress.update,
		Attempt: func(stage *api.Stage, task *api.Task, attempt *api.Attempt) error {
			if held != nil && stage.Kind == api.StageKind_STAGE_KIND_WORK {
				r.logs.Wait()
				held.Hold(ctx, task, attempt)
			} else {
				r.logs.Start(ctx, stage, task, attempt)
			}
			return nil
		},
	})
	if err == nil {
		r.logs.Wait()
	}
	return err
}
