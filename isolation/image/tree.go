package image

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/rung/rung/internal/resource"
)

const (
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
	// mostSteps bounds the names looked at to find one directory, through links and all.
	mostSteps = 512
	deepest   = 256
)

// tree is a root filesystem in memory. Links are followed only here, where they cannot lead out of it.
type tree struct {
	root               *inode
	implied, mostNodes int
}

type inode struct {
	parent   *inode            // of a directory
	depth    int               // likewise
	children map[string]*inode // nil unless it is a directory
	target   string            // of a symbolic link
	data     string            // the path of a regular file's data
}

func newTree(mostNodes int) *tree {
	root := &inode{children: map[string]*inode{}}
	root.parent = root
	return &tree{root: root, mostNodes: mostNodes}
}

// apply lays the layer in dir over the tree. Whiteouts go first, since they hide only what lies below.
func (t *tree) apply(ctx context.Context, dir string) error {
	entries, err := load[[]entry](path.Join(dir, entriesName))
	if err != nil {
		return err
	}
	for _, whiteouts := range []bool{true, false} {
		for number, e := range entries {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			switch hides := strings.HasPrefix(path.Base(e.Path), whiteoutPrefix); {
			case hides && whiteouts:
				t.hide(e)
			case !hides && !whiteouts && e.Path != ".":
				if err := t.add(e, dataPath(dir, number)); err != nil {
					return fmt.Errorf("%.200q: %w", e.Path, err)
				}
			}
		}
	}
	return nil
}

// hide follows no link: where this layer turns a link into a directory, its whiteouts are not for the target.
func (t *tree) hide(e entry) {
	dir := t.root
	parent, name := path.Split(e.Path)
	for step := range strings.FieldsFuncSeq(parent, func(r rune) bool { return r == '/' }) {
		dir = dir.children[step]
		if dir == nil {
			return
		}
	}
	if name == opaqueWhiteout {
		clear(dir.children)
	}
	delete(dir.children, strings.TrimPrefix(name, whiteoutPrefix))
}

func (t *tree) add(e entry, data string) error {
	if e.Kind == tar.TypeXGlobalHeader {
		return nil
	}
	dir, err := t.directory(path.Dir(e.Path))
	if err != nil {
		return err
	}
	name := path.Base(e.Path)
	switch e.Kind {
	case tar.TypeDir:
		if old := dir.children[name]; old == nil || old.children == nil {
			_, err = dir.makeDirectory(name)
		}
	case tar.TypeReg:
		dir.children[name] = &inode{data: data}
	case tar.TypeSymlink:
		dir.children[name] = &inode{target: e.Target}
	case tar.TypeLink:
		from, err := t.directory(path.Dir(e.Target))
		if err != nil {
			return err
		}
		original := from.children[path.Base(e.Target)]
		if original == nil || original.children != nil {
			return fmt.Errorf("it is a hard link to %.200q, which is not a file in the image", e.Target)
		}
		dir.children[name] = original
	default: // A device or a pipe would be a way out of the container, or between tasks.
		dir.children[name] = &inode{}
	}
	return err
}

// directory finds a directory as the kernel would inside the container, and makes what is missing of it.
func (t *tree) directory(name string) (dir *inode, err error) {
	dir = t.root
	for steps := 0; name != ""; steps++ {
		if steps > mostSteps || t.implied > t.mostNodes {
			return nil, errors.New("its path has a loop of links, or too many directories")
		}
		var step string
		step, name, _ = strings.Cut(name, "/")
		switch next := dir.children[step]; {
		case step == "" || step == ".":
		case step == "..":
			dir = dir.parent
		case next == nil:
			t.implied++
			if dir, err = dir.makeDirectory(step); err != nil {
				return nil, err
			}
		case next.target != "":
			name = next.target + "/" + name
			if name[0] == '/' {
				dir = t.root
			}
		case next.children == nil:
			return nil, fmt.Errorf("%.200q in its path is not a directory", step)
		default:
			dir = next
		}
	}
	return dir, nil
}

func (n *inode) makeDirectory(name string) (*inode, error) {
	if n.depth == deepest {
		return nil, fmt.Errorf("it is more than %d directories deep", deepest)
	}
	n.children[name] = &inode{parent: n, depth: n.depth + 1, children: map[string]*inode{}}
	return n.children[name], nil
}

// write makes n at a path whose parents it has itself just made, and returns the space that this took.
func (n *inode) write(ctx context.Context, at string, owner Owner) (resource.Bytes, error) {
	switch {
	case n.data != "":
		return 0, writeError(os.Link(n.data, at))
	case n.target != "":
		return resource.Bytes(len(n.target)), writeError(errors.Join(os.Symlink(n.target, at), os.Lchown(at, owner.UID, owner.GID)))
	case n.children == nil:
		return 0, nil
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	}
	if err := os.Mkdir(at, 0o755); err != nil {
		return 0, writeError(err)
	}
	total := resource.Bytes(block)
	for name, child := range n.children {
		size, err := child.write(ctx, at+"/"+name, owner)
		if err != nil {
			return 0, err
		}
		total += size
	}
	return total, writeError(errors.Join(os.Chmod(at, 0o755), os.Chown(at, owner.UID, owner.GID))) // whatever the umask
}

func writeError(err error) error {
	if errno, _ := errors.AsType[syscall.Errno](err); errno == syscall.ENAMETOOLONG || errno == syscall.EMLINK {
		return fmt.Errorf("one of its files cannot be made: %w", errno)
	}
	return onNode(err)
}
