package standing

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/client"
	"github.com/rung/rung/yarn/gateway"
)

// Work is the main function of a worker. It serves the connections that it is handed, until the first process ends or it is idle.
func Work(ctx context.Context, dial func() (*client.Client, error), options gateway.Options) error {
	control, err := connOf[*net.UnixConn](controlFD)
	if err != nil {
		return fmt.Errorf("only `rung yarn` starts this command: %w", err)
	}
	defer control.Close()
	options.Port, options.WebPort = ClientPort, WebPort
	var current *session
	defer func() { current.close() }()
	for {
		next, err := receive(control, gateway.TicketLife)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded) && current != nil && !current.gateway.Idle():
			continue
		case errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		}
		// The user may log in, or log in again, at any time.
		if current == nil || current.loggedOut(ctx) {
			current.close()
			if current, err = open(ctx, dial, options); err != nil {
				next.refuse(ctx, err)
				continue
			}
		}
		current.listeners[next.kind].conns <- next.conn
	}
}

func receive(control *net.UnixConn, within time.Duration) (arrival, error) {
	if err := control.SetReadDeadline(time.Now().Add(within)); err != nil {
		return arrival{}, err
	}
	speaks, extra := make([]byte, 1), make([]byte, unix.CmsgSpace(4))
	_, length, _, _, err := control.ReadMsgUnix(speaks, extra)
	if err != nil {
		return arrival{}, err
	}
	messages, err := unix.ParseSocketControlMessage(extra[:length])
	if err == nil && len(messages) == 1 {
		if fds, err := unix.ParseUnixRights(&messages[0]); err == nil && len(fds) == 1 {
			conn, err := connOf[*net.TCPConn](fds[0])
			return arrival{conn, kind(speaks[0])}, err
		}
	}
	return arrival{}, errors.New("a worker of the YARN gateway could not take a connection, since it has too many open files")
}

// A session is a gateway, with the connection to the RM that it uses.
type session struct {
	client    *client.Client
	gateway   *gateway.Gateway
	listeners map[kind]*handed
	stop      func()
}

func open(ctx context.Context, dial func() (*client.Client, error), options gateway.Options) (*session, error) {
	c, err := dial()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(ctx)
	g, err := gateway.New(ctx, c, options)
	if err != nil {
		cancel()
		c.Close()
		return nil, fmt.Errorf("the YARN gateway cannot act for %s, who needs the RM's socket or a `rung login`: %w", os.Getenv("USER"), err)
	}
	s := &session{client: c, gateway: g, listeners: map[kind]*handed{kindRPC: newHanded(), kindWeb: newHanded()}}
	var serving sync.WaitGroup
	serving.Go(func() { g.Serve(s.listeners[kindRPC], s.listeners[kindWeb]) })
	s.stop = func() { cancel(); serving.Wait() }
	return s, nil
}

// loggedOut reports whether the RM no longer takes the session's login. During an outage it is false.
func (s *session) loggedOut(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := s.client.GetOverview(ctx, &emptypb.Empty{})
	return status.Code(err) == codes.Unauthenticated || status.Code(err) == codes.PermissionDenied
}

func (s *session) close() {
	if s != nil {
		s.stop()
		s.client.Close()
	}
}

// handed is a listener whose connections another process has accepted.
type handed struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newHanded() *handed { return &handed{conns: make(chan net.Conn), closed: make(chan struct{})} }

func (h *handed) Accept() (net.Conn, error) {
	select {
	case conn := <-h.conns:
		return conn, nil
	case <-h.closed:
		return nil, net.ErrClosed
	}
}

func (h *handed) Close() error {
	h.once.Do(func() { close(h.closed) })
	return nil
}

func (h *handed) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
