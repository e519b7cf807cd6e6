// Package health lets a daemon look after itself. A Monitor runs the checks, tells its owner at once
// when its health changes, sends the alerts, and serves the local endpoint.
package health

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rung/rung/health/janitor"
	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/resource"
)

// Daemon is the kind of process that a Monitor looks after.
type Daemon string

// An Agent has its root disk, memory and pids checked without asking. An RM has only what its Options list.
const (
	Agent Daemon = "agent"
	RM    Daemon = "rm"
)

// Options are what a daemon tells its Monitor. All but Daemon and Name may be left out.
// The funcs are called from the Monitor's goroutines, with no lock held, and may be called before Start returns.
type Options struct {
	Daemon Daemon
	Name   string
	// Disks are the directories that the daemon writes to.
	Disks []Disk
	// Janitor brings the disk "logs" and the checks of the log directory, and is swept at each interval.
	Janitor *janitor.Janitor
	// Mounts are the first allowed mounts. SetMounts changes them.
	Mounts []Mount
	Checks []Check
	// OnChange is called whenever the set of checks that fail or warn, or a disk's traits change, one call at a time, with the latest status.
	OnChange func(Status)
	// LargestTasks gives the disk use of running tasks, in any order, for an alert about a disk.
	LargestTasks func() []TaskUsage
	// Lanes is called for each request to the endpoint.
	Lanes func() []report.Lane
	// Restrictions is too, and gives what the RM last said of the node.
	Restrictions func() []report.Restriction
	// Metrics are served beside the Monitor's own.
	Metrics prometheus.Gatherer
	Log     *slog.Logger
}

// Disk is a directory whose disk must have room and take writes.
type Disk struct {
	// Name gives the codes: disk.NAME.space, disk.NAME.inodes and disk.NAME.write.
	Name string
	Dir  string
	// Free, if set, is asked to drop about that much cache when the disk nears its threshold.
	Free func(ctx context.Context, want resource.Bytes)
	// Ready marks a disk that tasks write to. It is called before each probe, and its error fails the probe.
	Ready func() (Traits, error)
	// Optional marks one of several. It is left out when it fails, and the daemon is unhealthy only if too few remain.
	Optional bool
}

// Mount is a host path that tasks may ask for.
type Mount struct {
	Path     string
	Writable bool
}

// Check is a further check of the daemon's own.
type Check struct {
	Code string
	// Probe's error is shown as the sentence that says what is wrong. Tasks can read it.
	Probe func(context.Context) error
	// Advice says what to do when the check fails.
	Advice string
	// Every and Deadline are the configured interval and timeout if they are 0.
	// A check that fails is tried again within ten seconds.
	Every, Deadline time.Duration
	// WarnOnly makes a failure information, which stops no work and sends no alert.
	WarnOnly bool
	// Devices marks the check of the node's devices, without which it takes other work.
	Devices bool
}

// TaskUsage is how much disk one task holds.
type TaskUsage struct {
	Task  string
	Bytes resource.Bytes
}

// Status is the checks that fail or warn.
type Status struct {
	Failing, Warnings []report.Check
	// Disks are those that tasks write to.
	Disks []report.Disk
}

// Healthy reports whether the daemon may take work. A bad mount or one bad disk does not make it unhealthy.
func (s Status) Healthy() bool {
	return !slices.ContainsFunc(s.Failing, func(check report.Check) bool { return !check.Partial() })
}

// BadMounts are the allowed mounts that no new task should be given.
func (s Status) BadMounts() []string {
	var paths []string
	for _, check := range s.Failing {
		if check.Mount != "" {
			paths = append(paths, check.Mount)
		}
	}
	return paths
}

// Reason says in one line why the daemon is unhealthy, and is empty if it is not.
func (s Status) Reason() string {
	var reasons []string
	for _, check := range s.Failing {
		if !check.Partial() && !slices.Contains(reasons, check.Message) {
			reasons = append(reasons, check.Message)
		}
	}
	return strings.Join(reasons, "; ")
}

func (s Status) titles() []string {
	titles := make([]string, len(s.Failing))
	for i, check := range s.Failing {
		titles[i] = check.Title()
	}
	return titles
}
