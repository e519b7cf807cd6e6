package pid1

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/paths"
	"github.com/rung/rung/isolation/internal/hostfs"
	"github.com/rung/rung/isolation/internal/wire"
)

// window shows the host's path source at the sandbox's path target. Neither has a link in it.
type window struct {
	source, target string
	attributes     uint64
}

// hostRoot is the host runtime's view.
var hostRoot = window{"/", "/", readOnly | noDevices}

// part is the window on a host path within the source.
func (w window) part(source string) window {
	return window{source, hostfs.Rebase(source, w.source, w.target), w.attributes}
}

// shows reports whether a host path is seen through the window.
func (w window) shows(source string) bool {
	own := []string{"/proc", "/run", "/dev", wire.TempDir, wire.VarTempDir}
	return paths.Within(source, w.source) && (w != hostRoot || !hostfs.WithinAny(source, own))
}

// site is where a window's mounts are just now: at its target in the sandbox, or still on the stage.
type site struct {
	window
	dir  int
	name string
}

func (m *mirror) inSandbox(w window) site { return site{w, m.root, w.target} }

func (s site) part(source string) site {
	return site{s.window.part(source), s.dir, hostfs.Rebase(source, s.source, s.name)}
}

// open returns the uppermost mount at the site. It follows no link, since a running task may have made one.
func (m *mirror) open(s site, flags uint64) (fd int, err error) {
	err = m.sandbox.asEither(func() (err error) {
		fd, err = resolve(s.dir, s.name, flags, unix.RESOLVE_IN_ROOT|unix.RESOLVE_NO_SYMLINKS)
		return err
	})
	return fd, err
}

// at calls do with the site, unless it is missing or out of every task's reach.
func (m *mirror) at(s site, do func(point int) error) error {
	return m.atUnless(s, do, unix.ENOENT, unix.ENOTDIR, unix.EACCES)
}

// atUnlessGone is for a site that was in reach a moment ago. A task may have shut the way only to open it again.
func (m *mirror) atUnlessGone(s site, do func(point int) error) error {
	return m.atUnless(s, do, unix.ENOENT, unix.ENOTDIR)
}

func (m *mirror) atUnless(s site, do func(point int) error, excuses ...unix.Errno) error {
	point, err := m.open(s, 0)
	if errno, _ := errors.AsType[unix.Errno](err); slices.Contains(excuses, errno) {
		return nil
	} else if err != nil {
		return pathError("open", s.target, err)
	}
	defer unix.Close(point)
	return do(point)
}

// deviceAt returns the file system of a site, or zero if it is missing.
func (m *mirror) deviceAt(s site) uint64 {
	fd, err := m.open(s, 0)
	if err != nil {
		return 0
	}
	defer unix.Close(fd)
	return deviceOf(fd)
}

// stage is a small file system that no task sees. Mounts are made ready on it, and covers are cut from it.
type stage struct {
	fd     int
	device uint64
	names  int
}

// stageDir is its name in the sandbox's directory.
const stageDir = "stage"

func newStage() (s stage, err error) {
	const name = stageDir
	if err := os.Mkdir(name, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return s, err
	}
	if err := unix.Mount("tmpfs", name, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=711,size=32m"); err != nil {
		return s, pathError("mount", name, err)
	}
	if s.fd, err = resolve(unix.AT_FDCWD, name, unix.O_DIRECTORY, 0); err != nil {
		return s, pathError("open", name, err)
	}
	s.device = deviceOf(s.fd)
	return s, nil
}

// add makes a directory or a file that only root may open, and returns its name.
func (s *stage) add(isDir bool) (string, error) {
	s.names++
	name := strconv.Itoa(s.names)
	if isDir {
		return name, pathError("make", "a directory to mount on", unix.Mkdirat(s.fd, name, 0))
	}
	return name, pathError("make", "a file to mount on", unix.Mknodat(s.fd, name, unix.S_IFREG, 0))
}

// copyOut copies the mounts at a window's source. With O_DIRECTORY it wakes an automount there.
func (m *mirror) copyOut(w window, flags uint64) (copied int, err error) {
	err = m.onHost(func() error {
		// To enter a namespace is also to move to its root.
		source, err := m.open(site{w, unix.AT_FDCWD, w.source}, flags)
		if err != nil {
			return err
		}
		defer unix.Close(source)
		copied, err = cloneTree(source, w.attributes)
		return err
	})
	return copied, pathError("open", w.source, err)
}

// place makes a copy of the host's mounts safe on the stage, and then moves it to the point in one step.
func (m *mirror) place(w window, copied, point int) error {
	name, err := m.stage.add(isDir(copied))
	if err != nil {
		return err
	}
	if err := unix.MoveMount(copied, "", m.stage.fd, name, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return pathError("mount", w.target, err)
	}
	// The copy may hold mounts that are newer than the last survey.
	if err := m.survey(); err != nil {
		return err
	}
	staged := site{w, m.stage.fd, name}
	for _, step := range []func(site) error{m.hideOwn, m.relayAutomounts, m.coverClosed} {
		if err := step(staged); err != nil {
			return err
		}
	}
	top, err := m.open(staged, 0)
	if err != nil {
		return pathError("open", w.target, err)
	}
	defer unix.Close(top)
	err = unix.MoveMount(top, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
	return pathError("mount", w.target, err)
}

// refresh shows what the host now has at a site's source.
func (m *mirror) refresh(s site) error {
	return m.at(s, func(point int) error {
		copied, err := m.copyOut(s.window, 0)
		if err != nil {
			return err
		}
		defer unix.Close(copied)
		return m.place(s.window, copied, point)
	})
}

// hidden lists the host's directories that are empty in every sandbox.
func (m *mirror) hidden() []string { return slices.Concat(m.sandbox.Hide, m.table.OtherProcs()) }

func (m *mirror) hideOwn(s site) error {
	for _, dir := range m.hidden() {
		if !s.shows(dir) {
			continue
		}
		if err := m.at(s.part(dir), func(point int) error {
			return pathError("hide", dir, unix.Mount("tmpfs", wire.FDPath(point), "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, smallAndRoots))
		}); err != nil {
			return err
		}
	}
	return nil
}

// eachShowing calls do with each window that shows a host path, and has no later window over it.
func (m *mirror) eachShowing(source string, do func(w window, later []window) error) error {
	var err error
	for i, w := range m.windows {
		if !w.shows(source) {
			continue
		}
		target, later := w.part(source).target, m.windows[i+1:]
		if !slices.ContainsFunc(later, func(over window) bool { return paths.Within(target, over.target) }) {
			err = errors.Join(err, do(w, later))
		}
	}
	return err
}

// followHost shows what the host mounts beneath the job's mounts from now on.
func (m *mirror) followHost() {
	raw, err := m.mountinfo.SyscallConn()
	if err == nil {
		// The file is reported ready once for each change.
		err = raw.Read(func(uintptr) bool {
			complain("show a new mount", m.do(m.showNewMounts))
			return false
		})
	}
	if !m.isClosed() {
		complain("follow the host's mounts", err)
	}
}

func (m *mirror) showNewMounts() error {
	if err := m.survey(); err != nil {
		return err
	}
	before := m.known
	m.noteMounts()
	err := m.coverAgain()
	var shown []string
	for _, mount := range m.table.Visible {
		skip := before[mount] || hostfs.WithinAny(mount.Point, shown) || hostfs.WithinAny(mount.Point, m.hidden())
		if skip || m.access.Closed(mount.Point) || m.table.Automounted(mount) {
			continue
		}
		shown = append(shown, mount.Point)
		err = errors.Join(err, m.eachShowing(mount.Point, func(w window, later []window) error {
			s := m.inSandbox(w).part(mount.Point)
			// To cover another of the job's mounts could make a read-only path writable.
			if w == hostRoot || slices.ContainsFunc(later, func(inner window) bool { return paths.Within(inner.target, s.target) }) {
				return nil
			}
			return m.refresh(s)
		}))
	}
	return err
}

func (m *mirror) noteMounts() {
	m.known = map[hostfs.Mount]bool{}
	for _, mount := range m.table.Visible {
		m.known[mount] = true
	}
}

// complain tells init's log of a failure that leaves a running task with less to see, and never with more.
func complain(what string, err error) {
	if err != nil {
		fmt.Fprintf(os.Stderr, "rung-init: cannot %s: %v\n", what, err)
	}
}

// realPath returns the path by which an open file is reached from root.
func realPath(root, fd int) (string, error) {
	top, err := os.Readlink(wire.FDPath(root))
	if err != nil {
		return "", err
	}
	name, err := os.Readlink(wire.FDPath(fd))
	if err != nil || !paths.Within(name, top) {
		return "", errors.Join(err, unix.ENOENT)
	}
	return path.Join("/", name[len(top):]), nil
}
