// Package quota limits a directory tree with a project quota of XFS or ext4.
//
// A project is a number that every file inherits from its directory. The file system sums the blocks of each project,
// and refuses the write that would pass its limit.
package quota

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
)

// Rung's projects lie far above those that admins number by hand. They are used again and again, because a file
// system keeps a record of each number for good.
const (
	firstID = 1 << 30
	idCount = 1 << 16
)

// Project is the project of a directory.
type Project struct {
	dir string
	key
}

type key struct {
	device uint64
	id     uint32
}

// Usable reports whether directories made in dir can be given hard limits. They cannot where dir is in an admin's own
// project, whose limit they would escape.
func Usable(dir string) bool {
	var state quotaState
	var attributes fileAttributes
	return withDir(dir, func(fd int) error {
		state.version = 1
		return errors.Join(control(fd, getState, 0, unsafe.Pointer(&state)), attributes.ioctl(fd, getAttributes))
	}) == nil && state.flags&projectsEnforced != 0 && attributes.project == 0
}

// next is where the search for a free project goes on. It begins at random, since agents may share a file system.
var next = struct {
	sync.Mutex
	offset uint32
}{offset: rand.Uint32()}

func nextID() uint32 {
	next.Lock()
	defer next.Unlock()
	next.offset++
	return firstID + next.offset%idCount
}

// Claim gives an empty directory a project that no other file has, with no limit.
func Claim(dir string) error {
	return withDir(dir, func(fd int) error {
		var attributes fileAttributes
		if err := attributes.ioctl(fd, getAttributes); err != nil {
			return err
		}
		for range idCount {
			attributes.project, attributes.flags = nextID(), attributes.flags|inheritProject
			if alone, err := join(fd, &attributes); alone || err != nil {
				return err
			}
		}
		return fmt.Errorf("all %d projects from %d on are in use", idCount, firstID)
	})
}

// join moves a directory into a project if that is empty, and reports whether no other has joined at the same time.
func join(fd int, attributes *fileAttributes) (alone bool, err error) {
	record, err := readRecord(fd, attributes.project)
	if err != nil || record.inodes > 0 {
		return false, err
	}
	if record.hardBlocks > 0 {
		if err := setLimit(fd, attributes.project, 0); err != nil {
			return false, err
		}
	}
	if err := attributes.ioctl(fd, setAttributes); err != nil {
		return false, err
	}
	record, err = readRecord(fd, attributes.project)
	return record.inodes == 1, err
}

// Of returns the project that Claim gave a directory, and reports false if it has none.
func Of(dir string) (Project, bool) {
	var attributes fileAttributes
	var stat unix.Stat_t
	err := withDir(dir, func(fd int) error { return errors.Join(attributes.ioctl(fd, getAttributes), unix.Fstat(fd, &stat)) })
	return Project{dir, key{stat.Dev, attributes.project}}, err == nil && isOurs(attributes.project)
}

func isOurs(id uint32) bool { return id >= firstID && id < firstID+idCount }

// Limit sets the most that the project may hold. Zero is no limit.
func (p Project) Limit(limit resource.Bytes) error {
	return withDir(p.dir, func(fd int) error { return setLimit(fd, p.id, limit) })
}

// Used is what the project holds, with the files that are deleted but still open.
func (p Project) Used() (used resource.Bytes, err error) {
	err = withDir(p.dir, func(fd int) error {
		record, err := readRecord(fd, p.id)
		used = resource.Bytes(record.blocks) * sector
		return err
	})
	return used, err
}

// withDir holds a directory open only for a moment, so that an admin can unmount its disk.
func withDir(dir string, do func(fd int) error) error {
	fd, err := unix.Open(dir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err == nil {
		err = do(fd)
		unix.Close(fd)
	}
	if err != nil {
		return &fs.PathError{Op: "use the project quota of", Path: dir, Err: err}
	}
	return nil
}
