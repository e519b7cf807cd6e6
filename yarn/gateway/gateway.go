// Package gateway serves YARN's client protocol on loopback, as one user, through that user's own connection to Rung.
//
// It keeps nothing that an application needs once that has been submitted, unless the application's master is
// unmanaged and so runs beside the client.
package gateway

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/client/page"
	"github.com/rung/rung/yarn/master"
	"github.com/rung/rung/yarn/peer"
	"github.com/rung/rung/yarn/rpc"
)

// Options say what a gateway adds to each application.
type Options struct {
	// ConfDir is the user's Hadoop configuration, or empty.
	ConfDir string
	// Stage has the variables, mounts, constraints and image of every container. It may be nil.
	Stage *api.StageSpec
	// Port is where an unmanaged master reaches the gateway, and WebPort where it answers HTTP.
	Port, WebPort int
}

// A Gateway answers the processes of its own account.
type Gateway struct {
	client  *client.Client
	options Options
	// user is who the RM takes the gateway for, and cluster the first number of every new application's id.
	user    string
	cluster int64
	began   time.Time
	masters *master.Host
	pages   *page.Proxy

	// life ends when the gateway stops. Submissions outlast the calls that bring them, but not that.
	life       context.Context
	submitting sync.WaitGroup
	mu         sync.Mutex
	tickets    map[uint64]*ticket
}

// New asks the RM who the user is, so it fails if the cluster cannot be used. The gateway works until ctx ends.
func New(ctx context.Context, c *client.Client, options Options) (*Gateway, error) {
	overview, err := c.GetOverview(ctx, &emptypb.Empty{})
	if err != nil {
		return nil, err
	}
	// The RM that has just answered leads, so it says at once in which term.
	asking, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	term, err := c.AwaitLead(asking, &api.Term{})
	if err != nil {
		return nil, fmt.Errorf("asking the RM for the cluster's id: %w", err)
	}
	const likeATimestamp = 1_000_000_000_000
	return &Gateway{
		client: c, options: options, user: overview.User, cluster: likeATimestamp + int64(term.Cluster), began: time.Now(),
		masters: master.NewHost(options.Port), pages: page.NewProxy(c, overview.User), life: ctx, tickets: map[uint64]*ticket{},
	}, nil
}

// Serve answers Hadoop's RPC on one listener and HTTP on the other, until the gateway's context ends.
func (g *Gateway) Serve(calls, web net.Listener) {
	var serving sync.WaitGroup
	serving.Go(func() { g.serveWeb(web) })
	server := rpc.NewServer(rpc.Config{Identify: g.identify, Password: g.masters.Password})
	g.masters.Handle(server)
	g.handleApplications(server)
	g.handleContainers(server)
	g.handleCluster(server)
	g.handleHistory(server)
	server.Serve(g.life, calls)
	serving.Wait()
	g.submitting.Wait()
}

// identify never looks at the name that a client claims.
func (g *Gateway) identify(conn net.Conn) (string, error) {
	if uid, err := peer.Owner(conn); err == nil && int(uid) != os.Geteuid() {
		return "", fmt.Errorf("this gateway serves only the uid %d, and the client has the uid %d; run the client with `rung yarn -- COMMAND`", os.Geteuid(), uid)
	}
	other, err := peer.Of(conn)
	switch {
	case err != nil:
		return "", err
	case other.Sandboxed || int(other.UID) != os.Geteuid():
		return "", errors.New("the client runs inside a task, and a task is never a user; submit from outside the cluster's sandboxes")
	}
	return g.user, nil
}

// handle adds a call of the client protocol.
func handle[Request, Response proto.Message](server *rpc.Server, name string, handler func(context.Context, Request) (Response, error)) {
	handleIn(server, rpc.ClientProtocol, name, handler)
}

// handleIn adds a call that an application's token does not open.
func handleIn[Request, Response proto.Message](server *rpc.Server, protocol rpc.Protocol, name string, handler func(context.Context, Request) (Response, error)) {
	rpc.Handle(server, protocol, name, func(ctx context.Context, caller rpc.Caller, request Request) (none Response, _ error) {
		if caller.User == "" {
			return none, rpc.AccessDenied.Errorf("an application's token does not allow the call %s, which only a user may make", name)
		}
		return handler(ctx, request)
	})
}

func (g *Gateway) handleApplications(server *rpc.Server) {
	handle(server, "getNewApplication", g.getNewApplication)
	handle(server, "submitApplication", g.submitApplication)
	handle(server, "forceKillApplication", g.forceKillApplication)
	handle(server, "moveApplicationAcrossQueues", g.moveApplicationAcrossQueues)
	handle(server, "updateApplicationPriority", g.updateApplicationPriority)
	handle(server, "updateApplicationTimeouts", g.updateApplicationTimeouts)
	handle(server, "getApplicationReport", g.getApplicationReport)
	handle(server, "getApplications", g.getApplications)
}

// Idle reports whether the gateway could stop without harm to an application.
func (g *Gateway) Idle() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, t := range g.tickets {
		if time.Since(t.made) < TicketLife {
			return false
		}
	}
	return g.masters.Idle()
}
