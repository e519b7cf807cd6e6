package wire

import (
	"encoding/json"
	"errors"
	"io"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// Message is anything that travels on a Conn.
type Message interface {
	Hello | Request | Event | Exit | Input | Taken | Launch | Launched
}

// Conn carries JSON messages over a unix socket, on Go's poller. It avoids package net, which would make
// rung-init load the C library. Any number of goroutines may send, and one may receive.
type Conn struct {
	file    *os.File
	decoder *json.Decoder
}

// NewConn takes over a connected socket that does not block.
func NewConn(fd int) *Conn {
	file := os.NewFile(uintptr(fd), "sandbox socket")
	return &Conn{file: file, decoder: json.NewDecoder(file)}
}

// Send writes one message whole.
func Send[M Message](c *Conn, message M) error { return json.NewEncoder(c.file).Encode(message) }

// Receive reads the next message.
func Receive[M Message](c *Conn) (M, error) {
	var message M
	err := c.decoder.Decode(&message)
	return message, err
}

// SetWriteDeadline bounds the wait for a peer that does not read.
func (c *Conn) SetWriteDeadline(deadline time.Time) error { return c.file.SetWriteDeadline(deadline) }

// Close also ends a Receive that is waiting.
func (c *Conn) Close() error { return c.file.Close() }

// SendFiles passes descriptors, or none. It must come before any message in its direction.
func (c *Conn) SendFiles(fds []int) error {
	var rights []byte
	if len(fds) > 0 {
		rights = unix.UnixRights(fds...)
	}
	return WhenReady(c.file, func(fd int) error { return unix.Sendmsg(fd, []byte{0}, rights, nil, unix.MSG_NOSIGNAL) })
}

// ReceiveFiles takes the descriptors of SendFiles, at most three.
func (c *Conn) ReceiveFiles() ([]int, error) {
	rights := make([]byte, unix.CmsgSpace(3*4))
	err := WhenReady(c.file, func(fd int) error {
		n, length, _, _, err := unix.Recvmsg(fd, []byte{0}, rights, unix.MSG_CMSG_CLOEXEC)
		if err != nil {
			return err
		}
		rights = rights[:length]
		if n == 0 {
			return io.EOF
		}
		return nil
	})
	if err != nil || len(rights) == 0 {
		return nil, err
	}
	messages, err := unix.ParseSocketControlMessage(rights)
	if err != nil {
		return nil, err
	}
	return unix.ParseUnixRights(&messages[0])
}

// WhenReady calls try, and again each time that file is readable, until it returns anything but EAGAIN.
func WhenReady(file *os.File, try func(fd int) error) error {
	raw, err := file.SyscallConn()
	if err != nil {
		return err
	}
	var result error
	err = raw.Read(func(fd uintptr) bool {
		for result = unix.EINTR; errors.Is(result, unix.EINTR); {
			result = try(int(fd))
		}
		return !errors.Is(result, unix.EAGAIN)
	})
	if err != nil {
		return err
	}
	return result
}

// Listen makes the socket of the sandbox in dir, for its init to inherit.
func Listen(dir string) (int, error) {
	return socket(dir, func(fd int, address unix.Sockaddr) error {
		if err := unix.Bind(fd, address); err != nil {
			return err
		}
		return unix.Listen(fd, 128)
	})
}

// Dial connects to the sandbox in dir and greets it. It does not wait for init to accept.
func Dial(dir string, hello Hello) (*Conn, error) {
	fd, err := socket(dir, unix.Connect)
	if err != nil {
		return nil, err
	}
	conn := NewConn(fd)
	hello.Version = Version
	if err := Send(conn, hello); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

// socket names the address through a descriptor, since a path is limited to 108 bytes, and since tasks
// can read it in /proc/net/unix.
func socket(dir string, use func(int, unix.Sockaddr) error) (int, error) {
	dirFD, err := unix.Open(dir, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, &os.PathError{Op: "open", Path: dir, Err: err}
	}
	defer unix.Close(dirFD)
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socket", err)
	}
	if err := use(fd, &unix.SockaddrUnix{Name: FDPath(dirFD) + "/" + Socket}); err != nil {
		unix.Close(fd)
		return 0, &os.PathError{Op: "reach the socket in", Path: dir, Err: err}
	}
	return fd, nil
}

// FDPath names an open descriptor, for calls that take only a path. One of init's threads has descriptors of its own.
func FDPath(fd int) string { return "/proc/thread-self/fd/" + strconv.Itoa(fd) }

// Unreachable reports whether an error from Dial means that no init listens there.
func Unreachable(err error) bool {
	for _, errno := range [...]unix.Errno{unix.ECONNREFUSED, unix.ECONNRESET, unix.EPIPE, unix.ENOENT} {
		if errors.Is(err, errno) {
			return true
		}
	}
	return false
}
