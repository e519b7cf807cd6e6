package pid1

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
)

// build makes init's next sandbox. Its root is the image, or else the host's.
func (s *server) build(image *wire.Image) {
	s.sandbox, s.broken = newSandbox(s.ground, image, s.used)
}

// show gives the sandbox its job. One that was built ahead has the host's root, and makes way for an image.
func (s *server) show(view wire.View) {
	if s.broken == nil && s.sandbox != nil && view.Image != nil {
		s.broken, s.sandbox = s.sandbox.dismantle(), nil
	}
	if s.broken == nil && s.sandbox == nil {
		s.build(view.Image)
	}
	if s.broken == nil {
		s.broken = s.sandbox.show(view)
	}
}

// rebuild replaces the sandbox. Of all that a task could see, only the PID namespace stays.
func (s *server) rebuild() {
	last := s.sandbox
	// Init holds no attempt, so it can simply exit. The agent clears up after it.
	if errors.Join(last.unmountProc(), last.dismantle()) != nil {
		os.Exit(0)
	}
	s.sandbox, s.groups = nil, groups{}
	s.tell(wire.Event{Rebuilt: true})
	if last.layer == nil {
		s.build(nil)
	}
}

// anchor moves the sandbox's root to wire.Anchor.
func (sb *sandbox) anchor() error {
	if err := os.Mkdir(wire.Anchor, 0o700); err != nil {
		return err
	}
	sb.anchored = true
	return pathError("mount", wire.Anchor, unix.MoveMount(sb.root, "", unix.AT_FDCWD, wire.Anchor, unix.MOVE_MOUNT_F_EMPTY_PATH))
}

// unmountRoot leaves a descriptor for one of the sandbox's mounts with no way to anything of the next sandbox's.
func (sb *sandbox) unmountRoot() error {
	if !sb.anchored {
		return detach(wire.FDPath(sb.root))
	}
	point, err := filepath.Abs(wire.Anchor)
	if err != nil {
		return err
	}
	return sb.withMirror(func(m *mirror) error { return m.onHost(func() error { return os.Remove(point) }) })
}

// dismantle takes a sandbox that holds no process out of init's mount namespace.
func (sb *sandbox) dismantle() error {
	err := sb.unmountRoot()
	if sb.mirror != nil {
		err = errors.Join(err, sb.mirror.close())
	}
	close(sb.launcher.work)
	err = errors.Join(err, unix.Close(sb.root), unix.Close(sb.underProc))
	// A job may have had a path mounted over the root itself.
	if point, _ := resolve(unix.AT_FDCWD, sb.Root, 0, 0); point >= 0 {
		defer unix.Close(point)
		if describe(point).Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0 {
			err = errors.Join(err, errors.New("the last sandbox's root is still mounted"))
		}
	}
	return err
}

func detach(point string) error {
	return pathError("unmount", point, unix.Unmount(point, unix.MNT_DETACH))
}
