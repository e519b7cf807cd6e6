package isolation

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"time"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/tasklog"
)

// Config describes a Host.
type Config struct {
	// Dir holds records and sandboxes. It is made with mode 0700, and locked against a second Host.
	Dir string
	// LogDir gets one entry for each attempt that writes anything, named by its key. It is made with mode 0700.
	LogDir string
	// SharedDir, if set, is shown read-only at /run/rung in every sandbox.
	SharedDir string
	// Hide lists further directories that tasks must not see.
	Hide []string
	// Account is a name or a numeric uid. Empty means rung-task, or nobody where that does not exist.
	Account string
	// Room is for work, and Reserve for cleanups beside it. A cgroup enforces each.
	Room, Reserve resource.Room
	// InitPath is rung-init. Empty means beside this executable, or else on PATH.
	InitPath string
	// CgroupParent is a delegated group, such as /system.slice/rung-tasks.service. Empty means this process's own.
	CgroupParent string
	// Log defaults to slog.Default.
	Log *slog.Logger
}

// Account is who tasks run as.
type Account struct {
	Name     string
	UID, GID uint32
	// Fallback is set when nobody serves because rung-task does not exist.
	Fallback bool
}

// Recovery is what Open found from before a restart.
type Recovery struct {
	// Attempts holds all that were not forgotten. Done is already closed for those that ended or were lost.
	Attempts []*Attempt
	Damaged  []Damaged
}

// Damaged is a record that could not be read. Whatever ran under it has been ended.
type Damaged struct {
	Key string
	// Path is where the record was set aside.
	Path string
	Err  error
}

// Host runs one node's attempts. It is safe for concurrent use.
type Host struct{}

// Attempt is a started attempt. It is safe for concurrent use.
type Attempt struct {
	Key  string
	Note []byte
}

// ExecSpec describes a further command in a running attempt.
type ExecSpec struct {
	Argv []string
	// Env is added to the attempt's environment.
	Env        []string
	Terminal   bool
	Rows, Cols uint16
}

// Process is a command started by Exec. With a terminal, Stderr is nil.
type Process struct {
	Stdin          io.WriteCloser
	Stdout, Stderr io.Reader
}

// ErrEnded is returned for something that needs a running attempt.
var ErrEnded = errors.New("the attempt has ended")

var errPending = errors.ErrUnsupported

// Open prepares the host and recovers what an earlier agent left in cfg.Dir.
func Open(cfg Config) (*Host, Recovery, error) { return nil, Recovery{}, errPending }

// Wipe ends every task of a Host that is not open, and removes its cgroups and directories.
func Wipe(dir string) error { return errPending }

// Account returns who tasks run as.
func (h *Host) Account() Account { return Account{} }

// Start saves the attempt's record and launches it.
func (h *Host) Start(spec Spec) (*Attempt, error) { return nil, errPending }

// Probe runs a trivial command in a new sandbox.
func (h *Host) Probe(ctx context.Context) error { return errPending }

// Close leaves tasks running.
func (h *Host) Close() error { return errPending }

// Destroy closes the host and wipes it.
func (h *Host) Destroy() error { return errPending }

// Done is closed when the attempt has no process left.
func (a *Attempt) Done() <-chan struct{} { return nil }

// Stuck is closed when a process has survived KILL for a minute.
func (a *Attempt) Stuck() <-chan struct{} { return nil }

// Outcome is valid once Done is closed.
func (a *Attempt) Outcome() Outcome { return Outcome{} }

// Launched is when Start was called.
func (a *Attempt) Launched() time.Time { return time.Time{} }

// Stop sends TERM to every process, and KILL after the grace period.
func (a *Attempt) Stop(reason string) {}

// Out opens what the task left in OutDir. It returns nil if that is nothing.
func (a *Attempt) Out() (*os.Root, error) { return nil, errPending }

// DiskUsage samples the disk that the attempt takes.
func (a *Attempt) DiskUsage() (resource.Bytes, error) { return 0, errPending }

// Release gives up the sandbox.
func (a *Attempt) Release() {}

// Forget removes the record.
func (a *Attempt) Forget() error { return errPending }

// Follow is tasklog.Read, but waits for bytes.
func (a *Attempt) Follow(ctx context.Context, stream tasklog.Stream, offset int64, buf []byte) (tasklog.Chunk, error) {
	return tasklog.Chunk{}, errPending
}

// Ack lets an attached attempt overwrite the stream's bytes before offset.
func (a *Attempt) Ack(stream tasklog.Stream, offset int64) {}

// WriteStdin gives the task the bytes at offset, and returns how many it has had in all.
func (a *Attempt) WriteStdin(ctx context.Context, offset int64, data []byte) (int64, error) {
	return 0, errPending
}

// CloseStdin ends the task's input.
func (a *Attempt) CloseStdin(ctx context.Context) error { return errPending }

// Exec starts a command in the attempt's sandbox and cgroup.
func (a *Attempt) Exec(ctx context.Context, spec ExecSpec) (*Process, error) { return nil, errPending }

// Resize sets the terminal's size.
func (p *Process) Resize(rows, cols uint16) error { return errPending }

// Wait returns the exit code.
func (p *Process) Wait() (int, error) { return 0, errPending }

// Close kills the command if it still runs, and closes its streams.
func (p *Process) Close() error { return errPending }
