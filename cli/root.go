// Package cli holds the commands of `rung`. What was asked for goes to stdout, and Rung's own messages to stderr.
//
// A command is a method of app that returns a cobra.Command, and has one line in root.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/cli/console"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/version"
)

// app is what the commands share.
type app struct {
	console        *console.Console
	stdout, stderr *console.Screen
	// out is stdout for tables and JSON. It is flushed before a note, and when the command ends.
	out  *bufio.Writer
	addr string
	json bool
	// began says that the command line was understood, so that an error is not one of usage.
	began bool
}

func newApp() *app {
	c := console.New(os.Stdout, os.Stderr)
	return &app{console: c, stdout: c.Stdout, stderr: c.Stderr, out: bufio.NewWriterSize(os.Stdout, 64<<10)}
}

// Main runs one command and returns its exit code.
func Main(args []string) int {
	a := newApp()
	root := a.root()
	root.SetArgs(respell(root, args))
	command, err := root.ExecuteC()
	// A network file system may report a failed write only at the close.
	return a.exit(command, cmp.Or(err, a.out.Flush(), os.Stdout.Close()))
}

func (a *app) root() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "rung",
		Short: "Run batch work on a cluster",
		Long: `Rung runs batch work on a cluster. A job has an optional setup, stages that run in order, and an optional
cleanup. A stage is an array of tasks, and each try of a task on a node is an attempt.`,
		Example: `  rung run -- hostname
  rung submit --count 100 --memory 256MiB --file sim.py -- python3 sim.py
  rung run job.yaml`,
		Version:           version.String(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		DisableAutoGenTag: true,
		PersistentPreRun:  func(*cobra.Command, []string) { a.began = true },
	}
	root.PersistentFlags().StringVar(&a.addr, "addr", "",
		"the RM's `address`: a socket's path or HOST:PORT, or several with commas (default $RUNG_ADDR, then the saved login, then "+api.DefaultSocket+")")
	root.SetFlagErrorFunc(suggestFlag)
	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	group("Run jobs",
		a.runCommand(),
		a.submitCommand(),
		a.waitCommand(),
		a.cancelCommand(),
		a.holdCommand(),
		a.releaseCommand(),
		a.updateCommand(),
		a.deleteCommand(),
		a.retryCommand(),
		a.scaleCommand(),
		a.addCommand(),
		a.validateCommand(),
	)
	group("Run frameworks",
		a.yarnCommand(),
		a.slurmCommand(),
		a.mpirunCommand(),
		a.streamingCommand(),
		a.rshCommand(),
		a.poolCommand(),
	)
	group("Look at jobs",
		a.jobsCommand(),
		a.statusCommand(),
		a.logsCommand(),
		a.getCommand(), a.outputsCommand(),
		a.whyCommand(),
		a.execCommand(),
		a.forwardCommand(),
	)
	group("Look at the cluster",
		a.topCommand(),
		a.uiCommand(),
		a.nodesCommand(),
		a.queuesCommand(),
		a.usageCommand(),
		a.racksCommand(),
		a.clusterCommand(),
		a.healthCommand(),
	)
	group("Manage the cluster",
		a.drainCommand(),
		a.resumeCommand(),
		a.pardonCommand(),
		a.forgetCommand(),
		a.failoverCommand(),
		a.backupCommand(),
	)
	group("Grant and get access",
		a.loginCommand(),
		a.logoutCommand(),
		a.tokenCommand(),
		a.credentialsCommand(),
		a.revokeCommand(),
		a.blockCommand(),
		a.unblockCommand(),
	)
	root.AddCommand(a.yarnWorkerCommand(), a.schemaCommand(), a.versionCommand(), manCommand(), a.streamingTaskCommand(), connectPageCommand(),
		forwardTaskCommand())
	return root
}

func (a *app) dial() (*client.Client, error) {
	return client.Dial(client.Options{Addr: a.addr, Waiting: func(err error) { a.console.Remind(err.Error() + "; waiting") }})
}

// online makes a command's body of a function that needs the RM.
func (a *app) online(body func(context.Context, *client.Client, []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		c, err := a.dial()
		if err != nil {
			return err
		}
		defer c.Close()
		return body(command.Context(), c, args)
	}
}

// onJob is online for a command whose first argument is a job. The body gets the others.
func (a *app) onJob(body func(context.Context, *client.Client, uint64, []string) error) func(*cobra.Command, []string) error {
	return a.online(func(ctx context.Context, c *client.Client, args []string) error {
		job, err := client.ParseJob(args[0])
		if err != nil {
			return usageError{err}
		}
		return body(ctx, c, job, args[1:])
	})
}

// collectSeldom suits a command whose heap holds little but a page of a listing, and would be collected after each.
func collectSeldom() { debug.SetGCPercent(400) }

// withJSON gives a command the flag --json.
func (a *app) withJSON(command *cobra.Command) *cobra.Command {
	command.Flags().BoolVar(&a.json, "json", false, "print JSON")
	return command
}

// line prints a line of a command's answer. A failure to write shows when out is flushed.
func (a *app) line(text string) { _, _ = fmt.Fprintln(a.out, text) }

// note is console.Note for the goroutine that owns out.
func (a *app) note(text string, more ...string) {
	_ = a.out.Flush() // The error stays, for Main.
	a.console.Note(text, more...)
}
