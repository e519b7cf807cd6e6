package rmconn

import (
	"context"
	"errors"
	"net"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// gRPC gives one code, and only words, for an RM that refuses a call, one that cannot be reached, and a connection
// that breaks. This file tells them apart by what happened.

var (
	errUnreachable = errors.New("no connection could be made")
	errBroken      = errors.New("the connection broke")
)

// Unreachable reports whether a call failed because no connection could be made, so that no RM saw it.
// errors.Is then finds the cause too, such as fs.ErrPermission.
func Unreachable(err error) bool { return errors.Is(err, errUnreachable) }

// Broken reports whether a call reached an RM, and the connection broke before that ended it.
func Broken(err error) bool { return errors.Is(err, errBroken) }

// A failure is gRPC's error, with its causes.
type failure struct {
	error
	causes error
}

func (f failure) GRPCStatus() *status.Status { return status.Convert(f.error) }
func (f failure) Unwrap() error              { return f.causes }

// An endpoint is the connection to one RM.
type endpoint struct {
	*grpc.ClientConn
	address string
	// setback is how the latest dial or handshake ended.
	setback atomic.Pointer[error]
}

func (e *endpoint) note(err error) error {
	e.setback.Store(&err)
	return err
}

// unsent classifies the error of a call that got no connection.
func (e *endpoint) unsent(err error) error {
	if !Unavailable(err) {
		return err
	}
	causes := errUnreachable
	if setback := e.setback.Load(); setback != nil {
		causes = errors.Join(causes, *setback)
	}
	return failure{err, causes}
}

// sent classifies the error of a call that got one. An RM that refuses a call sends a trailer with the refusal.
func sent(err error, trailer metadata.MD) error {
	if Unavailable(err) && len(trailer) == 0 {
		return failure{err, errBroken}
	}
	return err
}

// noting tells an endpoint how each handshake ends.
type noting struct {
	credentials.TransportCredentials
	endpoint *endpoint
}

func (n noting) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := n.TransportCredentials.ClientHandshake(ctx, authority, raw)
	return conn, info, n.endpoint.note(err)
}

func (n noting) Clone() credentials.TransportCredentials {
	return noting{n.TransportCredentials.Clone(), n.endpoint}
}
