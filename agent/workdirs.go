package agent

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"hash/fnv"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/moby/sys/mountinfo"
	"github.com/shirou/gopsutil/v3/disk"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/wholefile"
	"github.com/rung/rung/internal/yamlfile"
)

// maxWorkDirs bounds the node's offer, which lists them all.
const maxWorkDirs = 100

func validateWorkDirs(dirs []string) error {
	err := yamlfile.Require(len(dirs) <= maxWorkDirs, "work_dirs", fmt.Sprintf("may list at most %d directories", maxWorkDirs))
	for i := 0; i < len(dirs) && err == nil; i++ {
		path, same := fmt.Sprint("work_dirs.", i), func(other string) bool { return filepath.Clean(other) == filepath.Clean(dirs[i]) }
		err = cmp.Or(
			yamlfile.Require(filepath.IsAbs(dirs[i]) && !strings.Contains(dirs[i], "\x00"), path, "must be an absolute path"),
			yamlfile.Require(!strings.Contains(dirs[i], ",/"), path, "holds several paths; write them as a list, such as [/disk1/rung, /disk2/rung]"),
			yamlfile.Require(!slices.ContainsFunc(dirs[:i], same), path, fmt.Sprintf("%s is listed twice", dirs[i])),
		)
	}
	return err
}

// ownDirIn names the agent's own directory in one of the work_dirs. The agent deletes whatever it does not know there,
// so no other agent may have the same, on this host or on one that shares the file system.
func (a *Agent) ownDirIn(workDir string) string {
	hash := fnv.New64a()
	fmt.Fprint(hash, a.name, a.dirs.top)
	return filepath.Join(workDir, fmt.Sprintf("rung-%016x", hash.Sum64()))
}

var ownDirName = regexp.MustCompile(`^rung-[0-9a-f]{16}$`)

// diskList is the file that names the agent's own directories on its work disks, and where each disk was mounted.
type diskList struct {
	file string
	mu   sync.Mutex
	// mountPoints is by directory, and empty for one that has not been seen yet.
	mountPoints map[string]string
}

type savedDisks struct {
	Version     int
	MountPoints map[string]string
}

// loadDiskList takes a damaged file for an empty one, since all that it knows can be found again.
func loadDiskList(file string) (*diskList, error) {
	var saved savedDisks
	data, err := os.ReadFile(file)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if json.Unmarshal(data, &saved) != nil {
		saved = savedDisks{}
	}
	return &diskList{file: file, mountPoints: saved.MountPoints}, nil
}

// keep makes the list name these directories and no others.
func (l *diskList) keep(dirs []string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.mountPoints
	l.mountPoints = map[string]string{}
	for _, dir := range dirs {
		l.mountPoints[dir] = before[dir]
	}
	if maps.Equal(before, l.mountPoints) {
		return nil
	}
	return l.save()
}

func (l *diskList) save() error {
	data, err := json.Marshal(savedDisks{formatVersion, l.mountPoints})
	if err != nil {
		return err
	}
	return wholefile.Write(l.file, data)
}

// ready makes the agent's own directory on a work disk, unless the disk is missing. seen is the device that the
// directory had at the last call, and the result is the one that it has now.
func (l *diskList) ready(dir string, seen uint64) (device uint64, err error) {
	l.mu.Lock()
	point := l.mountPoints[dir]
	l.mu.Unlock()
	if mounted, _ := mountinfo.Mounted(cmp.Or(point, "/")); !mounted {
		return 0, fmt.Errorf("%s is not mounted, or has failed; if it is gone for good, restart the agent without it in work_dirs", point)
	}
	// Tasks may have mounts beside the work dir, so only the agent's own is closed to them.
	if err := cmp.Or(os.MkdirAll(filepath.Dir(dir), 0o755), os.MkdirAll(dir, 0o700)); err != nil {
		return 0, err
	}
	var stat unix.Stat_t
	if err := unix.Lstat(dir, &stat); err != nil {
		return 0, err
	}
	if stat.Uid != 0 || stat.Mode&(unix.S_IFMT|0o077) != unix.S_IFDIR {
		return 0, fmt.Errorf("%s is not a directory that only root can enter; remove it", dir)
	}
	if stat.Dev == seen {
		return seen, nil
	}
	if point, err = mountPointOf(dir); err != nil {
		return 0, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.mountPoints[dir] != point {
		l.mountPoints[dir] = point
		_ = l.save() // The checks of the agent's directory report its fault, which is none of this disk's.
	}
	return stat.Dev, nil
}

func mountPointOf(dir string) (point string, err error) {
	if dir, err = filepath.EvalSymlinks(dir); err != nil {
		return "", err
	}
	partitions, err := disk.Partitions(true)
	for _, partition := range partitions {
		if at := partition.Mountpoint; strings.HasPrefix(dir, at+"/") && len(at) > len(point) {
			point = at
		}
	}
	return point, err
}
