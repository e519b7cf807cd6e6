// Package isolation runs attempts in sandboxes that outlive the agent.
//
// A Host makes sandboxes ahead of need. Each is a set of namespaces whose PID 1 is rung-init, which gives every
// attempt a fresh cgroup, keeps its logs and records its outcome. The life of an attempt is Host.Start, then
// Attempt.Done, Attempt.Release and Attempt.Forget. After a restart, Open returns all that were not forgotten.
package isolation

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation/device"
	"github.com/rung/rung/isolation/gangnet"
	"github.com/rung/rung/isolation/internal/cgroup"
	"github.com/rung/rung/isolation/internal/wire"
)

// Paths that are the same inside every sandbox.
const (
	TaskDir   = wire.TaskDir
	WorkDir   = wire.WorkDir
	InDir     = wire.InDir
	OutDir    = wire.OutDir
	TempDir   = wire.TempDir
	SharedDir = wire.SharedDir
)

// DefaultPath is the PATH of a task that is given no other.
const DefaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Spec describes an attempt.
type Spec struct {
	// Key names the attempt on this host, and its entry in the log directory. It must be a plain file name.
	Key string
	// Job lets attempts with the same value use one sandbox in turn. Empty means no reuse.
	Job string
	// Last says that no further attempt of the job is expected, so the sandbox need not wait for one.
	Last bool
	// User lets the attempt's init build a new sandbox for another attempt with the same value. Empty means that it ends.
	User string
	// As is who the attempt runs as. Nil means the shared account.
	As *Person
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
	Fence Fence
	// Gang, if set, has the only tasks that may reach the attempt's ports.
	Gang *gangnet.Gang
	// Reserve runs the attempt in the cleanup reserve, and not in the room for work.
	Reserve bool
	// Pids limits processes and threads. Zero means DefaultPids.
	Pids int
	// Disk is the work disk that takes what the attempt writes. Empty means the Host's own directory.
	Disk string
	// DiskLimit holds only where the Host HasQuotas. Zero is none.
	DiskLimit resource.Bytes
	// TimeLimit is zero for none.
	TimeLimit time.Duration
	// Grace is the time between TERM and KILL.
	Grace time.Duration
	// Lease is nil for an attempt that is never paused.
	Lease *Lease

	// LogCap bounds both streams together. Zero means DefaultLogCap.
	LogCap resource.Bytes
	// Attached gives the task a standard input, and blocks it rather than drop output that Ack has not covered.
	Attached bool

	Files []File
	// In is a host directory to show read-only at InDir. Without one, InDir is empty.
	In string
	// JobDir is a path from Host.MakeJobDir, to show writable at JobDir.
	JobDir string
	Mounts []Mount
	// Rules close host paths to the attempt, in the host runtime's view and beneath its mounts.
	Rules []Rule
	// Image is the attempt's root. Nil means the host's files.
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
	// Name is relative to the work directory, or begins with Beside. A name with a slash prevents the reuse of the sandbox.
	Name string
}

// A File is shown in TaskDir, and so outside the work directory, if its name is Beside and then PreviousName or a path
// under OriginalsName.
const (
	Beside        = "../"
	PreviousName  = "previous"
	OriginalsName = "files"
)

// Mount is a host path that the admin allows, shown at the same path.
type Mount struct {
	Path string
	// Allowed is the admin's entry that covers Path. No symbolic link may lead out of it. Empty means Path.
	Allowed  string
	Writable bool
	// Group is a supplementary group for the task, or zero.
	Group uint32
}

// Rule says whether an attempt may read a host path. The longest rule decides, and a path that has none is open.
type Rule = wire.Rule

// Image is an unpacked OCI image.
type Image struct {
	// Root is its root file system. The attempt may change what the account may write, and does so in a layer of its own.
	// The Host keeps a small base layer beside Root, so Root's parent must belong to the image alone.
	Root string
}

func (s Spec) check() error {
	switch {
	case s.Key == "" || s.Key[0] == '.' || strings.ContainsRune(s.Key, '/'):
		return fmt.Errorf("the key %q is not a plain file name", s.Key)
	case len(s.Argv) == 0:
		return errors.New("there is no command")
	case s.Room.CPU <= 0 || s.Room.Memory <= 0:
		return fmt.Errorf("%s is no room to run in", s.Room)
	}
	for _, file := range s.Files {
		name := file.Name
		if rest, beside := strings.CutPrefix(name, Beside); beside && (rest == PreviousName || strings.HasPrefix(rest, OriginalsName+"/")) {
			name = rest
		}
		if !filepath.IsLocal(name) || path.Clean(name) != name || name == "." {
			return fmt.Errorf("the file %q does not lie in the work directory", file.Name)
		}
	}
	for _, mount := range s.Mounts {
		if !path.IsAbs(mount.Path) {
			return fmt.Errorf("the mount %q is not an absolute path", mount.Path)
		}
	}
	return s.As.check()
}

func (s Spec) limits() cgroup.Limits {
	// Below these a launch itself does not fit, and the kernel takes no more pids than it can number.
	const minMemory, minPids, maxPids = resource.MiB, 2, 4 << 20
	return cgroup.Limits{
		Millicores: int64(s.Room.CPU), Burst: s.Burst, Memory: int64(max(s.Room.Memory, minMemory)),
		Pids: min(max(cmp.Or(s.Pids, DefaultPids), minPids), maxPids),
	}
}

func (s Spec) dir() string {
	if path.IsAbs(s.Dir) {
		return s.Dir
	}
	return path.Join(WorkDir, s.Dir)
}

// view is what the attempt adds to its sandbox. Init has a current directory of its own, so paths are made absolute.
func (s Spec) view() (*wire.View, error) {
	var failed error
	absolute := func(name string) string {
		name, err := filepath.Abs(name)
		failed = errors.Join(failed, err)
		return name
	}
	view := &wire.View{Rules: s.Rules, JobDir: s.JobDir}
	if s.In != "" {
		view.In = absolute(s.In)
	}
	for _, file := range s.Files {
		view.Files = append(view.Files, wire.File{Source: absolute(file.Source), Name: file.Name})
	}
	for _, mount := range s.Mounts {
		mount.Path, mount.Allowed = path.Clean(mount.Path), path.Clean(cmp.Or(mount.Allowed, mount.Path))
		view.Mounts = append(view.Mounts, wire.Mount(mount))
	}
	// A wider mount comes first, or it would cover the narrower.
	slices.SortStableFunc(view.Mounts, func(a, b wire.Mount) int { return len(a.Path) - len(b.Path) })
	if len(s.Fence.Devices) > 0 {
		var err error
		view.Devices, err = device.Needs(s.Fence.Devices)
		failed = errors.Join(failed, err)
	}
	if s.Image != nil {
		root := absolute(s.Image.Root)
		view.Image = &wire.Image{Root: root, Base: root + baseSuffix}
	}
	return view, failed
}
