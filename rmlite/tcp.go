package rmlite

import (
	"cmp"
	"context"
	"crypto"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/pki"
	"github.com/rung/rung/internal/rmconn"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/trust"
)

// A connection without a good certificate gets enough to join or to be told why not, and no more.
const (
	strangerTime  = 20 * time.Second
	strangerBytes = 64 << 10
)

// listenTCP serves the network, if the RM is to, and settles the address that it gives out.
func (rm *RM) listenTCP(config Config) error {
	if rm.address = rm.socket; config.Listen == "" {
		return nil
	}
	listener, err := net.Listen("tcp", config.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with --listen", err)
	}
	// After one commit, thousands of links may each hold a write buffer for a few hundred bytes.
	const writeBuffer = 8 << 10
	rm.serve(listener, tlsCredentials{credentials.NewTLS(nil), rm, make(chan struct{}, runtime.GOMAXPROCS(0))}, writeBuffer)
	host, _, _ := net.SplitHostPort(config.Listen) // Listen took it.
	bound, _ := listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		host = rmconn.HostAddress()
	}
	rm.address = cmp.Or(config.Advertise, net.JoinHostPort(host, strconv.Itoa(bound.Port)))
	return nil
}

// remotePeer is the other end of a TLS connection.
type remotePeer struct {
	credentials.CommonAuthInfo
	conn io.Closer
	// refused says why it has no certificate that counts. Without it, public is its key and key is that key's id.
	refused error
	public  crypto.PublicKey
	key     string
}

func (*remotePeer) AuthType() string { return "tls" }

// tlsCredentials identifies the callers on TCP.
type tlsCredentials struct {
	credentials.TransportCredentials
	rm    *RM
	turns chan struct{}
}

func (c tlsCredentials) Clone() credentials.TransportCredentials { return c }

func (c tlsCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	signer, err := c.rm.findSigner()
	if err != nil {
		return nil, nil, err
	}
	paced := &pacedConn{Conn: raw, turns: c.turns}
	conn, info, err := signer.security.ServerHandshake(paced)
	paced.endTurn()
	if err != nil {
		return nil, nil, err
	}
	session, _ := info.(credentials.TLSInfo)
	chain := session.State.PeerCertificates
	peer := &remotePeer{CommonAuthInfo: session.CommonAuthInfo, conn: raw, refused: signer.check(chain)}
	if peer.refused == nil {
		peer.public, peer.key = chain[0].PublicKey, pki.ID(chain[0].RawSubjectPublicKeyInfo)
	} else {
		time.AfterFunc(strangerTime, func() { _ = raw.Close() }) // It is usually closed by then.
		conn = rationed{conn, io.LimitReader(conn, strangerBytes)}
	}
	return conn, peer, nil
}

type rationed struct {
	net.Conn
	ration io.Reader
}

func (r rationed) Read(p []byte) (int, error) { return r.ration.Read(p) }

func (s *signer) check(chain []*x509.Certificate) error {
	if len(chain) == 0 {
		return status.Error(codes.Unauthenticated, "this call needs a certificate; "+trust.WayBack)
	}
	leaf, now := chain[0], time.Now()
	switch {
	case s.VerifyCaller(leaf, now) == nil:
		return nil
	case now.After(leaf.NotAfter) && s.VerifyCaller(leaf, leaf.NotAfter) == nil:
		return trust.Expired(leaf.NotAfter)
	default:
		return status.Error(codes.Unauthenticated, "this certificate is not one that this cluster gave to a node or a person; "+trust.WayBack)
	}
}

var rolesOf = map[api.Role]role{api.Role_ROLE_NODE: roleNode, api.Role_ROLE_USER: roleUser, api.Role_ROLE_ADMIN: roleUser | roleAdmin}

// caller asks the ledger at every call, so a connection outlives neither a revocation nor an expiry.
func (p *remotePeer) caller(ctx context.Context, rm *RM, l *leader) (caller, error) {
	if p.refused != nil {
		return caller{}, p.refused
	}
	ledger, err := rm.ledgerFor(ctx, l, p.key)
	if err != nil {
		return caller{}, err
	}
	held, standing, err := ledger.Holder(p.key, time.Now())
	if err != nil {
		return caller{}, err
	}
	return caller{roles: rolesOf[held.Role], name: held.Name, remote: p, standing: standing}, nil
}

// ledgerFor gives the leader's ledger, or on a standby one that holds just what the store has on a key.
func (rm *RM) ledgerFor(ctx context.Context, l *leader, key string) (*trust.Ledger, error) {
	if l != nil {
		return l.ledger, nil
	}
	value, err := rm.peek(ctx, trust.Prefix+key)
	if err != nil || value == nil {
		return trust.NewLedger(), err
	}
	stored := &api.Credential{}
	err = record.Decode(key, value, stored)
	return trust.NewLedger(stored), err
}

// peekWithin bounds a standby's wait for the store.
const peekWithin = 3 * time.Second

// peek reads a key without leading.
func (rm *RM) peek(ctx context.Context, key string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, peekWithin)
	defer cancel()
	value, err := rm.backing.peek(ctx, key)
	if errors.Is(err, context.DeadlineExceeded) {
		err = status.Error(codes.Unavailable, "this RM cannot check a certificate, since etcd is out of reach")
	}
	return value, err
}
