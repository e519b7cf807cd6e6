package forward

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Tasks share their node's network, but each sees only its own processes. So a port is a task's if one of the
// processes that it sees listens there.

// A listener is a listening TCP socket of the node.
type listener struct {
	address netip.AddrPort
	own     bool
}

// List runs inside a task, and writes the ports on which that listens.
func List(to io.Writer) error {
	all, err := listeners()
	ports := map[uint16]bool{}
	for _, l := range all {
		if l.own {
			ports[l.address.Port()] = true
		}
	}
	for _, port := range slices.Sorted(maps.Keys(ports)) {
		if _, err := fmt.Fprintln(to, port); err != nil {
			return err
		}
	}
	return err
}

// Connect runs inside a task, and joins two streams to one of that task's ports.
func Connect(port uint16, in io.Reader, out io.Writer) error {
	all, err := listeners()
	if err != nil {
		return err
	}
	address, err := choose(all, port)
	if err != nil {
		return err
	}
	conn, err := net.DialTCP("tcp", nil, net.TCPAddrFromAddrPort(address))
	if err != nil {
		return err
	}
	defer conn.Close()
	go func() {
		_, _ = io.Copy(conn, in) // A server that has stopped reading may still have an answer.
		_ = conn.CloseWrite()
	}()
	_, err = io.Copy(out, conn)
	return err
}

// choose returns an address at which only the task itself can answer.
func choose(all []listener, port uint16) (netip.AddrPort, error) {
	for _, l := range all {
		if !l.own || l.address.Port() != port {
			continue
		}
		target := l.address.Addr()
		if target.IsUnspecified() && target.Is4() {
			target = netip.AddrFrom4([4]byte{127, 0, 0, 1})
		} else if target.IsUnspecified() {
			target = netip.IPv6Loopback()
		}
		if !slices.ContainsFunc(all, func(other listener) bool {
			at := other.address.Addr()
			return !other.own && other.address.Port() == port && (at == target || at.IsUnspecified() && at.Is4() == target.Is4())
		}) {
			return netip.AddrPortFrom(target, port), nil
		}
	}
	return netip.AddrPort{}, fmt.Errorf("the task does not listen on port %d, and only its own ports are forwarded", port)
}

func listeners() (all []listener, err error) {
	held := map[string]bool{}
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fd/*") // The pattern is well formed.
	for _, descriptor := range descriptors {
		if target, err := os.Readlink(descriptor); err == nil {
			held[target] = true
		}
	}
	table, err := os.ReadFile("/proc/self/net/tcp")
	if err != nil {
		return nil, err
	}
	table6, _ := os.ReadFile("/proc/self/net/tcp6") // The node may have no IPv6.
	for line := range strings.Lines(string(table) + string(table6)) {
		const local, state, inode, listening = 1, 3, 9, "0A"
		if fields := strings.Fields(line); len(fields) > inode && fields[state] == listening {
			address, err := parseAddress(fields[local])
			if err != nil {
				return nil, err
			}
			all = append(all, listener{address, held["socket:["+fields[inode]+"]"]})
		}
	}
	return all, nil
}

// parseAddress reads the kernel's ADDRESS:PORT, in which each four bytes of the address are a number in the host's order.
func parseAddress(text string) (netip.AddrPort, error) {
	host, digits, _ := strings.Cut(text, ":")
	port, badPort := strconv.ParseUint(digits, 16, 16)
	raw, badHost := hex.DecodeString(host)
	if badPort != nil || badHost != nil || len(raw) != net.IPv4len && len(raw) != net.IPv6len {
		return netip.AddrPort{}, fmt.Errorf("the kernel lists a socket at %q, which is no address", text)
	}
	for word := range slices.Chunk(raw, 4) {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	address, _ := netip.AddrFromSlice(raw)
	return netip.AddrPortFrom(address.Unmap(), uint16(port)), nil
}
