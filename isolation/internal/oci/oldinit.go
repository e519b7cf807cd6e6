package oci

import (
	"errors"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/cgroup"
	"github.com/rung/rung/isolation/internal/confine"
	"github.com/rung/rung/isolation/internal/filter"
	"github.com/rung/rung/isolation/internal/wire"
)

// serveOldInit starts a command for an init of the first release, whose task may outlive an upgrade and be sent a
// `rung exec` or a `rung rsh`. It does so as today's init would.
func serveOldInit() error {
	unix.CloseOnExec(wire.OldHelperFD)
	conn := wire.NewConn(wire.OldHelperFD)
	launch, err := wire.Receive[wire.Launch](conn)
	if err != nil {
		return err
	}
	answer := make(chan wire.Launched)
	go func() {
		runtime.LockOSThread() // The thread is confined, and ends with this goroutine.
		pid, err := startFromThread(launch)
		if err != nil {
			answer <- wire.Launched{Failure: wire.AsFailure(err)}
			return
		}
		answer <- wire.Launched{PID: pid}
	}()
	return wire.Send(conn, <-answer)
}

func startFromThread(launch wire.Launch) (pid int, err error) {
	program, err := filter.Compile()
	if err != nil {
		return 0, err
	}
	group := launch.Cgroup
	if !group.Unified {
		// On v1 a child is born in the cgroup of its parent's thread.
		door, err := group.OpenDoor()
		if err == nil {
			err = door.Enter()
		}
		if err != nil {
			return 0, err
		}
	}
	root, err := os.Open(launch.Root)
	if err != nil {
		return 0, err
	}
	// No directory of the host's may be open at the fork, so a v2 group is opened from within.
	if err := errors.Join(confine.Thread(int(root.Fd()), program), root.Close()); err != nil {
		return 0, err
	}
	door := cgroup.Door{-1}
	if group.Unified {
		if door, err = group.OpenDoor(); err != nil {
			return 0, err
		}
	}
	_, noTerminal := unix.IoctlGetTermios(0, unix.TCGETS)
	attr := &syscall.ProcAttr{Dir: launch.Dir, Env: launch.Env, Files: []uintptr{0, 1, 2}, Sys: &syscall.SysProcAttr{
		Credential: &syscall.Credential{Uid: launch.Account.UID, Gid: launch.Account.GID, Groups: launch.Groups},
		Setsid:     true, Setctty: noTerminal == nil, UseCgroupFD: group.Unified, CgroupFD: door[0],
	}}
	err = confine.Search(launch.Argv, launch.Env, launch.Dir, func(program string, argv []string) (err error) {
		pid, err = syscall.ForkExec(program, argv, attr)
		return err
	})
	return pid, err
}
