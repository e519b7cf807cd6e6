package isolation

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation/internal/wire"
)

// DiskUsage samples the disk that the attempt takes in WorkDir, OutDir, /tmp, /var/tmp and its layer over an image,
// with the files that it has deleted but still holds open or mapped.
func (a *Attempt) DiskUsage() (resource.Bytes, error) {
	if project, ok := a.project(); ok {
		return project.Used()
	}
	dir := a.host.dirs.scratch(a.record.Sandbox)
	var top unix.Stat_t
	if err := unix.Stat(dir, &top); err != nil {
		return 0, &fs.PathError{Op: "stat", Path: dir, Err: err}
	}
	sum := diskSum{devices: map[uint64]bool{top.Dev: true}, seen: map[uint64]bool{}}
	dirs, layer := a.host.dirs.taskDirs(a.record.Sandbox), filepath.Join(dir, wire.Layer)
	written, _ := os.ReadDir(layer) // Only a task in an image has any.
	inImage := len(written) > 0
	if inImage {
		dirs = append(dirs, layer)
	}
	for _, name := range dirs {
		if err := sum.addTree(name); err != nil {
			return sum.total, err
		}
	}
	for _, pid := range a.group().Processes() {
		process := "/proc/" + strconv.Itoa(pid)
		// A file that is open through the overlay gives the overlay's device, and not the disk's.
		if root := (unix.Stat_t{}); inImage && unix.Stat(process+"/root", &root) == nil {
			sum.devices[root.Dev] = true
		}
		sum.addDeleted(process + "/fd")
		sum.addDeleted(process + "/map_files")
	}
	return sum.total, nil
}

type diskSum struct {
	devices map[uint64]bool
	// seen holds the inodes that can be met twice.
	seen  map[uint64]bool
	total resource.Bytes
}

func (d *diskSum) addTree(dir string) error {
	// A task that moves a directory cuts this sample short, and the next one makes up for it.
	if err := (walker{visit: d.addEntry}).walk(dir); !errors.Is(err, errMoved) {
		return err
	}
	return nil
}

func (d *diskSum) addEntry(dir int, name string) (bool, error) {
	var stat unix.Stat_t
	if err := unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return false, err
	}
	d.add(&stat)
	return stat.Mode&unix.S_IFMT == unix.S_IFDIR, nil
}

func (d *diskSum) add(stat *unix.Stat_t) {
	if d.seen[stat.Ino] {
		return
	}
	if stat.Nlink != 1 && stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		d.seen[stat.Ino] = true
	}
	d.total += resource.Bytes(stat.Blocks) * 512
}

// addDeleted reads each link before it follows one, since a file on a dead mount would hang the stat.
func (d *diskSum) addDeleted(links string) {
	entries, _ := os.ReadDir(links) // The process may have ended.
	for _, entry := range entries {
		link := filepath.Join(links, entry.Name())
		var stat unix.Stat_t
		if target, _ := os.Readlink(link); strings.HasSuffix(target, " (deleted)") &&
			unix.Stat(link, &stat) == nil && d.devices[stat.Dev] && stat.Nlink == 0 {
			d.add(&stat)
		}
	}
}
