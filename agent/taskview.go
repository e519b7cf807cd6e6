package agent

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/rung/rung/isolation"
)

var errNotTheTasks = errors.New("that is outside the task's own files, so the node will not read it; copy it into $RUNG_OUT instead")

// A taskView is the bundle.Tree in which the links under $RUNG_OUT are followed. It has the task's own files, at the
// paths that the task knew them by, and nothing else: the agent is root, and must read nothing that the task could not.
type taskView struct {
	// written and given have host paths by the task's: of what it could write to, and of its files and inputs.
	written, given map[string]string
	roots          map[string]*os.Root
}

// givenBy lists what a task is given to read.
func givenBy(spec isolation.Spec) map[string]string {
	if spec.In == "" && len(spec.Files) == 0 {
		return nil
	}
	given := map[string]string{}
	for _, file := range spec.Files {
		given[path.Join(isolation.WorkDir, file.Name)] = file.Source
	}
	if spec.In != "" {
		given[isolation.InDir] = spec.In
	}
	return given
}

func (t *attempt) view(out *os.Root) *taskView {
	return &taskView{written: t.process.Writable(), given: t.given, roots: map[string]*os.Root{isolation.OutDir: out}}
}

func (v *taskView) close() {
	for top, root := range v.roots {
		if top != isolation.OutDir {
			_ = root.Close() // Only a handle on a directory.
		}
	}
}

// A location is a name within a root. mixed says that mount points may lie among the task's files there.
type location struct {
	root  *os.Root
	name  string
	mixed bool
}

func (v *taskView) locate(file string) (at location, err error) {
	for top := file; top != "/"; top = path.Dir(top) {
		dir, base := v.written[top], "."
		at.mixed = dir != "" && top != isolation.OutDir
		if dir == "" {
			dir, base = filepath.Split(v.given[top])
			if dir == "" {
				continue
			}
		}
		if v.roots[top] == nil {
			root, err := os.OpenRoot(dir)
			if err != nil {
				return at, err
			}
			v.roots[top] = root
		}
		at.root, at.name = v.roots[top], path.Join(base, file[len(top):])
		return at, nil
	}
	return at, errNotTheTasks
}

func (v *taskView) Lstat(file string) (fs.FileInfo, error) {
	at, err := v.locate(file)
	if err != nil {
		return nil, err
	}
	info, err := at.root.Lstat(at.name)
	if err != nil {
		return nil, err
	}
	// What root made in the task's directories is a mount point. It is empty here, and was not for the task.
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || at.mixed && at.name != "." && stat.Uid == 0 {
		return nil, errNotTheTasks
	}
	return info, nil
}

func (v *taskView) Readlink(file string) (string, error) {
	for top := range v.written {
		if strings.HasPrefix(top, file+"/") {
			return "", syscall.EINVAL // It only leads to one of the task's directories.
		}
	}
	if _, err := v.Lstat(file); err != nil {
		return "", err
	}
	at, err := v.locate(file)
	if err != nil {
		return "", err
	}
	return at.root.Readlink(at.name)
}

func (v *taskView) OpenFile(file string, flag int) (*os.File, error) {
	at, err := v.locate(file)
	if err != nil {
		return nil, err
	}
	return at.root.OpenFile(at.name, flag, 0)
}
