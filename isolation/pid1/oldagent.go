package pid1

import (
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
)

// bridgeOldAgent makes up for what an agent of the first release does not give its init. Such an agent starts this one
// between an upgrade's install and its own restart, and would take a task that failed here to have run.
func (g *ground) bridgeOldAgent() (err error) {
	if exists(wire.Task) {
		return nil
	}
	if g.hostMounts, err = openParentsMounts(); err != nil {
		return err
	}
	return showOldLayout()
}

// openParentsMounts asks /proc, which is still the host's. In init's own PID namespace its parent has no number.
func openParentsMounts() (int, error) {
	status, err := os.ReadFile("/proc/self/status")
	if err != nil {
		return -1, err
	}
	_, rest, _ := strings.Cut(string(status), "\nPPid:\t")
	parent, _, _ := strings.Cut(rest, "\n")
	name := "/proc/" + parent + "/ns/mnt"
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	return fd, pathError("open", name, err)
}

// showOldLayout changes only init's own mounts, so either agent finds the task's files where they were.
func showOldLayout() error {
	if err := os.Mkdir(wire.Task, 0o755); err != nil {
		return err
	}
	if err := unix.Mount("tmpfs", wire.Task, "tmpfs", 0, smallAndRoots); err != nil {
		return pathError("mount", wire.Task, err)
	}
	for now, old := range map[string]string{wire.Work: path.Base(wire.Work), wire.Out: path.Base(wire.Out), wire.VarTemp: wire.Temp} {
		if err := os.Mkdir(now, 0o755); err != nil {
			return err
		}
		if err := unix.Mount(old, now, "", unix.MS_BIND, ""); err != nil {
			return pathError("mount", now, err)
		}
	}
	return os.Mkdir(wire.In, 0o755)
}
