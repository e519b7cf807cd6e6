package isolation

import (
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// maxDrafts covers the results that one commit of the RM frees together.
const maxDrafts = 64

// drafts keeps used files or directories so that they can be renamed and used again. Making and freeing an inode is
// most of what a new one costs, and on some file systems that cost grows with the launch rate.
type drafts struct {
	// prefix is a directory and the start of a name.
	prefix string
	mu     sync.Mutex
	last   int
	free   []string
}

func (d *drafts) newName() string {
	d.last++
	return d.prefix + strconv.Itoa(d.last)
}

// take returns a name that is the caller's alone. Nothing may have that name yet.
func (d *drafts) take() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.free) == 0 {
		return d.newName()
	}
	name := d.free[len(d.free)-1]
	d.free = d.free[:len(d.free)-1]
	return name
}

// keep moves something among the drafts, or reports false.
func (d *drafts) keep(path string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	name := d.newName()
	if len(d.free) >= maxDrafts || unix.Rename(path, name) != nil {
		return false
	}
	d.free = append(d.free, name)
	return true
}
