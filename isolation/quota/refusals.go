package quota

import (
	"encoding/binary"
	"errors"
	"sync"
	"syscall"
	"time"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
)

// Refusals hears from the kernel of each write that a quota refuses. What a project holds would not tell: programs
// delete a half-written file before they exit, and one large request is refused whole.
// It is safe for concurrent use.
type Refusals struct {
	mu sync.Mutex
	// socket is -1 where the kernel's news cannot be heard, as outside the first network namespace.
	socket int
	// wholeSince is the time from which no news has been missed.
	wholeSince time.Time
	last       map[key]time.Time
}

// Listen begins to collect refusals.
func Listen() *Refusals {
	return &Refusals{socket: subscribe(), wholeSince: time.Now(), last: map[key]time.Time{}}
}

func subscribe() int {
	family, err := netlink.GenlFamilyGet("VFS_DQUOT")
	if err != nil || len(family.Groups) == 0 {
		return -1
	}
	socket, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, unix.NETLINK_GENERIC)
	if err != nil {
		return -1
	}
	if errors.Join(unix.Bind(socket, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}),
		unix.SetsockoptInt(socket, unix.SOL_NETLINK, unix.NETLINK_ADD_MEMBERSHIP, int(family.Groups[0].ID))) != nil {
		unix.Close(socket)
		return -1
	}
	return socket
}

// Close stops listening.
func (r *Refusals) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.socket >= 0 {
		unix.Close(r.socket)
	}
	r.socket = -1
}

// Met reports whether a task that began at the given time has run into its project's limit.
func (r *Refusals) Met(p Project, limit resource.Bytes, began time.Time, failed bool) bool {
	heard, deaf := r.since(p.key, began)
	if !heard && !deaf {
		return false
	}
	used, err := p.Used()
	return err == nil && evidence{heard: heard, failed: failed, limit: limit, left: limit - used}.convicts()
}

// evidence is what is known of a task that a quota has refused, or may have.
type evidence struct {
	heard, failed bool
	limit, left   resource.Bytes
}

// convicts needs two signs of the three. A refusal alone is no proof, since XFS also reports those that it then
// overcomes by taking back space that it had set aside. With no news, a project that is quite full counts as two.
func (e evidence) convicts() bool {
	const largestWrite, smallestWrite = 4 * resource.MiB, 16 * resource.KiB
	nearlyFull := e.left <= min(e.limit/8, largestWrite)
	if e.heard {
		return e.failed || nearlyFull
	}
	return nearlyFull && (e.failed || e.left < smallestWrite)
}

// since needs no wait, because the kernel sends its news before the refused call returns.
func (r *Refusals) since(project key, began time.Time) (heard, deaf bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.socket < 0 {
		return false, true
	}
	// A task that tries again and again makes news without end.
	const most = 1000
	var buffer [512]byte
	for range most {
		n, err := unix.Read(r.socket, buffer[:])
		if errors.Is(err, unix.ENOBUFS) {
			r.wholeSince = time.Now()
		} else if err != nil {
			break
		} else if refused, ok := parseRefusal(buffer[:n]); ok {
			r.last[refused] = time.Now()
		}
	}
	return r.last[project].After(began), r.wholeSince.After(began)
}

func parseRefusal(datagram []byte) (refused key, ok bool) {
	// The attributes QUOTA_NL_A_*, and QUOTA_NL_BHARDWARN.
	const kind, id, warning, major, minor, atHardLimit = 1, 2, 3, 4, 5, 4
	messages, err := syscall.ParseNetlinkMessage(datagram)
	if err != nil || len(messages) == 0 || len(messages[0].Data) < nl.SizeofGenlmsg {
		return key{}, false
	}
	attributes, err := nl.ParseRouteAttr(messages[0].Data[nl.SizeofGenlmsg:])
	values := map[uint16]uint32{}
	for _, attribute := range attributes {
		switch len(attribute.Value) {
		case 4:
			values[attribute.Attr.Type] = binary.NativeEndian.Uint32(attribute.Value)
		case 8:
			values[attribute.Attr.Type] = uint32(binary.NativeEndian.Uint64(attribute.Value))
		}
	}
	return key{unix.Mkdev(values[major], values[minor]), values[id]},
		err == nil && values[kind] == projectType && values[warning] == atHardLimit && isOurs(values[id])
}
