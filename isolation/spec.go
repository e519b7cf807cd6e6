// Package isolation runs attempts in sandboxes that outlive the agent.
//
// A Host makes sandboxes ahead of need. Each is a set of namespaces whose PID 1 is rung-init, which gives every
// attempt a fresh cgroup, keeps its logs and records its outcome. The life of an attempt is Host.Start, then
// Attempt.Done, Attempt.Release and Attempt.Forget. After a restart, Open returns all that were not forgotten.
package isolation

import (
	"time"

	"github.com/rung/rung/internal/resource"
)

// Paths that are the same inside every sandbox.
const (
	WorkDir   = "/run/task/work"
	InDir     = "/run/task/in"
	OutDir    = "/run/task/out"
	TempDir   = "/tmp"
	SharedDir = "/run/rung"
)

// Spec describes an attempt.
type Spec struct {
	// Key names the attempt on this host, and its entry in the log directory. It must be a plain file name.
	Key string
	// Job lets attempts with the same value use one sandbox in turn. Empty means no reuse.
	Job string
	// Note is the caller's own. It is saved before the launch and comes back after a restart.
	Note []byte

	// Argv[0] is looked up in Env's PATH, inside the sandbox.
	Argv []string
	// Env is the whole environment, as KEY=VALUE. Of two equal keys the later counts.
	Env []string
	// Dir is where the command starts. Empty means WorkDir, and a relative path is taken from there.
	Dir string

	Room resource.Room
	// Burst lets the attempt use idle CPU beyond Room.CPU.
	Burst bool
	// Reserve runs the attempt in the cleanup reserve, and not in the room for work.
	Reserve bool
	// Pids limits processes and threads. Zero means DefaultPids.
	Pids int
	// TimeLimit is zero for none.
	TimeLimit time.Duration
	// Grace is the time between TERM and KILL.
	Grace time.Duration

	// LogCap bounds both streams together. Zero means DefaultLogCap.
	LogCap resource.Bytes
	// Attached gives the task a standard input, and blocks it rather than drop output that Ack has not covered.
	Attached bool

	Files []File
	// In is a host directory to show read-only at InDir. Without one, InDir is empty.
	In     string
	Mounts []Mount
	// Image selects the OCI runtime. Nil means the host runtime.
	Image *Image
}

// Defaults for a Spec's zero values.
const (
	DefaultPids   = 4096
	DefaultLogCap = 100 * resource.MiB
)

// File is a host file or directory shown read-only in the work directory. The account must be able to read it,
// but needs no access to its parents.
type File struct {
	Source string
	// Name is relative to the work directory. A name with a slash prevents the reuse of the sandbox.
	Name string
}

// Mount is a host path that the admin allows, shown at the same path.
type Mount struct {
	Path string
	// Allowed is the admin's entry that covers Path. No symbolic link may lead out of it. Empty means Path.
	Allowed  string
	Writable bool
	// Group is a supplementary group for the task, or zero.
	Group uint32
}

// Image is an unpacked OCI image.
type Image struct {
	// Root is its root file system, which is never written to.
	Root string
	// Env is the image's own environment. Spec.Env overrides it.
	Env []string
}
