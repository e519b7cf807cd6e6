package gateway

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client/page"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/logs"
	"github.com/rung/rung/yarn/peer"
	"github.com/rung/rung/yarn/rest"
	"github.com/rung/rung/yarn/rpc"
)

// web is the gateway's web address, which stands for the RM's, the web proxy's and every node's.
func (g *Gateway) web() string { return fmt.Sprint("127.0.0.1:", g.options.WebPort) }

// identityKey has, in a request's context, a function that names its connection's caller as on the RPC port.
type identityKey struct{}

func (g *Gateway) serveWeb(listener net.Listener) {
	calls := g.webCalls()
	server := &http.Server{
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { g.route(w, r, calls) }),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, identityKey{}, sync.OnceValues(func() (string, error) { return g.identify(conn) }))
		},
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
	}
	context.AfterFunc(g.life, func() { server.Close() })
	_ = server.Serve(ownAccount{listener}) // It ends only when the listener is closed.
}

// route admits the user's own programs. The user's browser is one, so it keeps out the pages that are open in that.
func (g *Gateway) route(w http.ResponseWriter, r *http.Request, calls http.Handler) {
	_, err := r.Context().Value(identityKey{}).(func() (string, error))()
	name, forPage := page.Name(r)
	id, tracked := trackedApplication(r)
	switch {
	case err != nil:
		rest.Fail(w, rpc.AccessDenied.Errorf("%s", err))
	case forPage:
		g.servePage(w, r, name)
	case !page.ForThisHost(r):
		rest.Fail(w, rpc.AccessDenied.Errorf("the gateway answers only to the names 127.0.0.1 and localhost"))
	case tracked && page.FromBrowser(r):
		sendToPage(w, r, id)
	case page.FromElsewhere(r) || r.Header.Get("Origin") != "":
		rest.Fail(w, rpc.AccessDenied.Errorf("the gateway does not answer web pages; use a program such as curl, or type the address"))
	case tracked:
		g.servePageData(w, r, id)
	default:
		page.Shield(w)
		w.Header().Add("Content-Security-Policy", "default-src 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		calls.ServeHTTP(w, r)
	}
}

func (g *Gateway) webCalls() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		// Hadoop's clients send OPTIONS first, to learn whether they must log in.
		if r.Method != http.MethodOptions {
			rest.Fail(w, rest.Errorf(http.StatusNotFound, "Rung does not serve %.20s %.300q of YARN's web address; `rung ui` shows the cluster", r.Method, r.URL.Path))
		}
	})
	(&rest.API{
		Cluster: g.cluster, Began: g.began,
		NewApplication: g.getNewApplication, Submit: g.submitApplication, Kill: g.forceKillApplication,
		Move: g.moveApplicationAcrossQueues, SetPriority: g.updateApplicationPriority, SetTimeouts: g.updateApplicationTimeouts,
		Report: g.reportWithRoom, List: g.getApplications, Attempts: g.getApplicationAttempts,
		Container: g.getContainerReport, Containers: g.getContainers, Nodes: g.getClusterNodes, Queue: g.getQueueInfo,
	}).Handle(mux)
	(&logs.Server{Client: g.client, Own: g.ownApplication, Run: g.ownRun}).Handle(mux)
	return mux
}

// reportWithRoom adds what the RPC call leaves out for the sake of clients that poll it.
func (g *Gateway) reportWithRoom(ctx context.Context, request *hadooppb.GetApplicationReportRequest) (*hadooppb.GetApplicationReportResponse, error) {
	response, err := g.getApplicationReport(ctx, request)
	if err != nil {
		return nil, err
	}
	return response, g.addRoomInUse(ctx, []*hadooppb.ApplicationReport{response.ApplicationReport})
}

func (g *Gateway) ownApplication(ctx context.Context, id ids.Application) (*api.Job, error) {
	job, err := g.application(ctx, id)
	if err == nil && job.User != g.user {
		return nil, rpc.AccessDenied.Errorf("%s is %s's, and only its owner may read its logs or open its page", id, job.User)
	}
	return job, err
}

func (g *Gateway) ownRun(ctx context.Context, id ids.Container) (*api.Attempt, error) {
	if _, err := g.ownApplication(ctx, id.Attempt.Application); err != nil {
		return nil, err
	}
	_, run, err := g.container(ctx, id)
	return run, err
}

// ownAccount is a listener that drops the connections of other accounts, so that they cannot tie the gateway up.
type ownAccount struct{ net.Listener }

func (l ownAccount) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		if uid, err := peer.Owner(conn); err == nil && int(uid) == os.Geteuid() {
			return conn, nil
		}
		conn.Close()
	}
}
