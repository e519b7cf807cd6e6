package step

import (
	"context"
	"crypto/tls"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"time"
)

// reachWithin is how long another node may take to start its part of the job.
const reachWithin = 10 * time.Minute

// Client calls the servers of a job's nodes.
type Client struct {
	socket string
	self   int
	peers  []string
	config func() (*tls.Config, error)
}

// NewClient returns a client on the node self, whose server is at socket. peers has the address of each node's.
func NewClient(socket string, self int, peers []string, secret string) *Client {
	return &Client{socket, self, peers, sync.OnceValues(func() (*tls.Config, error) { return secured(secret) })}
}

type connection struct {
	net.Conn
	in  *gob.Decoder
	out *gob.Encoder
}

func (c *Client) dial(ctx context.Context, node int) (net.Conn, error) {
	if node == c.self {
		return new(net.Dialer).DialContext(ctx, "unix", c.socket)
	}
	config, err := c.config()
	if err != nil || node >= len(c.peers) {
		return nil, errors.Join(err, errors.New("RUNG_PEERS is needed to reach the job's other nodes; leave it set"))
	}
	ctx, cancel := context.WithTimeout(ctx, reachWithin)
	defer cancel()
	for wait := 10 * time.Millisecond; ; wait = min(2*wait, time.Second) {
		conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", c.peers[node])
		if err == nil {
			return conn, nil
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, fmt.Errorf("cannot reach the job's node at %s: %w", c.peers[node], err)
		}
	}
}

// open makes a call. Its connection closes with the context.
func (c *Client) open(ctx context.Context, node int, what call) (*connection, error) {
	conn, err := c.dial(ctx, node)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	opened := &connection{conn, gob.NewDecoder(conn), gob.NewEncoder(conn)}
	return opened, opened.out.Encode(what)
}

// Reserve waits for room, which the step holds until the context ends.
func (c *Client) Reserve(ctx context.Context, need Need) (grant Grant, err error) {
	conn, err := c.open(ctx, 0, call{Reserve: &need})
	if err == nil {
		err = conn.in.Decode(&grant)
	}
	return grant, err
}

// Signal sends a signal on a node.
func (c *Client) Signal(ctx context.Context, node int, signal Signal) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	conn, err := c.open(ctx, node, call{Signal: &signal})
	if err != nil {
		return err
	}
	return conn.in.Decode(&frame{})
}

// Running is a task that was started. Writing to it gives it input, and closing it ends the input.
type Running struct{ conn *connection }

// Start starts a task on a node. It is killed if the context ends.
func (c *Client) Start(ctx context.Context, node int, t *Task) (*Running, error) {
	conn, err := c.open(ctx, node, call{Run: t})
	return &Running{conn}, err
}

func (r *Running) Write(input []byte) (int, error) {
	return len(input), r.conn.out.Encode(frame{Bytes: input})
}

// Close ends the task's input.
func (r *Running) Close() error { return r.conn.out.Encode(frame{End: true}) }

// Wait passes the task's output on until it has ended.
func (r *Running) Wait(stdout, stderr io.Writer) (Exit, error) {
	defer r.conn.Close()
	for {
		var f frame
		if err := r.conn.in.Decode(&f); err != nil {
			return Exit{}, fmt.Errorf("the link to the task was lost: %w", err)
		} else if f.End {
			return f.Exit, nil
		}
		to := stdout
		if f.Stderr {
			to = stderr
		}
		if _, err := to.Write(f.Bytes); err != nil {
			return Exit{}, err
		}
	}
}
