package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rung/rung/api"
)

const (
	exitFailure = 1
	exitUsage   = 2
	// exitTimeout and exitOwn are those of timeout(1).
	exitTimeout = 124
	exitOwn     = 125
	// exitSignal plus a signal's number is how a shell shows death by it.
	exitSignal = 128
)

// passesOn marks a command that exits with a task's or a job's code. Its own failures give exitOwn, so that a script
// can tell the two apart.
const passesOn = "passes-on-exit-code"

// exitCode is the error of a command that has already printed its messages, and has only to exit.
type exitCode int

func (e exitCode) Error() string { return fmt.Sprintf("exit code %d", int(e)) }

// An outcome is all that the exit code of `rung run` and `rung wait` depends on, once the job has ended.
type outcome struct {
	state api.State
	// commandCode is the exit code of the first task to fail, if the job is a command from the command line.
	commandCode int32
	// incomplete says that some output that was asked for has not reached the user whole.
	incomplete bool
}

// exit is the one rule. A job that succeeded gives 0 if all of its output has arrived, and otherwise 125, like any
// other failure of Rung's own. A job that did not succeed gives its command's exit code if there is one, and otherwise 1.
func (o outcome) exit() error {
	switch {
	case o.state == api.State_STATE_SUCCEEDED && !o.incomplete:
		return nil
	case o.state == api.State_STATE_SUCCEEDED:
		return exitCode(exitOwn)
	case o.commandCode > 0:
		return exitCode(o.commandCode)
	default:
		return exitCode(exitFailure)
	}
}

// usageError is a fault in the command line.
type usageError struct{ error }

func misuse(message string) error { return usageError{errors.New(message)} }

func (a *app) exit(command *cobra.Command, err error) int {
	if code, said := errors.AsType[exitCode](err); said || err == nil {
		return int(code)
	}
	code, lines := exitFailure, []string{err.Error()}
	if !a.began { // Cobra's suggestions take several lines.
		lines = strings.Split(strings.TrimSpace(strings.ReplaceAll(err.Error(), "\t", "  ")), "\n")
	}
	if _, usage := errors.AsType[usageError](err); usage || !a.began {
		code, lines = exitUsage, append(lines, fmt.Sprintf("See `%s --help`.", command.CommandPath()))
	}
	a.console.Note(lines[0], lines[1:]...)
	if _, reserved := command.Annotations[passesOn]; reserved {
		return exitOwn
	}
	return code
}

// takes accepts from least to most arguments. A negative most is no limit.
func takes(least, most int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		usage := command.Root().Name() + " " + command.Use
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing; write: %s", usage)
		case most >= 0 && len(args) > most:
			return fmt.Errorf("%.60q is one argument too many; write: %s", args[most], usage)
		}
		return nil
	}
}

func suggestFlag(command *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		cause := invalid.Unwrap()
		if errors.Is(cause, strconv.ErrSyntax) || errors.Is(cause, strconv.ErrRange) {
			cause = fmt.Errorf("expected %s but found %.60q", expected(invalid.GetFlag().Value.Type()), invalid.GetValue())
		}
		return fmt.Errorf("--%s: %w", invalid.GetFlag().Name, cause)
	}
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if !ok {
		return err
	}
	nearest, least, written := "", 3, fmt.Sprintf("%.40s", unknown.GetSpecifiedName())
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		distance := levenshtein.ComputeDistance(written, flag.Name)
		if strings.HasPrefix(flag.Name, written) || strings.HasPrefix(written, flag.Name) {
			distance = 1
		}
		if distance < least && len(written) > 1 {
			nearest, least = flag.Name, distance
		}
	})
	switch {
	case nearest != "":
		return fmt.Errorf("%w; did you mean --%s?", err, nearest)
	case strings.Contains(command.Use, "-- COMMAND"):
		return fmt.Errorf("%w; if it belongs to your command, put -- before the command", err)
	}
	return err
}

func expected(flagType string) string {
	switch {
	case flagType == "bool":
		return "true or false"
	case strings.HasPrefix(flagType, "uint"):
		return "a whole number from 0 to 4294967295"
	}
	return "a whole number"
}
