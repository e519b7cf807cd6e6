package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/net/netutil"

	"github.com/rung/rung/health/report"
)

// endpoint owns the two listeners.
type endpoint struct {
	defaultAddr             string
	localPages, metricsPage http.Handler
	log                     *slog.Logger

	mu             sync.Mutex
	local, metrics *server
	// taken is set while another program holds the default port.
	taken bool
}

type server struct {
	wanted, bound string
	http          *http.Server
	done          chan struct{}
}

func newEndpoint(m *Monitor) *endpoint {
	e := &endpoint{defaultAddr: report.AgentAddr, log: m.options.Log}
	if m.options.Daemon == RM {
		e.defaultAddr = report.RMAddr
	}
	e.localPages, e.metricsPage = m.handlers()
	return e
}

// listen opens what is new before it closes what is old, so that an error changes nothing.
func (e *endpoint) listen(config Config) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	addr := cmp.Or(config.Listen, e.defaultAddr)
	local, err := e.local.moved(addr, e.localPages)
	taken := addr == e.defaultAddr && errors.Is(err, syscall.EADDRINUSE)
	if err != nil && !taken {
		return fmt.Errorf("health.listen: %w; choose another address", err)
	}
	metrics, err := e.metrics.moved(cmp.Or(config.MetricsListen, Off), e.metricsPage)
	if err != nil {
		local.closeUnless(e.local)
		return fmt.Errorf("health.metrics_listen: %w; choose another address", err)
	}
	e.local.closeUnless(local)
	e.metrics.closeUnless(metrics)
	e.local, e.metrics, e.taken = local, metrics, taken
	if taken {
		e.log.Warn(e.takenMessage() + ". " + takenAdvice)
	}
	return nil
}

const takenAdvice = "Set health.listen in the configuration, or --health on an agent, to a free address."

func (e *endpoint) takenMessage() string {
	return fmt.Sprintf("running without a health endpoint, because another program holds %s", e.defaultAddr)
}

func (e *endpoint) waitsForPort() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.taken
}

// check takes the default port once it is free.
func (e *endpoint) check() check {
	return check{code: "endpoint", subject: "the endpoint", warnOnly: true, probe: func(context.Context, bool) reading {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.taken {
			local, err := e.local.moved(e.defaultAddr, e.localPages)
			if err != nil {
				return passed("port taken", "").warn(e.takenMessage(), takenAdvice)
			}
			e.local, e.taken = local, false
		}
		return passed("listening", "")
	}}
}

func (e *endpoint) addr() string {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.local == nil {
		return ""
	}
	return e.local.bound
}

func (e *endpoint) close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.local.closeUnless(nil)
	e.metrics.closeUnless(nil)
	e.local, e.metrics, e.taken = nil, nil, false
}

// moved returns a server at addr, which is s itself if s is there already, and nil for Off.
func (s *server) moved(addr string, pages http.Handler) (*server, error) {
	// Any task can connect, so none may hold the daemon's descriptors or memory for long.
	const maxConnections, maxHeader, patience = 128, 16 << 10, 10 * time.Second
	if strings.EqualFold(addr, Off) {
		return nil, nil
	}
	if s != nil && s.wanted == addr {
		return s, nil
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	next := &server{wanted: addr, bound: listener.Addr().String(), done: make(chan struct{}), http: &http.Server{
		Handler: pages, MaxHeaderBytes: maxHeader, ReadTimeout: patience, WriteTimeout: patience, IdleTimeout: patience,
	}}
	go func() {
		defer close(next.done)
		_ = next.http.Serve(netutil.LimitListener(listener, maxConnections)) // It retries by itself until it is closed.
	}()
	return next, nil
}

func (s *server) closeUnless(kept *server) {
	if s != nil && s != kept {
		_ = s.http.Close() // Nothing can be done about a listener that will not close.
		<-s.done
	}
}
