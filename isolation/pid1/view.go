package pid1

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
)

// showFile runs before the sandbox's first attempt, so no task has touched the work directory yet.
func (sb *sandbox) showFile(file wire.File) error {
	if err := sb.bind(file.Source, path.Join(wire.WorkDir, file.Name), readOnly|noDevices); err != nil {
		return err
	}
	for dir := path.Dir(file.Name); dir != "." && filepath.IsLocal(dir); dir = path.Dir(dir) {
		if err := os.Lchown(path.Join(wire.Work, dir), int(sb.Account.UID), int(sb.Account.GID)); err != nil {
			return err
		}
	}
	return nil
}

// showHostPaths closes what the job's user may not read, and then shows the job's mounts.
func (m *mirror) showHostPaths() error {
	sb := m.sandbox
	m.windows = []window{hostRoot}
	if sb.view.Image != nil {
		m.windows = []window{{"/sys", "/sys", readOnly | noDevices}}
	}
	if err := m.readTable(); err != nil {
		return err
	}
	m.noteMounts()
	if err := m.judge(m.readLinkInTime(m.hung)); err != nil {
		return err
	}
	sb.single = len(m.hung) > 0
	if err := m.coverAgain(); err != nil {
		return err
	}
	for _, mount := range sb.view.Mounts {
		if err := m.showMount(mount); err != nil {
			return err
		}
	}
	return nil
}

// showMount shows a path that the admin allows.
func (m *mirror) showMount(mount wire.Mount) error {
	w, copied, err := m.copyAllowed(mount)
	if err != nil {
		return mountFailure(mount, err)
	}
	defer unix.Close(copied)
	// The walk may have woken an automount.
	if err := m.survey(); err != nil {
		return err
	}
	if m.access.Closed(w.source) || slices.Contains(m.sandbox.Hide, w.source) {
		return mountFailure(mount, fmt.Errorf("it leads to %s, which is closed to the job's user: %w", w.source, unix.EACCES))
	}
	m.wake(mount.Path)
	// Only the account may be able to walk the path, and only root to make it.
	var point int
	err = m.sandbox.asAccount(func() (err error) {
		point, err = m.find(mount.Path, 0)
		return err
	})
	if err != nil {
		if point, err = m.mountPoint(mount.Path, isDir(copied)); err != nil {
			return mountFailure(mount, err)
		}
	}
	if w.target, err = realPath(m.root, point); err != nil {
		unix.Close(point)
		return mountFailure(mount, err)
	}
	m.points[len(m.windows)] = point
	m.windows = append(m.windows, w)
	return m.place(w, copied, point)
}

// copyAllowed copies the host's mounts at a path, and returns a window on them that has no target yet.
func (m *mirror) copyAllowed(mount wire.Mount) (w window, copied int, err error) {
	if !mount.Writable {
		w.attributes = readOnly
	}
	err = m.onHost(func() error {
		source, err := m.sandbox.openAllowed(mount)
		if err != nil {
			return err
		}
		defer unix.Close(source)
		if w.source, err = os.Readlink(wire.FDPath(source)); err == nil {
			copied, err = cloneTree(source, w.attributes)
		}
		return err
	})
	return w, copied, err
}

// openAllowed walks as the account, because NFS squashes root. Root may help it to the admin's entry, but
// never below it, where tasks choose the names.
func (sb *sandbox) openAllowed(mount wire.Mount) (int, error) {
	beneath, err := filepath.Rel(mount.Allowed, mount.Path)
	if err != nil {
		return -1, err
	}
	var allowed, source int
	openEntry := func() (err error) {
		// Asking for a directory first is what wakes an automount.
		if allowed, err = resolve(unix.AT_FDCWD, mount.Allowed, unix.O_DIRECTORY, 0); errors.Is(err, unix.ENOTDIR) {
			allowed, err = resolve(unix.AT_FDCWD, mount.Allowed, 0, 0)
		}
		return err
	}
	if err = sb.asEither(openEntry); err != nil || beneath == "." {
		return allowed, err
	}
	defer unix.Close(allowed)
	err = sb.asAccount(func() (err error) {
		if source, err = resolve(allowed, beneath, unix.O_DIRECTORY, unix.RESOLVE_BENEATH); errors.Is(err, unix.ENOTDIR) {
			source, err = resolve(allowed, beneath, 0, unix.RESOLVE_BENEATH)
		}
		// The thread is at the host's root.
		return sb.explain(err, tree{unix.AT_FDCWD}, mount.Path)
	})
	return source, err
}

// mountFailure blames the job for a path that is wrong, and the node for a file system that is.
func mountFailure(mount wire.Mount, err error) error {
	if errors.Is(err, unix.EXDEV) {
		why := fmt.Sprintf("cannot mount %s: a link in it is absolute or leads out of %s; mount the link's target", mount.Path, mount.Allowed)
		return &wire.Failure{Code: wire.NotExecutable, Why: why}
	}
	return blameJobFor(fmt.Errorf("cannot mount %s: %w", mount.Path, err),
		unix.ENOENT, unix.EACCES, unix.ENOTDIR, unix.ELOOP, unix.ENAMETOOLONG, unix.EINVAL)
}

// blameJobFor makes err the job's own failure if it has one of the causes.
func blameJobFor(err error, causes ...unix.Errno) error {
	if errno, ok := errors.AsType[unix.Errno](err); ok && slices.Contains(causes, errno) {
		return &wire.Failure{Code: wire.NotExecutable, Why: err.Error()}
	}
	return err
}

// asAccount calls do with the account's rights to files.
func (sb *sandbox) asAccount(do func() error) error {
	groups := make([]int, len(sb.groups))
	for i, group := range sb.groups {
		groups[i] = int(group)
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	// These cannot fail for root, to whom the groups that stay behind add nothing.
	defer func() { _, _ = unix.Setfsuid(0), unix.Setfsgid(0) }()
	if err := errors.Join(unix.Setgroups(groups), unix.Setfsgid(int(sb.Account.GID)), unix.Setfsuid(int(sb.Account.UID))); err != nil {
		return err
	}
	return do()
}

// asEither calls do as the account, because NFS squashes root, and as root if the account is refused.
func (sb *sandbox) asEither(do func() error) error {
	if err := sb.asAccount(do); !errors.Is(err, unix.EACCES) {
		return err
	}
	return do()
}
