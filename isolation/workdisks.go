package isolation

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// A work disk is a directory on another disk, which one Host has to itself. Everything on it is named by a link in
// the Host's own directories, and what has no link is garbage. So recovery never waits for a disk that hangs, and
// what a broken disk would not let go of can be removed when it is back.

// placed is the set of the directories on work disks that have a link.
type placed struct {
	mu sync.Mutex
	// disks is by a directory's random name, since a disk may be reached by more than one path.
	disks map[string]string
}

func (p *placed) set(dir string, linked bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if linked {
		p.disks[filepath.Base(dir)] = filepath.Dir(dir)
	} else {
		delete(p.disks, filepath.Base(dir))
	}
}

func (p *placed) has(dir string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.disks[filepath.Base(dir)] != ""
}

// findPlaced reads the links of an earlier agent. It must miss none, or a sweep would take a running task's files.
func (h *Host) findPlaced() error {
	h.placed.disks = map[string]string{}
	for parent, inside := range map[string]string{h.dirs.sandboxes(): scratchName, h.jobDirLink(""): "", h.cfg.InputDir: ""} {
		entries, err := os.ReadDir(parent)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		for _, entry := range entries {
			link := filepath.Join(parent, entry.Name(), inside)
			if dir := follow(link); dir != link {
				h.placed.set(dir, true)
			}
		}
	}
	return nil
}

// follow returns where a link of Place's leads, or else the name itself.
func follow(name string) string {
	if target, err := os.Readlink(name); err == nil {
		return target
	}
	return name
}

// diskOf returns the work disk that a link of Place's leads to, or nothing.
func diskOf(name string) string {
	if target := follow(name); target != name {
		return filepath.Dir(target)
	}
	return ""
}

// Place makes a directory that only root can enter, if it does not exist, and returns its path. With no work disk that
// is name. With one, name becomes a link to it, and must be in Config.InputDir.
func (h *Host) Place(name, disk string) (dir string, err error) {
	dir = follow(name)
	if disk != "" && dir == name {
		dir = filepath.Join(disk, filepath.Base(name)+"."+rand.Text())
		if err := os.Symlink(dir, name); err != nil {
			return "", err
		}
		h.placed.set(dir, true)
	}
	if err := os.Mkdir(dir, 0o700); !errors.Is(err, fs.ErrExist) {
		return dir, err
	}
	return dir, nil
}

// Remove deletes what Place made. What a work disk will not give up is left to Sweep.
func (h *Host) Remove(name string) error {
	if dir := follow(name); dir != name {
		h.warn("remove files from a disk, and will try again", removeTree(dir))
		defer h.placed.set(dir, false)
	}
	return removeTree(name)
}

// Sweep removes the garbage from a work disk.
func (h *Host) Sweep(disk string) error {
	entries, err := os.ReadDir(disk)
	for _, entry := range entries {
		if dir := filepath.Join(disk, entry.Name()); !h.placed.has(dir) {
			err = errors.Join(err, removeTree(dir))
		}
	}
	return err
}

// WorkDisks lists those on which anything is kept.
func (h *Host) WorkDisks() []string {
	h.placed.mu.Lock()
	defer h.placed.mu.Unlock()
	return slices.Compact(slices.Sorted(maps.Values(h.placed.disks)))
}

// WipeDisk removes a work disk of a Host that has been wiped.
func WipeDisk(disk string) error { return removeTree(disk) }
