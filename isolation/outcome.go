package isolation

import (
	"syscall"
	"time"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/tasklog"
)

// Cause says why an attempt ended.
type Cause string

// The causes. Only NodeFault and Lost are not the task's own doing, or its owner's.
const (
	// Exited means that the command ended by itself, with any code or signal.
	Exited Cause = "exited"
	// OutOfMemory means that the kernel killed a process at the task's own limit, and the command failed.
	OutOfMemory Cause = "out-of-memory"
	// HostOutOfMemory is the same below the task's limit: the node's room or the host itself ran out.
	HostOutOfMemory Cause = "host-out-of-memory"
	// PidsLimit means that a fork was refused, and the command failed.
	PidsLimit Cause = "pids-limit"
	TimeLimit Cause = "time-limit"
	Stopped   Cause = "stopped"
	// CannotStart means a command, directory or mount that is missing or not permitted.
	CannotStart Cause = "cannot-start"
	// NodeFault means that the sandbox could not be made, or that its init was killed.
	NodeFault Cause = "node-fault"
	// Lost means that a restarted agent found neither the attempt nor its outcome, as after a reboot.
	Lost Cause = "lost"
)

// Outcome is how an attempt ended.
type Outcome struct {
	Cause Cause
	// Reason is a sentence for the user. It is empty on success.
	Reason string
	// ExitCode is as a shell gives it: 128 plus the signal, 127 or 126 for CannotStart. It is -1 if unknown.
	ExitCode int
	Signal   syscall.Signal
	// Started is zero if the command is not known to have started.
	Started, Ended time.Time

	CPU, Throttled time.Duration
	PeakMemory     resource.Bytes
	// Written counts each stream's bytes, dropped ones included.
	Written tasklog.Sizes
	// LogError says why the log is incomplete, as on a full disk. It is empty if the log is whole.
	LogError string
}

// Succeeded reports whether the command ended by itself with code 0.
func (o Outcome) Succeeded() bool { return o.Cause == Exited && o.ExitCode == 0 }
