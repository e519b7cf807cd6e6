// Package standing is the gateway on YARN's usual ports, for all the users of a host.
//
// Its first process reads nothing from clients, and never calls the RM. It asks the kernel which account owns each
// connection, and hands that to a worker which runs as the account. The worker is an ordinary gateway, so files are
// read with the user's own rights, and the RM sees the user's own login.
package standing

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/rung/rung/client/page"
	"github.com/rung/rung/yarn/peer"
	"github.com/rung/rung/yarn/rest"
	"github.com/rung/rung/yarn/rpc"
)

// YARN's usual ports.
const (
	ClientPort    = 8032
	SchedulerPort = 8030
	WebPort       = 8088
)

// A kind says what a connection speaks. It is the one byte that goes to a worker with the connection.
type kind byte

const (
	kindRPC kind = iota
	kindWeb
)

// mostQueued is how many of one account's connections may wait for its worker. Further ones are closed.
const mostQueued = 512

// Config says how to start a worker.
type Config struct {
	// Args are the arguments with which this program calls Work, and Env variables for it, as NAME=VALUE.
	Args, Env []string
	// Ready is called once the ports are open.
	Ready func()
}

type arrival struct {
	conn *net.TCPConn
	kind kind
}

// A router owns the listeners, and a queue for each account that has a worker or is getting one.
type router struct {
	cfg     Config
	running sync.WaitGroup
	mu      sync.Mutex
	queues  map[uint32]chan arrival
}

// Serve runs until ctx ends, and then waits for the workers to stop. Unless it runs as root, it serves only its own account.
func Serve(ctx context.Context, cfg Config) error {
	r := &router{cfg: cfg, queues: map[uint32]chan arrival{}}
	defer r.running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for port, speaks := range map[int]kind{ClientPort: kindRPC, SchedulerPort: kindRPC, WebPort: kindWeb} {
		listener, err := page.Listen(port)
		if err != nil {
			return fmt.Errorf("%w; stop what has that port, or use `rung yarn -- COMMAND`, which needs none of YARN's", err)
		}
		context.AfterFunc(ctx, func() { listener.Close() })
		r.running.Go(func() { r.accept(ctx, listener.TCPListener, speaks) })
	}
	cfg.Ready()
	<-ctx.Done()
	return nil
}

func (r *router) accept(ctx context.Context, listener *net.TCPListener, speaks kind) {
	for conn := range peer.Accept(listener) {
		if uid, err := peer.Owner(conn); err != nil || !r.enqueue(ctx, uid, arrival{conn.(*net.TCPConn), speaks}) {
			conn.Close()
		}
	}
}

func (r *router) enqueue(ctx context.Context, uid uint32, a arrival) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	queue := r.queues[uid]
	if queue == nil {
		queue = make(chan arrival, mostQueued)
		r.queues[uid] = queue
		r.running.Go(func() {
			for more := true; more; more = r.stillWanted(uid) && ctx.Err() == nil {
				r.runWorker(ctx, uid, queue)
			}
		})
	}
	select {
	case queue <- a:
		return true
	default:
		return false
	}
}

// stillWanted forgets an account, unless connections of it are waiting.
func (r *router) stillWanted(uid uint32) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.queues[uid]) > 0 {
		return true
	}
	delete(r.queues, uid)
	return false
}

// runWorker starts a worker for the first connection in the queue, and feeds it until it or ctx ends.
func (r *router) runWorker(ctx context.Context, uid uint32, queue chan arrival) {
	first := <-queue
	w, err := startWorker(ctx, uid, r.cfg)
	if err != nil {
		first.refuse(ctx, err)
		return
	}
	defer w.stop()
	defer context.AfterFunc(ctx, func() { w.control.Close() })() // A worker that is frozen would block hand.
	w.hand(first)
	for {
		select {
		case next := <-queue:
			w.hand(next)
		case <-w.exited:
			return
		case <-ctx.Done():
			return
		}
	}
}

func (a arrival) refuse(ctx context.Context, why error) {
	if a.kind == kindRPC {
		rpc.Refuse(ctx, a.conn, why)
	} else {
		rest.Refuse(a.conn, why)
	}
	a.conn.Close()
}
