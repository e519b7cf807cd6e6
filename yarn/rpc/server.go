package rpc

import (
	"context"
	"log/slog"
	"net"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/peer"
)

// A Caller is who is at the other end of a connection. Exactly one field is set.
type Caller struct {
	// User is what Config.Identify returned.
	User string
	// Token holds the bytes of a token's identifier. The client has proved that it knows the password.
	Token string
}

// Config says whom a server admits. The text of a hook's error reaches the client.
type Config struct {
	// Identify names the user of a connection that has no token. Without it, only tokens are admitted.
	Identify func(net.Conn) (user string, err error)
	// Password returns the password of a token. The identifier is not yet proved, and may be any bytes.
	// Without it, no token is admitted.
	Password func(ctx context.Context, identifier []byte) ([]byte, error)
	Limits   Limits
}

type method func(ctx context.Context, caller Caller, body frame) (proto.Message, error)

// A Server answers calls on any number of listeners.
type Server struct {
	cfg     Config
	methods map[Protocol]map[string]method

	open                      *semaphore.Weighted
	lobby                     *lobby
	connections, calls, bytes *quota
}

// NewServer returns a server with no methods.
func NewServer(cfg Config) *Server {
	cfg.Limits = cfg.Limits.withDefaults()
	return &Server{
		cfg:         cfg,
		methods:     map[Protocol]map[string]method{},
		open:        semaphore.NewWeighted(int64(cfg.Limits.Connections)),
		lobby:       &lobby{limit: cfg.Limits.CallerConnections, waiting: map[uint32][]net.Conn{}},
		connections: newQuota(cfg.Limits.CallerConnections),
		calls:       newQuota(cfg.Limits.CallerCalls),
		bytes:       newQuota(cfg.Limits.CallerBytes),
	}
}

// Handle adds a method, before Serve is called. Calls run side by side, and their context ends with their connection.
// An error that has no Class reaches the client as a YarnException.
func Handle[Request, Response proto.Message](s *Server, protocol Protocol, name string, handler func(context.Context, Caller, Request) (Response, error)) {
	if s.methods[protocol] == nil {
		s.methods[protocol] = map[string]method{}
	}
	var none Request
	requestType := none.ProtoReflect().Type()
	s.methods[protocol][name] = func(ctx context.Context, caller Caller, body frame) (proto.Message, error) {
		request := requestType.New().Interface().(Request)
		if err := body.next(request); err != nil {
			return nil, ServerException.Errorf("the request for %s cannot be read: %v", name, err)
		}
		return handler(ctx, caller, request)
	}
}

func (s *Server) call(ctx context.Context, caller Caller, body frame) (_ proto.Message, err error) {
	defer contain(&err)
	var header hadooppb.RequestHeader
	if err := body.next(&header); err != nil {
		return nil, ServerException.Errorf("the call's header cannot be read: %v", err)
	}
	protocol, name := Protocol(header.GetDeclaringClassProtocolName()), header.GetMethodName()
	if s.methods[protocol] == nil {
		return nil, NoSuchProtocol.Errorf("Rung does not serve the protocol %.200q at this address", protocol)
	}
	if s.methods[protocol][name] == nil {
		return nil, NoSuchMethod.Errorf("Rung does not serve YARN's call %.200q", name)
	}
	defer trace(name, time.Now())
	return s.methods[protocol][name](ctx, caller, body)
}

// contain is deferred, and turns a panic into an error, so that one caller's input cannot end the others' service.
func contain(err *error) {
	if fault := recover(); fault != nil {
		slog.Error("a YARN call panicked", "panic", fault, "stack", string(debug.Stack()))
		*err = ServerException.Errorf("Rung failed while it served this call (%v); report this as a bug", fault)
	}
}

// Refuse tells the client of a connection why it is not served, and closes it.
func Refuse(ctx context.Context, socket net.Conn, why error) {
	s := NewServer(Config{Identify: func(net.Conn) (string, error) { return "", why }, Limits: Limits{Opening: 5 * time.Second}})
	newConn(s, socket).serve(ctx, func() {})
}

// Serve answers the listener's connections until ctx ends or the listener is closed.
// It then closes the listener and the connections, and waits for the calls in flight.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { listener.Close() })
	for socket := range peer.Accept(listener) {
		switch {
		case s.open.TryAcquire(1):
			leaveLobby := s.lobby.enter(socket)
			running.Go(func() {
				defer s.open.Release(1)
				defer leaveLobby()
				newConn(s, socket).serve(ctx, leaveLobby)
			})
		default:
			newConn(s, socket).sendFatal(Retriable.Errorf("Rung's gateway is at its limit of %d connections; try again later", s.cfg.Limits.Connections))
			socket.Close()
		}
	}
}
