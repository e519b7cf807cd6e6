package master

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/rung/rung/yarn/conf"
	"github.com/rung/rung/yarn/peer"
)

// A proxy is the SOCKS 5 server through which a MapReduce master makes its calls. It sends those for nodes to the
// sidecar. Hadoop has one setting for all calls, so the proxy passes on those for the NameNode too.
type proxy struct {
	listener net.Listener
	sidecar  string
}

// proxyPatience bounds the opening of a connection. Hadoop gives up after as long.
const proxyPatience = 20 * time.Second

// startProxy serves until ctx ends, and returns the settings that point a master at it.
func startProxy(ctx context.Context, sidecar string) (conf.Properties, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("cannot open a loopback port for the master: %w", err)
	}
	context.AfterFunc(ctx, func() { listener.Close() })
	go proxy{listener, sidecar}.serve(ctx)
	return conf.Properties{
		{Name: "hadoop.rpc.socket.factory.class.default", Value: "org.apache.hadoop.net.SocksSocketFactory", Final: true},
		{Name: "hadoop.socks.server", Value: listener.Addr().String(), Final: true},
		// This one is for blocks, which need not pass through the proxy.
		{Name: "hadoop.rpc.socket.factory.class.ClientProtocol", Value: "org.apache.hadoop.net.StandardSocketFactory", Final: true},
	}, nil
}

func (p proxy) serve(ctx context.Context) {
	complain := sync.OnceFunc(func() {
		fmt.Fprintln(os.Stderr, "rung: the master's proxy has refused a caller that it cannot see in this task")
	})
	for conn := range peer.Accept(p.listener) {
		// A task sees only its own processes. So nobody else can act from here, or make the sidecar hold connections.
		if _, err := peer.Of(conn); err != nil {
			complain()
			conn.Close()
			continue
		}
		go p.relay(ctx, conn)
	}
}

const socksVersion, socksConnect, socksRefused = 5, 1, 5

func (p proxy) relay(ctx context.Context, from net.Conn) {
	defer from.Close()
	_ = from.SetDeadline(time.Now().Add(proxyPatience)) // If it is closed, the read fails.
	address, err := p.readTarget(from)
	if err != nil {
		return
	}
	to, err := (&net.Dialer{Timeout: proxyPatience}).DialContext(ctx, "tcp", address)
	reply := []byte{socksVersion, 0, 0, 1, 0, 0, 0, 0, 0, 0} // It names no address of its own.
	if err != nil {
		reply[1] = socksRefused
		_, _ = from.Write(reply)
		return
	}
	defer to.Close()
	if _, err := from.Write(reply); err != nil || from.SetDeadline(time.Time{}) != nil {
		return
	}
	// Hadoop never half closes a connection, so the end of either direction is the end of both.
	go func() {
		_, _ = io.Copy(to, from)
		to.Close()
	}()
	_, _ = io.Copy(from, to)
}

// readTarget answers a client's greeting, and returns where its request is to go.
func (p proxy) readTarget(conn net.Conn) (address string, err error) {
	take := func(n byte) []byte {
		data := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(conn, data)
		}
		return data
	}
	take(take(2)[1])
	if err == nil {
		_, err = conn.Write([]byte{socksVersion, 0}) // It asks for no password.
	}
	request, host := take(4), ""
	const ipv4, name, ipv6 = 1, 3, 4
	switch request[3] {
	case ipv4:
		host = net.IP(take(net.IPv4len)).String()
	case ipv6:
		host = net.IP(take(net.IPv6len)).String()
	case name:
		host = string(take(take(1)[0]))
	}
	port := binary.BigEndian.Uint16(take(2))
	switch {
	case err != nil:
		return "", err
	case request[0] != socksVersion || request[1] != socksConnect || host == "":
		return "", errors.ErrUnsupported
	case port == viaProxy:
		return p.sidecar, nil
	default:
		return net.JoinHostPort(host, strconv.Itoa(int(port))), nil
	}
}
