// Package wire is the contract between the agent and rung-init: the messages on a sandbox's socket, the record
// of an attempt, and the layout of a sandbox's directory. An init may be older than the agent that speaks to it.
package wire

import (
	"errors"
	"syscall"
	"time"

	"github.com/rung/rung/internal/tasklog"
	"github.com/rung/rung/isolation/internal/cgroup"
)

// Version numbers the messages and the records. Adding a field that an older reader may ignore needs no new one.
const Version = 1

// Names in a sandbox's directory.
const (
	// Task is shown as one mount, so that a file can be renamed from Work into Out.
	Task    = "task"
	Work    = Task + "/work"
	In      = Task + "/in"
	Out     = Task + "/out"
	Temp    = "tmp"
	VarTemp = "vartmp"
	Socket  = "socket"
	// Retired is left by an init that exited with the outcome of every attempt that it started on disk.
	Retired = "retired"
)

// Paths inside a sandbox.
const (
	TaskDir    = "/run/task"
	WorkDir    = TaskDir + "/work"
	InDir      = TaskDir + "/in"
	OutDir     = TaskDir + "/out"
	JobDir     = TaskDir + "/job"
	TempDir    = "/tmp"
	VarTempDir = "/var/tmp"
	SharedDir  = "/run/rung"
)

// TaskDirMode is the mode of Work and Out, which the account owns.
const TaskDirMode = 0o755

// Where init finds its listening socket, and the agent's mount namespace.
const (
	ListenerFD   = 3
	HostMountsFD = 4
)

// Hello opens every connection. One with neither Exec nor Stdin controls the sandbox, and Requests follow it.
type Hello struct {
	Version int
	// Key names the attempt that Exec or Stdin is for.
	Key string `json:",omitempty"`
	// Setup comes once, on the first connection.
	Setup *Setup `json:",omitempty"`
	// Exec is answered with the command's streams, and then an Exit.
	Exec *Exec `json:",omitempty"`
	// Stdin is followed by Inputs, each answered with a Taken.
	Stdin bool `json:",omitempty"`
}

// Setup is what a sandbox needs before it has an attempt.
type Setup struct {
	Account Account
	Hide    []string
	Shared  string
	// Automounts says that the host has some that the host runtime should follow.
	Automounts bool `json:",omitempty"`
	// Filter is a compiled seccomp program.
	Filter []byte
	// Home is init's own cgroup.
	Home cgroup.Group
}

// Account is who tasks run as.
type Account struct {
	Name     string
	UID, GID uint32
	// Person is nil for the account that tasks share.
	Person *Person `json:",omitempty"`
}

// Person is what a user's own account has besides.
type Person struct {
	Home   string
	Groups []Group
	// SharedUID is that of the account that other tasks share.
	SharedUID uint32
}

// Group is a supplementary group.
type Group struct {
	Name string
	GID  uint32
}

// SharedUID is that of the account that tasks share.
func (a Account) SharedUID() uint32 {
	if a.Person != nil {
		return a.Person.SharedUID
	}
	return a.UID
}

// Request is the agent's message about the attempt named by Key. One other field is set.
type Request struct {
	Key   string
	Start *Start    `json:",omitempty"`
	Stop  *Stop     `json:",omitempty"`
	Ack   *Position `json:",omitempty"`
	// Watch asks for one Event once the stream is longer than the offset.
	Watch *Position `json:",omitempty"`
	// RenewFrom is the uptime from which the attempt's lease now counts.
	RenewFrom time.Duration `json:",omitempty"`
	// TimeLimit replaces the attempt's.
	TimeLimit *time.Duration `json:",omitempty"`
	// Rebuild has no Key. It comes between attempts, once the agent has replaced the task's directories, and asks
	// for a new sandbox in place of the last.
	Rebuild bool `json:",omitempty"`
}

// Stop ends an attempt.
type Stop struct {
	Reason string
	// Now skips the grace period, or what is left of it.
	Now bool
}

// Position is a place in a stream.
type Position struct {
	Stream tasklog.Stream
	Offset int64
}

// Start is an attempt to run.
type Start struct {
	Argv, Env        []string
	Dir              string
	Cgroup           cgroup.Group
	Limits           cgroup.Limits
	TimeLimit, Grace time.Duration
	Record, LogDir   string
	LogCap           int64
	Attached         bool   `json:",omitempty"`
	Lease            *Lease `json:",omitempty"`
	// Again says that another attempt may follow under this init, which then keeps what it can of the cgroup.
	Again bool `json:",omitempty"`
	// View comes with a sandbox's first attempt only, and stays for the later ones.
	View *View `json:",omitempty"`
}

// View is what a job adds to a sandbox's file system.
type View struct {
	Files  []File
	In     string
	JobDir string `json:",omitempty"`
	Mounts []Mount
	Rules  []Rule `json:",omitempty"`
	Image  *Image
	// Devices is nil for an attempt that has none.
	Devices *Devices `json:",omitempty"`
}

// File is shown read-only at Name in the work directory.
type File struct {
	Source, Name string
}

// Mount is shown at Path, which may not lead out of Allowed.
type Mount struct {
	Path     string
	Allowed  string
	Writable bool
	Group    uint32
}

// Rule says whether the job's user may read a host path, and all beneath it that no longer rule covers.
type Rule struct {
	Path string
	Open bool
}

// Event is init's message about the attempt named by Key. One other field is set.
type Event struct {
	Key string
	// Holding greets an agent that connects while the attempt runs. It also follows the start of one with a lease.
	Holding bool `json:",omitempty"`
	Grew    bool `json:",omitempty"`
	// Killing repeats while a process survives KILL.
	Killing bool    `json:",omitempty"`
	Result  *Result `json:",omitempty"`
	// Rebuilt answers Rebuild. An init that cannot be rid of its last sandbox exits instead.
	Rebuilt bool `json:",omitempty"`
}

// Result holds the facts of an attempt's end.
type Result struct {
	Started, Ended time.Time
	// Status is the command's, if it started.
	Status   syscall.WaitStatus `json:",omitempty"`
	Failure  *Failure           `json:",omitempty"`
	Stopped  *string            `json:",omitempty"`
	TimedOut bool               `json:",omitempty"`
	// Leftovers names the programs that outlived the command and were killed.
	Leftovers []string `json:",omitempty"`
	// Unfinished is a file in Out that a process had open for writing when init ended that process.
	Unfinished *OpenFile `json:",omitempty"`

	Usage       cgroup.Usage
	ForkRefused bool `json:",omitempty"`
	Written     tasklog.Sizes
	LogError    string `json:",omitempty"`

	// Output and Litter mean that files are left in Out, and in Work or Temp.
	Output bool `json:",omitempty"`
	Litter bool `json:",omitempty"`
	// Reusable means that nothing but those files is left of the attempt.
	Reusable bool `json:",omitempty"`
	// Rebuildable means that all that is left of it is on the disk, so init may be asked to Rebuild.
	Rebuildable bool `json:",omitempty"`
}

// OpenFile is a path below Out, and the program that has it open.
type OpenFile struct {
	Path, Program string
}

// Linger is how long a process gets to finish by itself, once the command has ended or the attempt is dismissed.
const Linger = 2 * time.Second

// Failure is why a command did not start, or was not seen to end.
type Failure struct {
	// Code is what a shell would exit with, or NodeFault or Lost.
	Code int
	Why  string
}

// Codes of a Failure.
const (
	NotFound      = 127
	NotExecutable = 126
	NodeFault     = -1
	Lost          = -2
)

func (f *Failure) Error() string { return f.Why }

// AsFailure blames the node for any error that is not the command's own.
func AsFailure(err error) *Failure {
	if known, ok := errors.AsType[*Failure](err); ok {
		return known
	}
	return &Failure{Code: NodeFault, Why: err.Error()}
}

// Exec is a further command in a running attempt.
type Exec struct {
	Argv, Env  []string
	Terminal   bool
	Rows, Cols uint16
	Hostname   string `json:",omitempty"`
}

// Exit ends an Exec.
type Exit struct {
	Status  syscall.WaitStatus
	Failure *Failure `json:",omitempty"`
}

// Input is a part of an attached attempt's standard input, or its end.
type Input struct {
	Offset int64
	Data   []byte
	Close  bool
}

// Taken says how many bytes of input the attempt has had.
type Taken struct {
	Offset int64
}
