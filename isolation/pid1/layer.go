package pid1

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
)

// Names in the sandbox's directory.
const (
	upperDir = wire.Layer + "/upper"
	workDir  = wire.Layer + "/work"
)

// layer takes all that a task writes to its image.
type layer struct {
	inMemory bool
	// pristine describes each file of the layer before any task ran. Those are the job's own mount points.
	pristine map[string]fileState
}

// overlay makes the sandbox's root from an image, which sandboxes share, and a layer of its own.
func (sb *sandbox) overlay(image wire.Image) error {
	var lower []string
	for _, dir := range []string{image.Base, image.Root} {
		if dir == "" {
			continue
		}
		// A descriptor's name has no comma or colon for the options to trip on.
		fd, err := resolve(unix.AT_FDCWD, dir, unix.O_DIRECTORY, 0)
		if err != nil {
			return pathError("open", dir, err)
		}
		defer unix.Close(fd)
		lower = append(lower, wire.FDPath(fd))
	}
	sb.layer = &layer{}
	err := sb.mountLayer(lower)
	if errors.Is(err, unix.EINVAL) {
		// Some file systems cannot hold a layer, such as the overlay of a container that the agent itself runs in.
		// This one is in memory, and counts against the task's limit on that.
		if err = unix.Mount("tmpfs", wire.Layer, "tmpfs", 0, "mode=700,size=100%"); err == nil {
			sb.layer.inMemory, err = true, sb.mountLayer(lower)
		}
	}
	if err != nil {
		return pathError("mount an overlay of", image.Root, err)
	}
	sb.root, err = resolve(unix.AT_FDCWD, wire.Anchor, unix.O_DIRECTORY, 0)
	return pathError("open", wire.Anchor, err)
}

func (sb *sandbox) mountLayer(lower []string) error {
	if err := errors.Join(os.MkdirAll(workDir, 0o700), os.Mkdir(upperDir, 0o755)); err != nil {
		return err
	}
	if err := os.Chown(upperDir, int(sb.Account.UID), int(sb.Account.GID)); err != nil {
		return err
	}
	// Without volatile, the unmount would sync the node's whole disk. redirect_dir lets the image's directories be renamed.
	options := "lowerdir=" + strings.Join(lower, ":") + ",upperdir=" + upperDir + ",workdir=" + workDir + ",volatile,redirect_dir=on"
	return unix.Mount("overlay", wire.Anchor, "overlay", unix.MS_NOSUID|unix.MS_NODEV, options)
}

// fileState is all that a task could change about a file of the layer. The time of the last change alone would not
// do, since it moves in ticks.
type fileState struct {
	inode             uint64
	mode, group       uint32
	size              int64
	modified, changed unix.Timespec
	// attributes is the length of their names, and entries counts those of a directory.
	attributes, entries int
}

func stateOfFile(name string, entries int) (state fileState, err error) {
	var stat unix.Stat_t
	if err := unix.Lstat(name, &stat); err != nil {
		return state, pathError("stat", name, err)
	}
	attributes, _ := unix.Llistxattr(name, nil) // A file system may have none.
	return fileState{stat.Ino, stat.Mode, stat.Gid, stat.Size, stat.Mtim, stat.Ctim, attributes, entries}, nil
}

// remember notes what the layer holds once init has made all its mount points.
func (l *layer) remember() error {
	entries := map[string]int{}
	err := filepath.WalkDir(upperDir, func(name string, _ fs.DirEntry, err error) error {
		entries[name] = 0
		if name != upperDir {
			entries[filepath.Dir(name)]++
		}
		return err
	})
	l.pristine = map[string]fileState{}
	for name, count := range entries {
		if err == nil {
			l.pristine[name], err = stateOfFile(name, count)
		}
	}
	return err
}

// changed reports whether a task has written to the image. Such a layer is never scrubbed, because the overlay would
// go on serving what was deleted beneath it.
func (l *layer) changed() bool {
	for name, before := range l.pristine {
		now, err := stateOfFile(name, before.entries)
		if err != nil || now != before || now.mode&unix.S_IFMT == unix.S_IFDIR && look(unix.AT_FDCWD, name, before.entries).filled {
			return true
		}
	}
	return false
}
