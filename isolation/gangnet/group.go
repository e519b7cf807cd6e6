package gangnet

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/subtree"
)

// Group is a member's cgroup in the v2 hierarchy, which is the only one that the kernel notes in a socket.
type Group struct {
	Dir string
	// ID is the directory's inode, and Level its depth in the hierarchy.
	ID    uint64
	Level uint32
}

// Hierarchy is a mount of cgroup v2. Most hosts with cgroup v1 have one too, with no controllers.
type Hierarchy struct{ point, root string }

// FindHierarchy prefers one in the usual place.
func FindHierarchy() (Hierarchy, error) {
	mounts, err := mountinfo.GetMounts(mountinfo.FSTypeFilter("cgroup2"))
	if err != nil {
		return Hierarchy{}, err
	}
	if len(mounts) == 0 {
		return Hierarchy{}, errors.New("no cgroup2 file system is mounted")
	}
	usual := slices.IndexFunc(mounts, func(m *mountinfo.Info) bool { return strings.HasPrefix(m.Mountpoint, subtree.Mount) })
	mount := mounts[max(usual, 0)]
	return Hierarchy{mount.Mountpoint, mount.Root}, nil
}

// Dir is the directory of a group, which is named as in /proc/self/cgroup.
func (h Hierarchy) Dir(group string) (string, error) {
	beneath, err := filepath.Rel(h.root, path.Join("/", group))
	if err != nil || !filepath.IsLocal(beneath) {
		return "", fmt.Errorf("the cgroup %s is not under %s", group, h.point)
	}
	return path.Join(h.point, beneath), nil
}

// Make creates the group at dir unless it exists.
func (h Hierarchy) Make(dir string) (Group, error) {
	beneath, err := filepath.Rel(h.point, dir)
	if err != nil || !filepath.IsLocal(beneath) {
		return Group{}, fmt.Errorf("the cgroup %s is not under %s", dir, h.point)
	}
	if err := os.MkdirAll(dir, 0o711); err != nil {
		return Group{}, err
	}
	var stat unix.Stat_t
	if err := unix.Stat(dir, &stat); err != nil {
		return Group{}, &fs.PathError{Op: "stat", Path: dir, Err: err}
	}
	return Group{Dir: dir, ID: stat.Ino, Level: uint32(strings.Count(path.Join(h.root, beneath), "/"))}, nil
}

func (g Group) remove() error {
	if err := unix.Rmdir(g.Dir); err != nil && !errors.Is(err, unix.ENOENT) {
		return &fs.PathError{Op: "rmdir", Path: g.Dir, Err: err}
	}
	return nil
}
