// Package rmlite is the resource manager. This package only wires: it opens the store, the blobs and the listeners,
// stands for election (term.go), and for each term that it wins makes the parts that do the work (parts.go).
//
// A call comes in through rpc. The part that serves it, such as jobs, files or links, hands a step to the loop,
// which runs it on the deciding code in cluster, and answers once its effects are durable.
package rmlite

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rung/rung/health"
	"github.com/rung/rung/internal/bootid"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/files"
	"github.com/rung/rung/rmlite/issuer"
	"github.com/rung/rung/rmlite/monitor"
	"github.com/rung/rung/rmlite/people"
	"github.com/rung/rung/rmlite/rpc"
	"github.com/rung/rung/rmlite/topology"
)

// RM is one resource manager: the leader, or a standby.
type RM struct {
	// dir has mode 0700, and holds all that the RM keeps on this host.
	dir    string
	name   string
	socket string
	boot   string
	// address is where others reach this RM: HOST:PORT, or else its socket.
	address string
	config  atomic.Pointer[Config]
	keys    atomic.Pointer[cluster.Keys]
	log     *slog.Logger

	backing   backing
	blobs     *files.Blobs
	authority *issuer.Authority
	people    people.Directory
	racks     *topology.Resolver
	health    *health.Monitor
	metrics   *monitor.Metrics
	// tcpListener is nil for an RM that serves only its socket.
	socketListener, tcpListener net.Listener
	closers                     []func() error

	role atomic.Pointer[role]
	// alive has the addresses of the RMs, where there are several.
	alive atomic.Pointer[[]string]
	// ready is closed once the RM leads, or knows that it is a standby.
	ready chan struct{}
}

// Open takes over a directory and opens the RM's socket. The caller must go on to Run.
func Open(ctx context.Context, dir string, config Config, log *slog.Logger) (*RM, error) {
	if err := config.Validate(); err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	rm := &RM{
		dir: filepath.Join(dir, "state"), name: cmp.Or(config.Name, host), socket: cmp.Or(config.Socket, filepath.Join(dir, "rm.sock")),
		log: log, ready: make(chan struct{}),
	}
	rm.config.Store(&config)
	rm.authority = &issuer.Authority{Peek: rm.peek, MayFound: rm.mayFound}
	rm.setRole(nil, errStandby)
	if err := rm.open(ctx, config); err != nil {
		return nil, errors.Join(err, rm.close())
	}
	return rm, nil
}

func (rm *RM) open(ctx context.Context, config Config) (err error) {
	// Users must reach the socket, and nothing else.
	if err := os.MkdirAll(filepath.Dir(rm.dir), 0o755); err != nil {
		return err
	}
	if err := cmp.Or(os.MkdirAll(rm.dir, 0o700), os.Chmod(rm.dir, 0o700)); err != nil {
		return err
	}
	if rm.boot, err = bootid.Read(); err != nil {
		return err
	}
	if rm.racks, err = topology.New(config.Racks); err != nil {
		return err
	}
	if err := rm.listenTCP(config); err != nil {
		return err
	}
	if err := rm.openBacking(ctx, config); err != nil {
		return err
	}
	keys, err := rm.readKeys(config)
	if err != nil {
		return err
	}
	rm.useKeys(keys)
	if rm.blobs, err = files.OpenBlobs(rm.blobLocation()); err != nil {
		return err
	}
	if rm.socketListener, err = rpc.ListenSocket(rm.socket); err != nil {
		return err
	}
	rm.closeLater(rm.socketListener)
	return rm.startMonitor(config)
}

func (rm *RM) blobLocation() string {
	return cmp.Or(rm.config.Load().Blobs, filepath.Join(rm.dir, "blobs"))
}

// listenTCP opens the port for other hosts, if the RM is to have one, and chooses the address that it gives out.
func (rm *RM) listenTCP(config Config) (err error) {
	rm.address = rm.socket
	if config.Listen == "" {
		return nil
	}
	if rm.tcpListener, rm.address, err = rpc.ListenTCP(config.Listen); err != nil {
		return err
	}
	rm.closeLater(rm.tcpListener)
	rm.address = cmp.Or(config.Advertise, rm.address)
	return nil
}

func (rm *RM) closeLater(listener net.Listener) {
	rm.closers = append(rm.closers, func() error {
		_ = listener.Close() // Its server has closed it, if the RM ever ran.
		return nil
	})
}

// Run serves until ctx ends or the state proves unusable, and then closes the RM. No task is disturbed.
func (rm *RM) Run(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	// Calls are served until the term is over, so that each is told why it ended.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	running.Go(func() {
		stop(rpc.Serve(serving, rpc.Options{
			Leading: rm.leading, AwaitLead: rm.awaitLead, Election: rm.backing, Authority: rm.authority, CallsPerSecond: rm.callsPerSecond, Log: rm.log,
			IsAdmin: rm.isAdmin, AliveRMs: rm.aliveRMs,
		}, rm.socketListener, rm.tcpListener))
	})
	running.Go(func() {
		rm.racks.Run(ctx, func() {
			if p := rm.role.Load().parts; p != nil {
				p.Nodes.RefreshRacks()
			}
		})
	})
	running.Go(func() {
		if err := rm.blobs.AwaitClaim(ctx, rm.peek); err != nil {
			stop(err)
		}
	})
	running.Go(func() { rm.watchRMs(ctx) })
	stop(rm.campaign(ctx))
	stopServing()
	running.Wait()
	err := context.Cause(ctx)
	if errors.Is(err, context.Canceled) {
		err = nil
	}
	return errors.Join(err, rm.close())
}

func (rm *RM) close() error {
	var errs []error
	for _, closer := range slices.Backward(rm.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

// Socket is the path of the RM's unix socket.
func (rm *RM) Socket() string { return rm.socket }

// Ready is closed once the RM leads, or stands by for another.
func (rm *RM) Ready() <-chan struct{} { return rm.ready }

// Alive returns nil once the leader's loop has taken a turn and its store a commit, or at once on a standby.
func (rm *RM) Alive(context.Context) error {
	if p := rm.role.Load().parts; p != nil {
		_ = p.Loop.Do(func(*cluster.Cluster, time.Time) error { return nil }) // A term that ends is progress too.
	}
	return nil
}

// Reload puts a new configuration in force. After an error the old one stays.
func (rm *RM) Reload(config Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	keys, err := rm.readKeys(config)
	if err != nil {
		return err
	}
	old := rm.config.Load()
	if err := rm.racks.Configure(config.Racks); err != nil {
		return err
	}
	if err := rm.health.Reconfigure(config.Health); err != nil {
		return errors.Join(err, rm.racks.Configure(old.Racks))
	}
	asked := config
	config.Name, config.Socket, config.Blobs, config.Etcd, config.Failover = old.Name, old.Socket, old.Blobs, old.Etcd, old.Failover
	config.Listen, config.Advertise = old.Listen, old.Advertise
	if !reflect.DeepEqual(asked, config) {
		rm.log.Warn("name, socket, listen, advertise, blobs, etcd and failover take effect only when the RM is restarted, which disturbs no task")
	}
	rm.config.Store(&config)
	rm.useKeys(keys)
	rm.people.Forget()
	if p := rm.role.Load().parts; p != nil {
		p.Loop.Post(func(c *cluster.Cluster, _ time.Time) { c.Configure(rm.clusterConfig()) })
		if err := p.Jobs.RefreshAccountsNow(); err != nil {
			rm.log.Warn("some users keep their old groups for now", "error", err)
		}
		p.Nodes.RefreshRacks()
	}
	return nil
}
