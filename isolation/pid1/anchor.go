package pid1

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
)

// anchorRemover returns a function that removes wire.Anchor, and with it the sandbox's root. The kernel allows that
// only from another mount namespace, so the first call leaves a thread in the host's.
func anchorRemover(hostMounts int) func() error {
	outside := sync.OnceValues(func() (chan func(), error) {
		thread := lockedThread()
		return thread, onThread(thread, func() error { return leaveFor(hostMounts) })
	})
	return func() error {
		thread, err := outside()
		if err != nil {
			return err
		}
		return onThread(thread, func() error {
			if err := unix.Rmdir(wire.Anchor); !errors.Is(err, unix.ENOENT) {
				return pathError("remove", wire.Anchor, err)
			}
			return nil
		})
	}
}

// leaveFor moves the calling thread into a mount namespace, and keeps its current directory.
func leaveFor(namespace int) error {
	here, err := resolve(unix.AT_FDCWD, ".", unix.O_DIRECTORY, 0)
	if err != nil {
		return pathError("open", "the sandbox's directory", err)
	}
	defer unix.Close(here)
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := unix.Setns(namespace, unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("enter the host's mount namespace", err)
	}
	return os.NewSyscallError("fchdir", unix.Fchdir(here))
}
