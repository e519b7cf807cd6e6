// Package rmlite is the resource manager. It serves the calls in api, and surrounds the deciding code in
// rmlite/cluster with I/O: the election, the store, the blobs and the network.
//
// A call is admitted in access.go, and its handler hands a step to the leader (leader.go), which answers
// once the step's effects are durable. Jobs come in through submit.go, and go out to nodes through link.go.
package rmlite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/rung/rung/api"
	"github.com/rung/rung/health"
	"github.com/rung/rung/internal/bootid"
	"github.com/rung/rung/internal/rmconn"
	"github.com/rung/rung/rmlite/blob"
	"github.com/rung/rung/rmlite/cluster"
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
	log     *slog.Logger

	backing backing
	blobs   blob.Store
	racks   *topology.Resolver
	monitor *health.Monitor
	metrics *metrics
	servers map[net.Listener]*grpc.Server
	closers []func() error

	blobsChecked atomic.Bool

	signer        atomic.Pointer[signer]
	findingSigner singleflight.Group
	throttle      throttle

	standing atomic.Pointer[standing]
	// settled is closed once the RM leads, or knows that it is a standby.
	settled chan struct{}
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
		log: log, servers: map[net.Listener]*grpc.Server{}, settled: make(chan struct{}),
	}
	rm.config.Store(&config)
	rm.stand(nil, errStandby)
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
	if rm.blobs, err = blob.Open(rm.blobLocation()); err != nil {
		return err
	}
	socket, err := listenSocket(rm.socket)
	if err != nil {
		return err
	}
	rm.serve(socket, newPeerCredentials(), 32<<10)
	return rm.startMonitor(config)
}

func (rm *RM) blobLocation() string {
	return cmp.Or(rm.config.Load().Blobs, filepath.Join(rm.dir, "blobs"))
}

// serve offers every service on a listener, once Run is called.
func (rm *RM) serve(listener net.Listener, security credentials.TransportCredentials, writeBuffer int) {
	server := grpc.NewServer(
		grpc.Creds(security),
		grpc.ForceServerCodecV2(newCountingCodec()),
		grpc.ChainUnaryInterceptor(checkSize, rm.interceptUnary), grpc.StreamInterceptor(rm.interceptStream),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.StaticStreamWindowSize(rmconn.Window), grpc.StaticConnWindowSize(16*rmconn.Window),
		// Thousands of mostly idle connections must not each hold buffers.
		grpc.ReadBufferSize(4<<10), grpc.WriteBufferSize(writeBuffer),
		grpc.NumStreamWorkers(4),
		grpc.ConnectionTimeout(strangerTime), grpc.MaxHeaderListSize(16<<10),
		// Without a handler, gRPC would answer an unknown call itself, and not say what to upgrade.
		grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error { return errors.ErrUnsupported }),
	)
	api.RegisterJobsServer(server, jobsService{})
	api.RegisterClusterServer(server, clusterService{rm: rm})
	api.RegisterNodesServer(server, nodesService{})
	api.RegisterTrustServer(server, trustService{})
	rm.servers[listener] = server
	rm.closers = append(rm.closers, func() error {
		_ = listener.Close() // Its server has closed it, if the RM ever ran.
		return nil
	})
}

// Run serves until ctx ends or the state proves unusable, and then closes the RM. No task is disturbed.
func (rm *RM) Run(ctx context.Context) error {
	ctx, stop := context.WithCancelCause(ctx)
	var running sync.WaitGroup
	for listener, server := range rm.servers {
		running.Go(func() {
			if err := server.Serve(listener); err != nil {
				stop(fmt.Errorf("serving %s: %w", listener.Addr(), err))
			}
		})
	}
	running.Go(func() {
		rm.racks.Run(ctx, func() {
			if l := rm.standing.Load().leader; l != nil {
				l.refreshRacks()
			}
		})
	})
	running.Go(func() {
		if err := rm.awaitClaim(ctx); err != nil {
			stop(err)
		}
	})
	stop(rm.campaign(ctx))
	for _, server := range rm.servers {
		server.Stop()
	}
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

// Settled is closed once the RM leads, or stands by for another.
func (rm *RM) Settled() <-chan struct{} { return rm.settled }

// Alive returns nil once the leader's loop has taken a turn and its store a commit, or at once on a standby.
func (rm *RM) Alive(context.Context) error {
	if l := rm.standing.Load().leader; l != nil {
		_ = l.do(func(*cluster.Cluster, time.Time) error { return nil }) // A term that ends is progress too.
	}
	return nil
}

// Reload puts a new configuration in force. After an error the old one stays.
func (rm *RM) Reload(config Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	old := rm.config.Load()
	if err := rm.racks.Configure(config.Racks); err != nil {
		return err
	}
	if err := rm.monitor.Reconfigure(config.Health); err != nil {
		return errors.Join(err, rm.racks.Configure(old.Racks))
	}
	asked := config
	config.Name, config.Socket, config.Blobs, config.Etcd, config.Failover = old.Name, old.Socket, old.Blobs, old.Etcd, old.Failover
	config.Listen, config.Advertise = old.Listen, old.Advertise
	if !reflect.DeepEqual(asked, config) {
		rm.log.Warn("name, socket, listen, advertise, blobs, etcd and failover take effect only when the RM is restarted, which disturbs no task")
	}
	rm.config.Store(&config)
	if l := rm.standing.Load().leader; l != nil {
		l.post(func(c *cluster.Cluster, _ time.Time) { c.Configure(config.cluster()) })
		l.refreshRacks()
	}
	return nil
}
