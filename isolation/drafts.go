package isolation

import (
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// maxDrafts covers the results that one commit of the RM frees together.
const maxDrafts = 64

// drafts names the files in which records are prepared. It keeps those of forgotten attempts for new ones,
// because to make and free an inode is most of a record's cost, and on some file systems grows with the rate.
type drafts struct {
	dir  string
	mu   sync.Mutex
	last int
	free []string
}

func (d *drafts) newName() string {
	d.last++
	return d.dir + "/" + strconv.Itoa(d.last)
}

// take returns a name that is the caller's alone.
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

// keep moves a record among the drafts, or reports false.
func (d *drafts) keep(record string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	name := d.newName()
	if len(d.free) >= maxDrafts || unix.Rename(record, name) != nil {
		return false
	}
	d.free = append(d.free, name)
	return true
}
