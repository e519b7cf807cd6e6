package pid1

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"path"
	"runtime"
	"runtime/debug"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/confine"
	"github.com/rung/rung/isolation/internal/wire"
)

// relay is an autofs of init's own, which stands in the sandbox for one of the host's. The kernel holds a task that
// looks into it, while the mirror has the host mount the file system, and places a copy of that.
type relay struct {
	window
	// indirect means that the names in the directory are mounted, and not the directory.
	indirect bool
	fd       int
}

// From linux/auto_fs.h: the two answers to a request, and the layout of an autofs_v5_packet.
const (
	autofsReady, autofsFail = 0x9360, 0x9361

	packetToken, packetDevice, packetNameLength, packetName, packetSize = 8, 12, 40, 44, 304
)

// relayAutomounts covers each of the host's automounts at a site or beneath it.
func (m *mirror) relayAutomounts(s site) error {
	for _, mount := range m.table.Visible {
		if !mount.IsAutomount() || !s.shows(mount.Point) || m.access.Closed(mount.Point) || s.window == hostRoot && !mount.ServesTasks() {
			continue
		}
		part := s.part(mount.Point)
		if err := m.at(part, func(point int) error { return m.mountRelay(part, point, mount.IsIndirect()) }); err != nil {
			return pathError("relay the automount on", mount.Point, err)
		}
	}
	return nil
}

func (m *mirror) mountRelay(s site, point int, indirect bool) error {
	kind := "direct"
	if indirect {
		kind = "indirect"
	}
	options := fmt.Sprintf("fd=%d,minproto=5,maxproto=5,%s", m.requestsIn, kind)
	if err := unix.Mount("rung", wire.FDPath(point), "autofs", unix.MS_NOSUID|unix.MS_NODEV, options); err != nil {
		return err
	}
	top, err := m.open(s, unix.O_DIRECTORY)
	if err != nil {
		return err
	}
	defer unix.Close(top)
	fd, err := unix.Openat(top, ".", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	m.relays[deviceOf(fd)] = relay{s.window, indirect, fd}
	m.sandbox.relaying.Store(true)
	if indirect {
		// A listing shows what the host's would.
		for _, name := range m.namesIn(s.source) {
			err = errors.Join(err, unix.Mkdirat(fd, name, 0o755))
		}
	}
	return err
}

func (m *mirror) serveRequests() {
	for packet := make([]byte, packetSize); ; {
		if _, err := m.requests.Read(packet); err != nil {
			if !m.isClosed() {
				complain("hear of automounts", err)
			}
			return
		}
		field := func(offset int) uint32 { return binary.NativeEndian.Uint32(packet[offset:]) }
		complain("answer for an automount", m.do(func() error {
			r := m.relays[uint64(field(packetDevice))]
			var answer uint = autofsReady
			if m.automount(r, string(packet[packetName:][:field(packetNameLength)])) != nil {
				answer = autofsFail // The task is told that there is no such file, as it would be on the host.
			}
			return unix.IoctlSetInt(r.fd, answer, int(field(packetToken)))
		}))
	}
}

// automount shows what the host mounts for a relay, or for a name in it.
func (m *mirror) automount(r relay, name string) error {
	s := m.inSandbox(r.window)
	if r.indirect {
		s = s.part(path.Join(r.source, name))
	}
	// Something may have been mounted there meanwhile, or over the relay.
	if device := cmp.Or(m.deviceAt(s), m.deviceAt(m.inSandbox(r.window))); device != deviceOf(r.fd) {
		return nil
	}
	show := func(int) error { return m.cover(s, s.source) }
	if !m.access.Closed(s.source) {
		copied, err := m.copyOut(s.window, unix.O_DIRECTORY)
		if err != nil {
			return err
		}
		defer unix.Close(copied)
		show = func(point int) error { return m.place(s.window, copied, point) }
	}
	if r.indirect {
		_ = unix.Mkdirat(r.fd, name, 0o755) // It may be there for the listing.
	}
	return m.at(s, show)
}

// wake mounts the automounts on the way to a path of the sandbox, and reports whether the path exists.
// Init's own looks mount nothing, because the kernel knows it as the daemon of its relays.
func (m *mirror) wake(name string) bool {
	const maxLinks = 40
	here, ahead := "/", strings.Split(name, "/")
	for links := 0; len(ahead) > 0 && links <= maxLinks; {
		here, ahead = path.Join(here, ahead[0]), ahead[1:]
		for _, r := range m.relays {
			if r.indirect && r.target == path.Dir(here) || !r.indirect && r.target == here {
				_ = m.automount(r, path.Base(here)) // The look below finds out.
			}
		}
		fd, err := m.open(site{dir: m.root, name: here}, unix.O_NOFOLLOW)
		if err != nil {
			return false
		}
		var buf [unix.PathMax]byte
		n, err := unix.Readlinkat(fd, "", buf[:])
		unix.Close(fd)
		if err == nil {
			links++
			here, ahead = path.Dir(here), append(strings.Split(string(buf[:n]), "/"), ahead...)
			if buf[0] == '/' {
				here = "/"
			}
		}
	}
	return len(ahead) == 0
}

// wakeFor mounts what init will look at to start a command: its directory, and the places where its program may be.
func (sb *sandbox) wakeFor(cmd command) error {
	return sb.withMirror(func(m *mirror) error {
		m.wake(cmd.dir)
		for _, program := range confine.Candidates(cmd.argv[0], cmd.env) {
			if m.wake(confine.From(cmd.dir, program)) {
				break
			}
		}
		return nil
	})
}

// keepRelaying lets the mirror run during a launch, which may wait for it, as when a script's interpreter is
// automounted. A fork holds its processor until the exec, and a garbage collection would wait for that processor.
func keepRelaying() (done func()) {
	processors, percent := runtime.GOMAXPROCS(2), debug.SetGCPercent(-1)
	return func() {
		debug.SetGCPercent(percent)
		runtime.GOMAXPROCS(processors)
	}
}
