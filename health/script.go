package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os/exec"
	"strings"
	"time"

	"github.com/rung/rung/internal/child"
)

// The styles of script.
const (
	hadoop = "hadoop"
	nagios = "nagios"
)

const (
	defaultScriptTime = 30 * time.Second
	// hadoopScriptTime is the default of yarn.nodemanager.health-checker.script.timeout-ms.
	hadoopScriptTime = 20 * time.Minute
)

func (s Script) check() check {
	limit := defaultScriptTime
	if strings.EqualFold(s.Style, hadoop) {
		limit = hadoopScriptTime
	}
	return check{
		code: "script." + s.Name, subject: "the script " + s.Name, probe: s.probe,
		hungAdvice: "Run it by hand to see what it waits for, or raise its timeout.",
		every:      cmp.Or(s.Interval, defaultScriptTime), deadline: cmp.Or(s.Timeout, limit),
	}
}

// probe shows neither the command nor its standard error, since tasks can read the endpoint.
func (s Script) probe(ctx context.Context, _ bool) reading {
	first, errorLine := &child.FirstLine{}, &child.FirstLine{Prefix: "ERROR"}
	cmd := child.Command(ctx, s.Command)
	cmd.Stdout = io.MultiWriter(first, errorLine)
	err := child.Run(cmd)
	if cmd.ProcessState == nil {
		if cause, ok := errors.AsType[*fs.PathError](err); ok {
			err = cause.Err
		} else if cause, ok := errors.AsType[*exec.Error](err); ok {
			err = cause.Err
		}
		return passed("cannot run", "").fail(fmt.Sprintf("cannot run the script %s: %v", s.Name, err), unrunnableAdvice)
	}
	return s.judge(cmd.ProcessState.ExitCode(), first.String(), errorLine.String())
}

const unrunnableAdvice = "See that its command in health.scripts has a full path and may be executed, and that its lines do not end in CRLF."

// judge takes -1 as the exit code of a script that a signal ended.
func (s Script) judge(exit int, firstLine, errorLine string) reading {
	const nagiosWarning, nagiosUnknown, cannotExecute, notFound = 1, 3, 126, 127
	style := strings.ToLower(s.Style)
	threshold := map[string]string{hadoop: "a line starts with ERROR", nagios: "exit 2", "": "exit 2, or a line starts with ERROR"}[style]
	r := passed(fmt.Sprint("exit ", exit), threshold)
	advice := "Mend what it reports. Its next pass clears this."
	said := fmt.Sprintf("the script %s ended with exit code %d", s.Name, exit)
	if summary, _, _ := strings.Cut(firstLine, "|"); summary != "" { // Nagios puts figures for graphs after the bar.
		said = fmt.Sprintf("the script %s says: %s", s.Name, strings.TrimSpace(summary))
	}
	switch {
	case errorLine != "" && style != nagios:
		return r.fail(fmt.Sprintf("the script %s says: %s", s.Name, errorLine), advice)
	case exit == cannotExecute || exit == notFound:
		return r.fail(fmt.Sprintf("the script %s could not run a command (exit code %d)", s.Name, exit), unrunnableAdvice)
	case exit < 0:
		return r.fail(fmt.Sprintf("the script %s was ended by a signal", s.Name), "Run it by hand to see why.")
	case exit == 0 || style == hadoop: // Hadoop ignores the exit code, and its scripts rely on that.
		return r
	case exit == nagiosWarning || exit == nagiosUnknown:
		return r.warn(said, advice)
	}
	return r.fail(said, advice)
}
