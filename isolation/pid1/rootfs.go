package pid1

import (
	"errors"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/paths"
	"github.com/rung/rung/isolation/internal/wire"
)

// buildHostRoot makes a file system of the host's own, read-only, with private parts on top.
func (sb *sandbox) buildHostRoot() error {
	host, err := resolve(unix.AT_FDCWD, "/", 0, 0)
	if err != nil {
		return pathError("open", "/", err)
	}
	defer unix.Close(host)
	if sb.root, err = cloneTree(host, readOnly|noDevices); err == nil {
		err = unix.MoveMount(sb.root, "", unix.AT_FDCWD, wire.Anchor, unix.MOVE_MOUNT_F_EMPTY_PATH)
	}
	if err != nil {
		return pathError("mount", "/", err)
	}
	for _, dir := range sb.Hide {
		if hostRoot.shows(dir) {
			if err := sb.hide(dir); err != nil {
				return err
			}
		}
	}
	if err := errors.Join(sb.furnish("/run"), sb.showTemp(), sb.showVarTemp()); err != nil {
		return err
	}
	if err := sb.keepResolver(); err != nil || !sb.Automounts {
		return err
	}
	return sb.withMirror(func(m *mirror) error { return m.relayAutomounts(m.inSandbox(hostRoot)) })
}

// hide covers a directory, if the sandbox has it.
func (sb *sandbox) hide(dir string) error {
	fd, err := sb.find(dir, unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return pathError("hide", dir, err)
	}
	unix.Close(fd)
	return sb.mountNew("tmpfs", dir, unix.MS_NODEV, smallAndRoots)
}

// smallAndRoots is a tmpfs in which a task can write nothing.
const smallAndRoots = "mode=755,size=32m"

const inert = unix.MS_NODEV | unix.MS_NOEXEC

// furnish gives a root the parts that every sandbox has of its own. It hides run, which holds wire.TaskDir.
func (sb *sandbox) furnish(run string) error {
	for _, m := range []struct {
		kind, target string
		flags        uintptr
		options      string
	}{
		{"tmpfs", run, inert, smallAndRoots},
		{"tmpfs", "/dev", unix.MS_NOEXEC, smallAndRoots},
		{"devpts", "/dev/pts", unix.MS_NOEXEC, "ptmxmode=666,mode=620,max=256"},
		// Its pages count against the task's memory limit, so it needs no size of its own.
		{"tmpfs", "/dev/shm", unix.MS_NODEV, "mode=1777,size=100%"},
		{"mqueue", "/dev/mqueue", inert, ""},
	} {
		if err := sb.mountNew(m.kind, m.target, m.flags, m.options); err != nil {
			return err
		}
	}
	// The lists are read as root, and an image's may be links. So they come before /proc, where root may read more.
	err := errors.Join(sb.makeDevices(), sb.listAccount(), sb.mountProc(), sb.bind(wire.Task, wire.TaskDir, noDevices))
	if err != nil || sb.Shared == "" {
		return err
	}
	return sb.bind(sb.Shared, wire.SharedDir, readOnly|noDevices)
}

func (sb *sandbox) showTemp() error { return sb.bind(wire.Temp, wire.TempDir, noDevices) }

// showVarTemp does without on a host or in an image that has no place for the directory.
func (sb *sandbox) showVarTemp() error {
	err := sb.bind(wire.VarTemp, wire.VarTempDir, noDevices)
	if errors.Is(err, unix.EROFS) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}

func (sb *sandbox) makeDevices() error {
	dev, err := sb.mountPoint("/dev", true)
	if err != nil {
		return err
	}
	defer unix.Close(dev)
	defer unix.Umask(unix.Umask(0))
	for name, number := range map[string][2]uint32{
		"null": {1, 3}, "zero": {1, 5}, "full": {1, 7}, "random": {1, 8}, "urandom": {1, 9}, "tty": {5, 0},
	} {
		device := int(unix.Mkdev(number[0], number[1]))
		err = errors.Join(err, pathError("mknod", name, unix.Mknodat(dev, name, unix.S_IFCHR|0o666, device)))
	}
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd",
		"stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2",
	} {
		err = errors.Join(err, pathError("symlink", name, unix.Symlinkat(target, dev, name)))
	}
	return err
}

// keepResolver brings back the part of /run that /etc/resolv.conf points into. It shows the directory
// where it can, because resolvers replace the file.
func (sb *sandbox) keepResolver() error {
	const name = "/etc/resolv.conf"
	target, err := filepath.EvalSymlinks(name)
	if errors.Is(err, os.ErrNotExist) || target == name {
		return nil
	} else if err != nil {
		return err
	}
	if dir := path.Dir(target); dir != "/run" && paths.Within(dir, "/run") {
		if err := sb.bind(dir, dir, readOnly|noDevices); err != nil {
			return err
		}
	}
	fd, err := sb.find(name, 0)
	if err != nil {
		// Some other step on the way is hidden, so the file takes the place of the link.
		return sb.bind(target, name, readOnly|noDevices)
	}
	return unix.Close(fd)
}
