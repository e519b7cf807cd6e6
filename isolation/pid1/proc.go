package pid1

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
)

// keyrings belong to the account and not to a namespace, so their list is masked.
const keyrings = "/proc/keys"

// mountProc puts an empty file system beneath the sandbox's /proc, so that unmountProc does not lay the host's bare.
func (sb *sandbox) mountProc() (err error) {
	if err := sb.mountNew("tmpfs", "/proc", inert, smallAndRoots); err != nil {
		return err
	}
	if sb.underProc, err = sb.mountPoint("/proc", true); err != nil {
		return err
	}
	if err := unix.Mount("proc", wire.FDPath(sb.underProc), "proc", inert|unix.MS_NOSUID, "hidepid=invisible"); err != nil {
		return pathError("mount", "/proc", err)
	}
	sb.procDevice = sb.deviceOfProc()
	if !exists(keyrings) {
		return nil
	}
	return sb.bind("/dev/null", keyrings, readOnly)
}

// unmountProc fails if anything still refers to the sandbox's /proc. A task may have passed a descriptor for it to
// a process outside, which would show that process the next job's tasks, with their files and their token.
func (sb *sandbox) unmountProc() error {
	if sb.deviceOfProc() != sb.procDevice {
		return errors.New("something is mounted over /proc")
	}
	if mask, err := sb.find(keyrings, 0); err == nil {
		_ = detach(wire.FDPath(mask)) // If it stays, the next call fails.
		unix.Close(mask)
	}
	// No name is used, since such a process could also rename the directories of an image.
	return unix.Unmount(wire.FDPath(sb.underProc), 0)
}

func (sb *sandbox) deviceOfProc() uint64 {
	fd, err := sb.find("/proc", unix.O_DIRECTORY)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	return deviceOf(fd)
}
