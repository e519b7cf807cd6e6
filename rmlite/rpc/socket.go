package rpc

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/trust"
)

// ListenSocket opens the unix socket to every account. The kernel says who each caller is.
func ListenSocket(path string) (net.Listener, error) {
	if most := len(unix.RawSockaddrUnix{}.Path) - 1; len(path) > most {
		return nil, fmt.Errorf("the socket's path %s is longer than the kernel's %d bytes; use a shorter --dir", path, most)
	}
	if conn, err := net.Dial("unix", path); err == nil {
		return nil, errors.Join(fmt.Errorf("another RM is serving %s; stop it, or use another --dir", path), conn.Close())
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == os.ModeSocket {
		if err := os.Remove(path); err != nil {
			return nil, err
		}
	}
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// localPeer is the account at the other end of a unix socket.
type localPeer struct {
	credentials.CommonAuthInfo
	uid  uint32
	name string
	// shared is set for an account that tasks run under by default.
	shared bool
	// task is set for a task that runs as its user.
	task bool
	conn net.Conn
}

func (localPeer) AuthType() string { return "unix" }

func (p localPeer) caller(parts *Parts) (_ caller, err error) {
	who := caller{Caller: auth.Caller{Roles: auth.User, Name: p.name}, conn: p.conn}
	switch {
	case p.uid == 0:
		who.Roles |= auth.Admin | auth.Node
	case p.shared || (parts != nil && parts.Links.IsTaskAccount(p.uid)):
		err = errs.Denied.Errorf("%s is the account that tasks share, and is never a user; use your own account", p.name)
	case p.task:
		err = errs.Denied.Errorf("the RM's socket does not take a task for its user; unset RUNG_ADDR, so that the call goes through the node with RUNG_TOKEN")
	case parts != nil:
		who.validity, err = parts.Issuer.Ledger.Welcome(p.name)
	}
	return who, err
}

// peerCredentials identifies the callers on a unix socket.
type peerCredentials struct {
	credentials.TransportCredentials
}

func newPeerCredentials() peerCredentials { return peerCredentials{insecure.NewCredentials()} }

func (c peerCredentials) Clone() credentials.TransportCredentials { return c }

func (peerCredentials) ServerHandshake(conn net.Conn) (net.Conn, credentials.AuthInfo, error) {
	socket, ok := conn.(*net.UnixConn)
	if !ok {
		return nil, nil, errors.ErrUnsupported
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return nil, nil, err
	}
	var cred *unix.Ucred
	if failure := raw.Control(func(fd uintptr) { cred, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }); failure != nil || err != nil {
		return nil, nil, errors.Join(failure, err)
	}
	peer := localPeer{uid: cred.Uid, name: "root", conn: conn}
	peer.SecurityLevel = credentials.PrivacyAndIntegrity
	if cred.Uid != 0 {
		peer.name = strconv.Itoa(int(cred.Uid))
		account, err := user.LookupId(peer.name)
		if err == nil {
			peer.name = account.Username
		} else if !errors.As(err, new(user.UnknownUserIdError)) {
			return nil, nil, err // a directory service that is down must not rename its users
		}
		peer.shared = trust.IsSharedAccount(peer.name)
		groups, err := peerGroups(raw)
		if err != nil {
			return nil, nil, err
		}
		peer.task = slices.Contains(groups, api.TaskGroup)
	}
	return conn, peer, nil
}

// peerGroups returns the supplementary groups that the other end had when it connected. x/sys has no call for it.
func peerGroups(raw syscall.RawConn) ([]uint32, error) {
	const gidBytes = 4
	for size := uint32(64 * gidBytes); ; {
		groups := make([]uint32, size/gidBytes)
		var errno unix.Errno
		err := raw.Control(func(fd uintptr) {
			_, _, errno = unix.Syscall6(unix.SYS_GETSOCKOPT, fd, unix.SOL_SOCKET, unix.SO_PEERGROUPS,
				uintptr(unsafe.Pointer(&groups[0])), uintptr(unsafe.Pointer(&size)), 0)
		})
		switch {
		case err != nil:
			return nil, err
		case errno == 0:
			return groups[:size/gidBytes], nil
		case errno != unix.ERANGE: // With that, the kernel has said what size it needs.
			return nil, errno
		}
	}
}
