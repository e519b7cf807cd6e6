package pid1

import (
	"errors"
	"os"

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

// rebuild replaces the sandbox. Of all that a task could see, only the PID namespace and the kept groups stay.
func (s *server) rebuild() {
	last := s.sandbox
	// Init holds no attempt, so it can simply exit. The agent clears up after it.
	if errors.Join(last.unmountProc(), last.dismantle()) != nil {
		os.Exit(0)
	}
	s.sandbox = nil
	s.tell(wire.Event{Rebuilt: true})
	if last.layer == nil {
		s.build(nil)
	}
}

// dismantle takes a sandbox that holds no process out of init's mount namespace.
func (sb *sandbox) dismantle() error {
	var err error
	if sb.mirror != nil {
		err = sb.mirror.close()
	}
	close(sb.launcher.work)
	return errors.Join(err, sb.removeAnchor(), unix.Close(sb.root), unix.Close(sb.underProc))
}

func detach(point string) error {
	return pathError("unmount", point, unix.Unmount(point, unix.MNT_DETACH))
}
