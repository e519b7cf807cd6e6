package pid1

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/cgroup"
	"github.com/rung/rung/isolation/internal/confine"
)

// launcher starts commands from one thread that already has the task's root, seccomp filter and empty
// bounding set. A child inherits these, so a launch costs little more than a fork and an exec.
type launcher struct {
	sandbox *sandbox
	work    chan func()
}

func (r launcher) confineThread() error { return confine.Thread(r.sandbox.root, r.sandbox.Filter) }

func (r launcher) start(cmd command) (pid int, err error) {
	door, err := r.openDoor(cmd.group)
	if err != nil {
		return 0, err
	}
	defer door.Close()
	account := r.sandbox.Account
	attr := &syscall.ProcAttr{
		Dir: cmd.dir, Env: cmd.env,
		Files: []uintptr{uintptr(cmd.stdio[0]), uintptr(cmd.stdio[1]), uintptr(cmd.stdio[2])},
		Sys: &syscall.SysProcAttr{
			Credential: &syscall.Credential{Uid: account.UID, Gid: account.GID, Groups: cmd.groups},
			Setsid:     true, Setctty: cmd.terminal,
			UseCgroupFD: cmd.group.Unified, CgroupFD: door[0],
		},
	}
	err = onThread(r.work, func() error {
		return confine.Search(cmd.argv, cmd.env, cmd.dir, func(program string, argv []string) (err error) {
			attr.Sys.Ptrace = cmd.fewPids && !cmd.group.Unified
			pid, err = r.fork(door, program, argv, attr)
			if attr.Sys.Ptrace && errors.Is(err, os.ErrPermission) {
				attr.Sys.Ptrace = false // The host may forbid tracing, through Yama or SELinux.
				pid, err = r.fork(door, program, argv, attr)
			}
			if attr.Sys.Ptrace && err == nil {
				letRun(pid)
			}
			return err
		})
	})
	if err != nil {
		// A failed launch does not tell a bad directory from a bad command.
		fd, dirErr := r.sandbox.openDir(cmd.dir)
		if dirErr != nil {
			return 0, dirErr
		}
		unix.Close(fd)
	}
	if denied, ok := errors.AsType[confine.Denied](err); ok {
		err = r.sandbox.explainDenied(denied, cmd.dir)
	}
	return pid, err
}

// openDoor takes a v2 group's directory from the sandbox's own view. Until its exec the child has init's descriptors,
// and through /proc/self/fd a directory of the host's would lead it out of the root.
func (r launcher) openDoor(group cgroup.Group) (cgroup.Door, error) {
	if !group.Unified {
		return group.OpenDoor()
	}
	fd, err := r.sandbox.find(group.Pids, unix.O_DIRECTORY)
	return cgroup.Door{fd}, pathError("open", group.Pids, err)
}

// fork starts the command. On cgroup v1 a child is born in the cgroup of the thread that forks, so the thread joins
// the task's cgroup for the fork and then goes back.
func (r launcher) fork(door cgroup.Door, program string, argv []string, attr *syscall.ProcAttr) (int, error) {
	if !attr.Sys.UseCgroupFD {
		defer func() {
			if err := r.sandbox.home.Enter(); err != nil {
				// The task's limits would bind init from now on. Its exit ends the task, as the node's fault.
				panic(err)
			}
		}()
		if err := door.Enter(); err != nil {
			return 0, err
		}
	}
	pid, err := syscall.ForkExec(program, argv, attr)
	// The child changed its user while it shared init's memory, which resets this flag. It cannot fail now.
	_ = forbidDumps()
	return pid, err
}

// On v1 the thread that forks counts against the task's limit of pids until it has left the cgroup. If that limit is
// below manyPids, the command is traced, so that it stays stopped at its exec until the thread has left.
const manyPids = 1024

// letRun lets go of a child that the calling thread traces. One that has died instead is left for the reaper.
func letRun(pid int) {
	for {
		if err := unix.Waitid(unix.P_PID, pid, &unix.Siginfo{}, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil); !errors.Is(err, unix.EINTR) {
			_ = unix.PtraceDetach(pid)
			return
		}
	}
}

// openDir opens a directory that the account may start in.
func (sb *sandbox) openDir(dir string) (fd int, err error) {
	err = sb.asAccount(func() (err error) {
		if fd, err = sb.find(dir+"/.", unix.O_DIRECTORY); err != nil {
			return confine.BadDir(dir, sb.explain(err, sb.tree, dir))
		}
		return nil
	})
	return fd, err
}
