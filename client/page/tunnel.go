package page

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
)

// Command is the hidden command of rung that calls Connect.
const Command = "connect-page"

const (
	// connected is the first thing that Connect writes, and is not the server's.
	connected     = "+"
	connectWithin = 10 * time.Second
)

// Connect runs in a master's sandbox, and joins its standard streams to an address.
func Connect(address string) error {
	// A page may admit only the node's own address, which need not be the one that the kernel would choose.
	dialer := net.Dialer{Timeout: connectWithin}
	if own, err := net.ResolveIPAddr("ip", os.Getenv("RUNG_HOST")); err == nil {
		dialer.LocalAddr = &net.TCPAddr{IP: own.IP}
	}
	conn, err := dialer.Dial("tcp", address)
	if err != nil {
		conn, err = net.DialTimeout("tcp", address, connectWithin)
	}
	if err != nil {
		return err
	}
	defer conn.Close()
	ended := make(chan error, 2)
	pass := func(to io.Writer, from io.Reader) {
		_, err := io.Copy(to, from)
		ended <- err
	}
	go pass(os.Stdout, io.MultiReader(strings.NewReader(connected), conn))
	go pass(conn, os.Stdin)
	return <-ended
}

// A tunnel is a connection whose other end is a run of Connect.
type tunnel struct {
	net.Conn
	stop context.CancelFunc
}

func (t tunnel) Close() error {
	t.stop()
	return t.Conn.Close()
}

// dial connects to the page that forward has put in the context.
func (p *Proxy) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	page := ctx.Value(pageKey{}).(*Page)
	address := net.JoinHostPort(page.address.Hostname(), cmp.Or(page.address.Port(), map[string]string{"http": "80", "https": "443"}[page.address.Scheme]))
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	near, far := net.Pipe()
	conn, failure := tunnel{near, stop}, make(chan error, 1)
	go func() {
		defer far.Close()
		var said client.LastWords
		request := &api.ExecRequest{Attempt: page.master, Command: []string{api.RungInTask, Command, address}}
		_, err := p.client.Exec(running, request, client.Streams{Stdin: far, Stdout: far, Stderr: &said})
		failure <- cmp.Or(err, errors.New(said.String()))
	}()
	slow := time.AfterFunc(3*connectWithin, func() { conn.Close() })
	defer slow.Stop()
	if _, err := io.ReadFull(near, make([]byte, len(connected))); err != nil {
		conn.Close()
		return nil, <-failure
	}
	if page.address.Scheme == "https" {
		return tls.Client(conn, &tls.Config{ServerName: page.address.Hostname()}), nil
	}
	return conn, nil
}
