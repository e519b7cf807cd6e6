package pid1

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// startRenamed starts a command that sees another host name. It does so from a thread with a UTS namespace of its
// own, which is then thrown away, so the host and the rest of the sandbox keep their name.
func (sb *sandbox) startRenamed(cmd command) (int, error) {
	ipc := -1
	if err := onThread(sb.launcher.work, func() (err error) {
		ipc, err = unix.Open("/proc/thread-self/ns/ipc", unix.O_RDONLY|unix.O_CLOEXEC, 0)
		return pathError("open", "the IPC namespace", err)
	}); err != nil {
		return 0, err
	}
	defer unix.Close(ipc)
	renamed := launcher{sb, lockedThread()}
	defer close(renamed.work)
	if err := onThread(renamed.work, func() error {
		if err := errors.Join(unix.Setns(ipc, unix.CLONE_NEWIPC), unix.Unshare(unix.CLONE_NEWUTS)); err != nil {
			return os.NewSyscallError("change namespaces", err)
		}
		if err := unix.Sethostname([]byte(cmd.hostname)); err != nil {
			return os.NewSyscallError("sethostname", err)
		}
		return renamed.confineThread()
	}); err != nil {
		return 0, err
	}
	return renamed.start(cmd)
}
