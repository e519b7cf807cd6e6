package bundle

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// A folder is a directory being packed, with a rule for links.
type folder interface {
	stat(name string) (fs.FileInfo, error)
	open(name string, flag int) (*os.File, error)
	readlink(name string) (string, error)
	enter(name string) (folder, error)
	close()
}

// confined sees links as links, and nothing outside its root.
type confined struct{ root *os.Root }

func (c confined) stat(name string) (fs.FileInfo, error) { return c.root.Lstat(name) }
func (c confined) readlink(name string) (string, error)  { return c.root.Readlink(name) }
func (c confined) close()                                { _ = c.root.Close() }

func (c confined) open(name string, flag int) (*os.File, error) {
	return c.root.OpenFile(name, flag, 0)
}

func (c confined) enter(name string) (folder, error) {
	root, err := c.root.OpenRoot(name)
	return confined{root}, err
}

// following sees what links point to. It is a prefix for paths, which are not
// cleaned, because "link/.." is not ".".
type following string

func (f following) readlink(name string) (string, error) { return os.Readlink(string(f) + name) }
func (f following) enter(name string) (folder, error)    { return f + following(name) + "/", nil }
func (following) close()                                 {}

func (f following) open(name string, flag int) (*os.File, error) {
	return os.OpenFile(string(f)+name, flag, 0)
}

func (f following) stat(name string) (fs.FileInfo, error) {
	info, err := os.Stat(string(f) + name)
	if errors.Is(err, fs.ErrNotExist) {
		if target, linkErr := f.readlink(name); linkErr == nil {
			return nil, fmt.Errorf("it is a link to %q, and that %w", target, fs.ErrNotExist)
		}
	}
	return info, err
}
