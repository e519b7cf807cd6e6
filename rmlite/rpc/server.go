// Package rpc is all of the RM's gRPC: the listeners, who a caller is, what it may call and how often, the audit log,
// and the one place where errors get their codes (errors.go).
//
// A call is admitted in access.go. Its handler, in one of the *_service.go files, is made for that call alone, from
// the caller and the parts of the term that serves it. Handlers only translate, and the parts do the work.
package rpc

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/rmconn"
	"github.com/rung/rung/rmlite/backup"
	"github.com/rung/rung/rmlite/election"
	"github.com/rung/rung/rmlite/files"
	"github.com/rung/rung/rmlite/issuer"
	"github.com/rung/rung/rmlite/jobs"
	"github.com/rung/rung/rmlite/links"
	"github.com/rung/rung/rmlite/loop"
	"github.com/rung/rung/rmlite/nodes"
)

// Parts serve the calls of one term.
type Parts struct {
	Term   *api.Term
	Loop   *loop.Loop
	Jobs   *jobs.Jobs
	Files  *files.Files
	Links  *links.Links
	Nodes  *nodes.Nodes
	Issuer *issuer.Issuer
	Backup *backup.Source
}

// Options is what the servers use, whether or not this RM leads.
type Options struct {
	// Leading returns the parts if this RM leads, and otherwise says why not. With wait, it waits while the RM is about to.
	Leading func(ctx context.Context, wait bool) (*Parts, error)
	// AwaitLead returns once this RM leads in another term than the known one.
	AwaitLead func(ctx context.Context, known *api.Term) (*api.Term, error)
	Election  election.Election
	Authority *issuer.Authority
	// IsAdmin reports whether the configuration lists a user as an admin.
	IsAdmin func(ctx context.Context, user string) (bool, error)
	// AliveRMs returns the addresses of the RMs, if there are several.
	AliveRMs func() []string
	// CallsPerSecond returns each user's limit now in force.
	CallsPerSecond func() int
	Log            *slog.Logger
}

type server struct {
	Options
	throttle  throttle
	turnstile *turnstile
}

// A host that vanishes, or a proxy that goes silent, closes no connection. So a caller on TCP that has been silent for
// pingAfter is pinged, and dropped if it stays so for pingTimeout. Rung's own clients ping sooner, and are never asked.
const (
	pingAfter   = 15 * time.Second
	pingTimeout = 15 * time.Second
)

// Serve offers every service on the socket, and on tcp unless that is nil, until ctx ends or a listener fails.
func Serve(ctx context.Context, options Options, socket, tcp net.Listener) error {
	s := &server{Options: options, turnstile: newTurnstile()}
	// On the socket the kernel tells of a caller's death, so a client that is only suspended keeps its calls.
	servers := map[net.Listener]*grpc.Server{socket: s.newServer(
		grpc.Creds(newPeerCredentials()), grpc.ReadBufferSize(rmconn.SocketBuffer), grpc.WriteBufferSize(rmconn.SocketBuffer),
	)}
	if tcp != nil {
		servers[tcp] = s.newServer(
			grpc.Creds(newTLSCredentials(options.Authority)),
			// TLS has a buffer already, and thousands of mostly idle connections must not each hold two.
			grpc.ReadBufferSize(0),
			// After one commit, thousands of links may each hold a write buffer for a few hundred bytes.
			grpc.WriteBufferSize(8<<10),
			grpc.KeepaliveParams(keepalive.ServerParameters{Time: pingAfter, Timeout: pingTimeout}),
		)
	}
	serving, ctx := errgroup.WithContext(ctx)
	serving.Go(func() error {
		return s.turnstile.run(ctx, func() {
			if parts, err := s.Leading(ctx, false); err == nil {
				parts.Loop.CatchUp()
			}
		})
	})
	for listener, server := range servers {
		context.AfterFunc(ctx, server.Stop)
		serving.Go(func() error {
			if err := server.Serve(listener); err != nil && ctx.Err() == nil {
				return fmt.Errorf("serving %s: %w", listener.Addr(), err)
			}
			return nil
		})
	}
	return serving.Wait()
}

func (s *server) newServer(options ...grpc.ServerOption) *grpc.Server {
	server := grpc.NewServer(append(options,
		grpc.ForceServerCodecV2(newCountingCodec()),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 5 * time.Second, PermitWithoutStream: true}),
		grpc.StaticStreamWindowSize(rmconn.Window), grpc.StaticConnWindowSize(16*rmconn.Window),
		grpc.NumStreamWorkers(4),
		grpc.ConnectionTimeout(strangerTime), grpc.MaxHeaderListSize(16<<10),
		// Without a handler, gRPC would answer an unknown call itself, and not say what to upgrade.
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			method, _ := grpc.MethodFromServerStream(stream)
			return s.admit(stream.Context(), method, nil, func(context.Context, *Parts, caller) error { return errors.ErrUnsupported })
		}),
	)...)
	register(s, server, api.Jobs_ServiceDesc, func(p *Parts, who caller) jobsService {
		return jobsService{jobs: p.Jobs, files: p.Files, who: who.Caller}
	})
	register(s, server, api.Cluster_ServiceDesc, func(p *Parts, who caller) clusterService {
		return clusterService{election: s.Election, awaitLead: s.AwaitLead, nodes: p.Nodes, backup: p.Backup, who: who.Caller}
	})
	register(s, server, api.Nodes_ServiceDesc, func(p *Parts, who caller) nodesService {
		return nodesService{links: p.Links, files: p.Files, who: who.Caller, remote: who.remote, turnstile: s.turnstile}
	})
	register(s, server, api.Trust_ServiceDesc, func(p *Parts, who caller) trustService {
		return trustService{issuer: p.Issuer, who: who}
	})
	return server
}

// register offers a service whose handler is made anew for each call, once that has been admitted.
// So no handler can run for a caller that nobody has checked.
func register[S any](s *server, on *grpc.Server, desc grpc.ServiceDesc, newService func(*Parts, caller) S) {
	desc.Methods, desc.Streams = slices.Clone(desc.Methods), slices.Clone(desc.Streams)
	for i, method := range desc.Methods {
		desc.Methods[i].Handler = func(_ any, ctx context.Context, decode func(any) error, _ grpc.UnaryServerInterceptor) (any, error) {
			service := new(S)
			return method.Handler(service, ctx, decode, func(ctx context.Context, request any, info *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (reply any, err error) {
				message, _ := request.(proto.Message)
				err = s.admit(ctx, info.FullMethod, message, func(ctx context.Context, p *Parts, who caller) (err error) {
					*service = newService(p, who)
					reply, err = handle(ctx, request)
					return err
				})
				return reply, err
			})
		}
	}
	for i, method := range desc.Streams {
		name := "/" + desc.ServiceName + "/" + method.StreamName
		desc.Streams[i].Handler = func(_ any, stream grpc.ServerStream) error {
			return s.admit(stream.Context(), name, nil, func(ctx context.Context, p *Parts, who caller) error {
				return method.Handler(newService(p, who), admittedStream{stream, ctx})
			})
		}
	}
	on.RegisterService(&desc, new(S))
}

// admittedStream has a context that ends with the term.
type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }
