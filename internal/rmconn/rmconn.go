// Package rmconn connects agents and clients to whichever of a list of RMs leads.
package rmconn

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
)

// Window is the flow-control window of a stream. A fixed one spares the pings with which gRPC would size it.
const Window = 1 << 20

// SocketBuffer is the most that is read from the unix socket, or written to it, at once. gRPC holds such a buffer only
// while it has bytes in it.
const SocketBuffer = 128 << 10

// Conn sends each call to the RM that last answered, and moves on to the next when that one is unavailable.
type Conn struct {
	// rms only grows.
	rms      atomic.Pointer[[]*endpoint]
	route    *Route
	tls      *tls.Config
	metadata []string
	learned  func(alive []string)

	mu        sync.Mutex
	closed    bool
	stop      context.CancelFunc
	following sync.WaitGroup
}

// IsSocket reports whether an address is a unix socket's path rather than HOST:PORT.
func IsSocket(address string) bool {
	return strings.Contains(address, "/") || !strings.Contains(address, ":")
}

// AnyTCP reports whether a list of addresses, with commas between, holds a HOST:PORT.
func AnyTCP(addresses string) bool {
	return slices.ContainsFunc(strings.Split(addresses, ","), func(address string) bool { return !IsSocket(address) })
}

// HostAddress is this host's first IP address that others could reach.
func HostAddress() string {
	addresses, _ := net.InterfaceAddrs() // Without them, loopback still serves a cluster of one host.
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() {
			return network.IP.String()
		}
	}
	return "127.0.0.1"
}

// Dial prepares connections to addresses, which have commas between them. TCP needs tlsConfig.
// Every call carries the given keys and values as metadata.
func Dial(addresses string, tlsConfig *tls.Config, pairs ...string) (*Conn, error) {
	c := &Conn{stop: func() {}, tls: tlsConfig, metadata: append([]string{api.ProtocolKey, strconv.Itoa(api.Protocol)}, pairs...)}
	var rms []*endpoint
	c.rms.Store(&rms)
	for address := range strings.SplitSeq(addresses, ",") {
		rm, err := dial(strings.TrimSpace(address), tlsConfig)
		if err != nil {
			return nil, errors.Join(err, c.Close())
		}
		rms = append(rms, rm)
	}
	c.route = NewRoute(len(rms))
	if len(rms) > 1 {
		c.followAll()
	}
	return c, nil
}

func dial(address string, tlsConfig *tls.Config) (_ *endpoint, err error) {
	network, authority, security, buffer := "unix", "localhost", insecure.NewCredentials(), SocketBuffer
	switch {
	case address == "":
		return nil, errors.New("an RM's address is empty; give a socket's path or HOST:PORT")
	case IsSocket(address):
	case tlsConfig == nil:
		return nil, fmt.Errorf("%s needs a certificate; get a token from an admin, then use `rung login` or `rungd agent --join`", address)
	default:
		network, authority, security, buffer = "tcp", address, credentials.NewTLS(tlsConfig), 32<<10
	}
	e := &endpoint{address: address}
	e.ClientConn, err = grpc.NewClient("passthrough:///"+authority,
		grpc.WithTransportCredentials(noting{security, e}),
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, e.note(err)
			}
			return conn, nil
		}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.3, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 10 * time.Second}),
		grpc.WithStaticStreamWindowSize(Window), grpc.WithStaticConnWindowSize(16*Window),
		grpc.WithReadBufferSize(buffer), grpc.WithWriteBufferSize(buffer),
		// A job within its limits can pass gRPC's 4MiB, as with thousands of added stages that failed, or a large gang's peers.
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(math.MaxInt32), grpc.ForceCodecV2(api.NewCodec())),
	)
	return e, err
}

// followAll begins to follow the RMs that are now known, in place of those that were.
func (c *Conn) followAll() {
	c.stop()
	var ctx context.Context
	ctx, c.stop = context.WithCancel(context.Background())
	c.following.Go(func() { c.follow(ctx) })
}

// follow finds the leader for a client whose calls last, or hang on an RM that is frozen.
func (c *Conn) follow(ctx context.Context) {
	select {
	case <-time.After(followAfter):
	case <-ctx.Done():
		return
	}
	var rms []grpc.ClientConnInterface
	for _, rm := range c.endpoints() {
		rms = append(rms, rm)
	}
	c.route.Follow(metadata.AppendToOutgoingContext(ctx, c.metadata...), rms)
}

// Close ends all calls.
func (c *Conn) Close() error {
	c.mu.Lock()
	c.closed = true
	c.stop()
	c.mu.Unlock()
	c.following.Wait()
	var errs []error
	for _, rm := range c.endpoints() {
		errs = append(errs, rm.Close())
	}
	return errors.Join(errs...)
}

// Skip moves on from the current RM, which has fallen silent.
func (c *Conn) Skip() {
	rm, _ := c.route.Current()
	c.route.Failed(rm, context.DeadlineExceeded)
}

// each offers a call to each RM in turn, until one is available.
func (c *Conn) each(call func(rm int) error) error {
	var failure error
	for range c.endpoints() {
		rm, _ := c.route.Current()
		err := call(rm)
		if !Unavailable(err) {
			return err
		}
		c.route.Failed(rm, err)
		// An RM's own words, such as that etcd is down, say more than a refused connection does.
		if failure == nil || !Unreachable(err) {
			failure = err
		}
	}
	return failure
}

// Invoke implements grpc.ClientConnInterface.
func (c *Conn) Invoke(ctx context.Context, method string, request, reply any, opts ...grpc.CallOption) error {
	ctx = metadata.AppendToOutgoingContext(ctx, c.metadata...)
	return c.each(func(rm int) error {
		ctx, release := c.route.Bind(ctx, rm)
		defer release()
		var reached peer.Peer
		var trailer metadata.MD
		err := c.endpoints()[rm].Invoke(ctx, method, request, reply, append([]grpc.CallOption{grpc.Peer(&reached), grpc.Trailer(&trailer)}, opts...)...)
		if reached.Addr == nil {
			return blame(ctx, c.endpoints()[rm].unsent(err))
		}
		c.learn(c.endpoints()[rm], trailer.Get(api.RMsKey))
		return blame(ctx, sent(err, trailer))
	})
}

// NewStream implements grpc.ClientConnInterface. A standby's refusal comes with the first receive, so the caller retries.
func (c *Conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts ...grpc.CallOption) (grpc.ClientStream, error) {
	ctx = metadata.AppendToOutgoingContext(ctx, c.metadata...)
	var stream grpc.ClientStream
	err := c.each(func(rm int) error {
		ctx, release := c.route.Bind(ctx, rm)
		moveOn := grpc.OnFinish(func(err error) {
			release()
			if Unavailable(err) {
				c.route.Failed(rm, err)
			}
		})
		opened, err := c.endpoints()[rm].NewStream(ctx, desc, method, append([]grpc.CallOption{moveOn}, opts...)...)
		if err != nil {
			release()
			return blame(ctx, c.endpoints()[rm].unsent(err))
		}
		stream = boundStream{opened, ctx}
		return nil
	})
	return stream, err
}

// Unavailable reports whether a call failed for want of a leading RM, and so may be made again.
func Unavailable(err error) bool { return status.Code(err) == codes.Unavailable }

// Cause is why a call was unavailable, without the layers that gRPC puts around it.
func Cause(err error) string {
	cause := strings.TrimRight(status.Convert(err).Message(), `"`)
	for _, layer := range []string{"connect: ", "handshake failed: ", "transport: "} {
		if _, after, found := strings.Cut(cause, layer); found {
			return after
		}
	}
	return cause
}

// Backoff spaces out the tries of a call. Its zero value is ready, and the first tries are quick so that a failover is.
type Backoff struct{ tries int }

// Wait sleeps before the next try, or returns the context's error.
func (b *Backoff) Wait(ctx context.Context) error { return b.WaitOr(ctx, nil) }

// WaitOr is a Wait that ends early when wake is closed.
func (b *Backoff) WaitOr(ctx context.Context, wake <-chan struct{}) error {
	b.tries++
	pause := min(time.Duration(b.tries)*10*time.Millisecond, time.Second)
	select {
	case <-time.After(pause/2 + rand.N(pause/2)):
		return nil
	case <-wake:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
