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
	for dir := path.Dir(file.Name); dir != "."; dir = path.Dir(dir) {
		if err := os.Lchown(path.Join(wire.Work, dir), int(sb.Account.UID), int(sb.Account.GID)); err != nil {
			return err
		}
	}
	return nil
}

// showMount shows a path that the admin allows, and hides again whatever of Rung's lies beneath it.
func (sb *sandbox) showMount(mount wire.Mount) error {
	source, err := sb.openAllowed(mount)
	if err != nil {
		return mountFailure(mount, err)
	}
	defer unix.Close(source)
	// Only the account may be able to walk the path, and only root to make it.
	var point int
	var directory bool
	err = sb.asAccount(func() (err error) {
		directory = isDir(source)
		point, err = sb.find(mount.Path, 0)
		return err
	})
	if err != nil {
		if point, err = sb.mountPoint(mount.Path, directory); err != nil {
			return mountFailure(mount, err)
		}
	}
	defer unix.Close(point)
	var attributes uint64 = readOnly
	if mount.Writable {
		attributes = writable
	}
	if err := attach(source, point, attributes); err != nil {
		return pathError("mount", mount.Path, err)
	}
	resolved, err := os.Readlink(wire.FDPath(source))
	for _, dir := range sb.Hide {
		if err == nil && within(dir, resolved) {
			if dir == resolved {
				return mountFailure(mount, unix.EACCES)
			}
			err = sb.hide(path.Join(mount.Path, dir[len(resolved):]))
		}
	}
	return err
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
	if err = sb.asAccount(openEntry); errors.Is(err, unix.EACCES) {
		err = openEntry()
	}
	if err != nil || beneath == "." {
		return allowed, err
	}
	defer unix.Close(allowed)
	err = sb.asAccount(func() (err error) {
		if source, err = resolve(allowed, beneath, unix.O_DIRECTORY, unix.RESOLVE_BENEATH); errors.Is(err, unix.ENOTDIR) {
			source, err = resolve(allowed, beneath, 0, unix.RESOLVE_BENEATH)
		}
		return err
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

// asAccount calls do on a thread that has the account's rights to files, and is then thrown away.
func (sb *sandbox) asAccount(do func() error) error {
	groups := make([]int, len(sb.groups))
	for i, group := range sb.groups {
		groups[i] = int(group)
	}
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := errors.Join(unix.Setgroups(groups), unix.Setfsgid(int(sb.Account.GID)), unix.Setfsuid(int(sb.Account.UID)))
		if err == nil {
			err = do()
		}
		result <- err
	}()
	return <-result
}
