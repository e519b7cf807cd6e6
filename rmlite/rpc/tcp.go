package rpc

import (
	"context"
	"crypto"
	"fmt"
	"io"
	"net"
	"runtime"
	"strconv"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/pki"
	"github.com/rung/rung/internal/rmconn"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/issuer"
	"github.com/rung/rung/rmlite/trust"
)

// A connection without a good certificate gets enough to join or to be told why not, and no more.
const (
	strangerTime  = 20 * time.Second
	strangerBytes = 64 << 10
)

// ListenTCP opens the listener for other hosts, and returns the HOST:PORT at which they should find it.
func ListenTCP(listen string) (_ net.Listener, address string, _ error) {
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return nil, "", fmt.Errorf("%w; choose another address with --listen", err)
	}
	host, _, _ := net.SplitHostPort(listen) // Listen took it.
	bound, _ := listener.Addr().(*net.TCPAddr)
	if bound.IP.IsUnspecified() {
		host = rmconn.HostAddress()
	}
	return listener, net.JoinHostPort(host, strconv.Itoa(bound.Port)), nil
}

// remotePeer is the other end of a TLS connection.
type remotePeer struct {
	credentials.CommonAuthInfo
	conn *heardConn
	// refused says why it has no certificate that counts. Without it, public is its key and key is that key's id.
	refused error
	public  crypto.PublicKey
	key     string
}

func (*remotePeer) AuthType() string { return "tls" }

// tlsCredentials identifies the callers on TCP.
type tlsCredentials struct {
	credentials.TransportCredentials
	authority *issuer.Authority
	turns     chan struct{}
}

func newTLSCredentials(authority *issuer.Authority) tlsCredentials {
	return tlsCredentials{credentials.NewTLS(nil), authority, make(chan struct{}, runtime.GOMAXPROCS(0))}
}

func (c tlsCredentials) Clone() credentials.TransportCredentials { return c }

func (c tlsCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	signer, err := c.authority.Signer()
	if err != nil {
		return nil, nil, err
	}
	config := pki.ServerConfig(signer.Own)
	config.GetConfigForClient = awaitTurn
	heard := &heardConn{Conn: raw}
	paced := &pacedConn{Conn: heard, turns: c.turns}
	conn, info, err := credentials.NewTLS(config).ServerHandshake(paced)
	paced.endTurn()
	if err != nil {
		return nil, nil, err
	}
	session, _ := info.(credentials.TLSInfo)
	chain := session.State.PeerCertificates
	peer := &remotePeer{CommonAuthInfo: session.CommonAuthInfo, conn: heard, refused: signer.Check(chain)}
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

var rolesOf = map[api.Role]auth.Role{api.Role_ROLE_NODE: auth.Node, api.Role_ROLE_USER: auth.User, api.Role_ROLE_ADMIN: auth.User | auth.Admin}

// caller asks the ledger at every call, so a connection outlives neither a revocation nor an expiry.
func (p *remotePeer) caller(ctx context.Context, authority *issuer.Authority, parts *Parts) (_ caller, err error) {
	if p.refused != nil {
		return caller{}, p.refused
	}
	var ledger *trust.Ledger
	if parts != nil {
		ledger = parts.Issuer.Ledger
	} else if ledger, err = authority.LedgerOf(ctx, p.key); err != nil {
		return caller{}, err
	}
	held, validity, err := ledger.Holder(p.key, time.Now())
	if err != nil {
		return caller{}, err
	}
	return caller{auth.Caller{Roles: rolesOf[held.Role], Name: held.Name, Heard: p.conn.heard}, p, validity, p.conn}, nil
}
