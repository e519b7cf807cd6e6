package peer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"
)

// The states of a connection that both ends hold. A client may have said that it will send no more.
const stateEstablished, stateFinWait1, stateFinWait2, stateCloseWait = 1, 4, 5, 8

// These three have the layouts of linux/inet_diag.h.
type (
	diagID struct {
		LocalPort, RemotePort [2]byte
		Local, Remote         [16]byte
		Interface             uint32
		Cookie                [2]uint32
	}
	diagRequest struct {
		Header                      unix.NlMsghdr
		Family, Protocol, Extras, _ uint8
		States                      uint32
		ID                          diagID
	}
	diagReply struct {
		Family, State, Timer, Retransmits          uint8
		ID                                         diagID
		Expires, ReadQueue, WriteQueue, UID, Inode uint32
	}
)

// findSocket looks up the one socket that has these two ends.
func findSocket(local, remote netip.AddrPort) (socket, error) {
	reply, err := askKernel(requestFor(local, remote))
	switch {
	case errors.Is(err, unix.ENOENT):
		return socket{}, errGone
	case err != nil:
		return socket{}, fmt.Errorf("asking the kernel who the client is, which needs sock_diag: %w", err)
	case !slices.Contains([]uint8{stateEstablished, stateFinWait1, stateFinWait2}, reply.State) || reply.Inode == 0:
		// The kernel may answer with a listener on the same port, or with a closed socket, whose uid reads as root's.
		return socket{}, errGone
	}
	return socket{uid: reply.UID, inode: reply.Inode}, nil
}

func requestFor(local, remote netip.AddrPort) diagRequest {
	const anyCookie = ^uint32(0)
	request := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, ID: diagID{Cookie: [2]uint32{anyCookie, anyCookie}}}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	// This also finds an IPv6 socket that talks to an IPv4 address, as Java's do.
	if local.Addr().Unmap().Is4() {
		request.Family = unix.AF_INET
	}
	copy(request.ID.Local[:], local.Addr().Unmap().AsSlice())
	copy(request.ID.Remote[:], remote.Addr().Unmap().AsSlice())
	binary.BigEndian.PutUint16(request.ID.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(request.ID.RemotePort[:], remote.Port())
	return request
}

func askKernel(request diagRequest) (reply diagReply, err error) {
	fd, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return reply, err
	}
	defer unix.Close(fd)
	// Once connected, the socket takes messages from the kernel alone.
	if err := unix.Connect(fd, &unix.SockaddrNetlink{Family: unix.AF_NETLINK}); err != nil {
		return reply, err
	}
	encoded, err := binary.Append(nil, binary.NativeEndian, request)
	if err != nil {
		return reply, err
	}
	if _, err := unix.Write(fd, encoded); err != nil {
		return reply, err
	}
	// The kernel has answered by the time that the write returns.
	answer := make([]byte, 4096)
	n, _, err := unix.Recvfrom(fd, answer, unix.MSG_DONTWAIT)
	if err != nil {
		return reply, err
	}
	var header unix.NlMsghdr
	if _, err := binary.Decode(answer[:n], binary.NativeEndian, &header); err != nil {
		return reply, err
	}
	body := answer[unix.SizeofNlMsghdr:n]
	if header.Type == unix.NLMSG_ERROR {
		return reply, unix.Errno(-int32(binary.NativeEndian.Uint32(body)))
	}
	_, err = binary.Decode(body, binary.NativeEndian, &reply)
	return reply, err
}

func connected(conn *net.TCPConn) (yes bool) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return false
	}
	err = raw.Control(func(fd uintptr) {
		info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO)
		yes = err == nil && (info.State == stateEstablished || info.State == stateCloseWait)
	})
	return yes && err == nil
}
