package pid1

import (
	"errors"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/paths"
	"github.com/rung/rung/isolation/internal/hostfs"
	"github.com/rung/rung/isolation/internal/wire"
)

// coverClosed covers whatever the user may not read at a site or beneath it.
func (m *mirror) coverClosed(s site) error {
	if m.access.Closed(s.source) {
		return m.cover(s, s.source)
	}
	for _, closed := range m.access.Edges(s.source, true) {
		if err := m.cover(s, closed); err != nil {
			return err
		}
	}
	return nil
}

// coverAgain covers the closed paths in every window. The host may have made or replaced one since the last time.
func (m *mirror) coverAgain() error {
	// A task may have renamed a directory above one of its mounts, as it can in an image.
	for i, point := range m.points {
		if target, err := realPath(m.root, point); err == nil {
			m.windows[i].target = target
		}
	}
	for _, closed := range m.access.Edges("/", true) {
		if err := m.eachShowing(closed, func(w window, _ []window) error { return m.cover(m.inSandbox(w), closed) }); err != nil {
			return err
		}
	}
	return nil
}

// cover mounts something that no task may open on a host path within a site, unless that is done already.
func (m *mirror) cover(whole site, closed string) error {
	s := whole.part(closed)
	point, err := m.open(s, 0)
	switch {
	case errors.Is(err, unix.EACCES):
		return m.coverObstacle(whole, closed)
	case errors.Is(err, unix.ENOENT), errors.Is(err, unix.ENOTDIR):
		return nil
	case err != nil:
		return pathError("open", s.target, err)
	}
	done, directory := deviceOf(point) == m.stage.device, isDir(point)
	unix.Close(point)
	if done {
		return nil
	}
	if err := m.pinParents(whole, closed); err != nil {
		return err
	}
	if m.hung[m.table.Holder(closed)] {
		// To mount on it would wait for the lookups that hang in it.
		if err := m.at(s, func(point int) error { return unix.Unmount(wire.FDPath(point), unix.MNT_DETACH) }); err != nil {
			return pathError("unmount", closed, err)
		}
	}
	name, err := m.stage.add(directory)
	if err != nil {
		return err
	}
	open, err := m.leaveWays(name, closed)
	if err != nil {
		return pathError("make a cover for", closed, err)
	}
	lid, err := resolve(m.stage.fd, name, 0, 0)
	if err != nil {
		return pathError("open the cover for", closed, err)
	}
	defer unix.Close(lid)
	if err := m.atUnlessGone(s, func(point int) error { return attach(lid, point, readOnly|noDevices) }); err != nil {
		return pathError("cover", closed, err)
	}
	for _, source := range open {
		if err := m.reopen(s.part(source), hostfs.Rebase(source, closed, name)); !errors.Is(err, unix.ENOENT) {
			complain("show "+source, err)
		}
	}
	return nil
}

// coverObstacle is for a closed path that neither the account nor a squashed root can reach. If the directory in the way
// is the account's own, a task could open it again with chmod. So that directory is covered in its place.
func (m *mirror) coverObstacle(whole site, closed string) error {
	for dir := closed; dir != whole.source; {
		dir = path.Dir(dir)
		point, err := m.open(whole.part(dir), 0)
		if err != nil {
			continue
		}
		owner := describe(point).Uid
		unix.Close(point)
		if owner == m.sandbox.Account.UID {
			return m.cover(whole, dir)
		}
		break
	}
	return nil
}

// reopen shows an open path that lies beneath a cover. Its place in the cover has the given name on the stage.
func (m *mirror) reopen(s site, name string) error {
	copied, err := m.copyOut(s.window, unix.O_DIRECTORY)
	if errors.Is(err, unix.ENOTDIR) {
		copied, err = m.copyOut(s.window, 0)
	}
	if err != nil {
		return err
	}
	defer unix.Close(copied)
	// One of the right kind may be there already.
	if isDir(copied) {
		_ = unix.Mkdirat(m.stage.fd, name, 0)
	} else {
		_, _ = unix.Unlinkat(m.stage.fd, name, unix.AT_REMOVEDIR), unix.Mknodat(m.stage.fd, name, unix.S_IFREG, 0)
	}
	return m.at(s, func(point int) error { return m.place(s.window, copied, point) })
}

// pinParents makes mount points of the directories above a closed path, so that they cannot be renamed.
// A task could otherwise move the path out from under its rule, for the next task to read.
func (m *mirror) pinParents(whole site, closed string) error {
	parent := path.Dir(closed)
	if whole.attributes&readOnly != 0 || closed == whole.source || parent == whole.source {
		return nil
	}
	if err := m.pinParents(whole, parent); err != nil {
		return err
	}
	return m.atUnlessGone(whole.part(parent), func(point int) error {
		if describe(point).Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
			return nil
		}
		return pathError("pin", parent, attach(point, point, whole.attributes))
	})
}

// leaveWays makes the directories in a cover that lead to the open paths beneath it, and returns those paths.
// The directories can be passed through and not listed. Their other names are there but closed, so that a task
// is told that it may not read them, and not that they are missing.
func (m *mirror) leaveWays(cover, closed string) (open []string, err error) {
	inCover := func(source string) string { return hostfs.Rebase(source, closed, cover) }
	ways := map[string]bool{}
	makeWayTo := func(source string) {
		dir := closed
		for step := range strings.SplitSeq(strings.TrimPrefix(source[len(closed):], "/"), "/") {
			if !ways[dir] {
				_ = unix.Mkdirat(m.stage.fd, inCover(dir), 0) // The cover itself exists.
				ways[dir], err = true, errors.Join(err, unix.Fchmodat(m.stage.fd, inCover(dir), 0o111, 0))
			}
			dir = path.Join(dir, step)
		}
	}
	for _, source := range m.access.Edges(closed, false) {
		if !hostfs.WithinAny(source, open) {
			open = append(open, source)
			makeWayTo(source)
		}
	}
	for source, target := range m.access.Links {
		if source != closed && paths.Within(source, closed) && !hostfs.WithinAny(source, open) {
			makeWayTo(source)
			err = errors.Join(err, unix.Symlinkat(target, m.stage.fd, inCover(source)))
		}
	}
	for dir := range ways {
		for _, name := range m.namesIn(dir) {
			_ = unix.Mkdirat(m.stage.fd, inCover(path.Join(dir, name)), 0) // A way or a link may have the name.
		}
	}
	return open, err
}
