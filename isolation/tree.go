package isolation

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// walker visits a tree that a task made. It follows no link, opens nothing but directories, and holds one
// descriptor however deep the tree is. It returns upwards through "..", and stops if that has been moved.
type walker struct {
	// visit sees every entry, and says whether it is a directory to enter.
	visit func(dir int, name string) (enter bool, err error)
	// leave, if set, sees a directory after its contents.
	leave func(dir int, name string) error
}

// level is a directory on the way down.
type level struct {
	name    string
	inode   uint64
	subdirs []string
}

const openDir = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_NOFOLLOW | unix.O_CLOEXEC

var errMoved = errors.New("a directory was moved during the walk")

func (w walker) walk(top string) error {
	fd, err := unix.Open(top, openDir, 0)
	if err == nil {
		err = w.descend(&fd)
		unix.Close(fd)
	}
	if err != nil {
		return &fs.PathError{Op: "walk", Path: top, Err: err}
	}
	return nil
}

func (w walker) descend(fd *int) error {
	first, err := w.list(*fd, "")
	for stack := []level{first}; err == nil; {
		here := &stack[len(stack)-1]
		switch {
		case len(here.subdirs) > 0:
			name := here.subdirs[0]
			here.subdirs = here.subdirs[1:]
			if err = step(fd, name); err == nil {
				var next level
				next, err = w.list(*fd, name)
				stack = append(stack, next)
			} else if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
				err = nil // A running task has removed or replaced it.
			}
		case len(stack) == 1:
			return nil
		default:
			stack = stack[:len(stack)-1]
			if err = step(fd, ".."); err == nil && inode(*fd) != stack[len(stack)-1].inode {
				err = errMoved
			}
			if err == nil && w.leave != nil {
				err = w.leave(*fd, here.name)
			}
		}
	}
	return err
}

func step(fd *int, name string) error {
	next, err := unix.Openat(*fd, name, openDir, 0)
	if err == nil {
		unix.Close(*fd)
		*fd = next
	}
	return err
}

func inode(fd int) uint64 {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat) // Zero matches no directory.
	return stat.Ino
}

func (w walker) list(fd int, name string) (level, error) {
	here := level{name: name, inode: inode(fd)}
	var buf [8192]byte
	for {
		n, err := unix.Getdents(fd, buf[:])
		if errors.Is(err, unix.ENOENT) || (err == nil && n == 0) {
			return here, nil
		} else if err != nil {
			return here, err
		}
		_, _, names := unix.ParseDirent(buf[:n], -1, nil)
		for _, name := range names {
			if enter, err := w.visit(fd, name); err != nil && !errors.Is(err, unix.ENOENT) {
				return here, err
			} else if enter {
				here.subdirs = append(here.subdirs, name)
			}
		}
	}
}

// removeTree is os.RemoveAll for a tree of any depth.
func removeTree(top string) error {
	err := os.Remove(top)
	if errors.Is(err, unix.ENOTEMPTY) {
		err = walker{
			visit: func(dir int, name string) (bool, error) {
				err := unix.Unlinkat(dir, name, 0)
				if errors.Is(err, unix.EISDIR) {
					if err = unix.Unlinkat(dir, name, unix.AT_REMOVEDIR); errors.Is(err, unix.ENOTEMPTY) {
						return true, nil
					}
				}
				return false, err
			},
			leave: func(dir int, name string) error { return unix.Unlinkat(dir, name, unix.AT_REMOVEDIR) },
		}.walk(top)
		if err == nil {
			err = os.Remove(top)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// emptyDir removes all that dir holds, but for the names to keep.
func emptyDir(dir string, keep map[string]bool) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if !keep[entry.Name()] {
			err = errors.Join(err, removeTree(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}
