// Package page shows a master's own web page to the job's owner.
//
// A master names its page in an annotation. Requests travel through the RM, as `rung exec` does, and are made from
// inside the master's sandbox. So the page's port need not be reachable from the user's host, and an address that a
// master names can lead to nothing that the master could not reach itself.
//
// A page is a task's code in the user's browser. So each gets an origin of its own, NAME.localhost.
package page

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/lazy"
)

// The keys of a job's annotations.
const (
	// AddressKey has the page's URL, as the master would reach it.
	AddressKey = "page"
	// BaseKey is optional. It has a path that the page puts before its links, and expects a proxy to take off.
	BaseKey = "page.base"
)

// mostConnections bounds the processes that a viewer starts in a master's sandbox. Browsers open as many.
const mostConnections = 6

var validBase = lazy.Regexp(`^(/[\w-]+)*$`)

// A Proxy opens the pages of one user's jobs.
type Proxy struct {
	client    *client.Client
	user      string
	transport *http.Transport
}

// NewProxy acts through c, which the RM takes for user.
func NewProxy(c *client.Client, user string) *Proxy {
	p := &Proxy{client: c, user: user}
	p.transport = &http.Transport{
		DialContext: p.dial, MaxConnsPerHost: mostConnections, MaxIdleConnsPerHost: mostConnections,
		IdleConnTimeout: 20 * time.Second, ResponseHeaderTimeout: 2 * time.Minute, MaxResponseHeaderBytes: 1 << 20,
	}
	return p
}

// A Page is that of a master which runs.
type Page struct {
	proxy   *Proxy
	master  *api.AttemptID
	address *url.URL
	base    string
}

// Find refuses even an admin the page of another user's job.
func (p *Proxy) Find(ctx context.Context, job *api.Job) (*Page, error) {
	named, base := job.Annotations[AddressKey], job.Annotations[BaseKey]
	at := slices.IndexFunc(job.Stages, func(stage *api.Stage) bool { return stage.Kind == api.StageKind_STAGE_KIND_WORK })
	switch {
	case job.User != p.user:
		return nil, status.Errorf(codes.PermissionDenied, "job %d is %s's, and only its owner may open its page", job.Id, job.User)
	case job.State.Ended():
		return nil, status.Errorf(codes.NotFound, "job %d has ended, and its page with it; `rung logs %[1]d` shows what it wrote", job.Id)
	case named == "" || at < 0:
		return nil, status.Errorf(codes.NotFound, "the master of job %d has not named a page; try again once it has started", job.Id)
	}
	if !strings.Contains(named, "://") {
		named = "http://" + named
	}
	address, err := url.Parse(named)
	if err != nil || address.Hostname() == "" || address.Scheme != "http" && address.Scheme != "https" || !validBase().MatchString(base) {
		return nil, status.Errorf(codes.NotFound, "the master of job %d names %q as its page, under the path %q, and that is no web address", job.Id, named, base)
	}
	task, err := p.client.Task(ctx, job.Id, job.Stages[at].Name, 0)
	if err != nil {
		return nil, err
	}
	master := client.Latest(task)
	if master.GetStartedAt() == nil || master.Result != nil {
		return nil, status.Errorf(codes.NotFound, "the master of job %d is not running on a node; the page that it last named is %s", job.Id, address)
	}
	return &Page{proxy: p, master: master.Id, address: address, base: base}, nil
}

// front is the path of the first page.
func (p *Page) front() string {
	if p.base != "" {
		return p.base + "/"
	}
	return "/" + strings.TrimLeft(p.address.RequestURI(), "/")
}

// below returns what a path has after a prefix, if it is at or under that.
func below(path, prefix string) (string, bool) {
	rest, found := strings.CutPrefix(path, strings.TrimSuffix(prefix, "/"))
	return rest, found && (rest == "" || rest[0] == '/')
}

type pageKey struct{}

// forward passes a request on to the master.
func (p *Page) forward(w http.ResponseWriter, r *http.Request) {
	proxy := httputil.ReverseProxy{
		Transport: p.proxy.transport, Rewrite: p.rewrite, FlushInterval: -1,
		ModifyResponse: func(response *http.Response) error {
			p.relocate(response)
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, fmt.Sprintf("The page of job %d, %s, does not answer: %v", p.master.Job, p.address, err), http.StatusBadGateway)
		},
	}
	proxy.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), pageKey{}, p)))
}

func (p *Page) rewrite(r *httputil.ProxyRequest) {
	// The transport pools connections by the URL's host, and two masters may mean different things by one name.
	r.Out.URL.Scheme, r.Out.URL.Host = "http", fmt.Sprintf("%x", sha256.Sum224(fmt.Append(nil, p.master.Serial, p.address.Scheme, p.address.Host)))
	r.Out.Host = p.address.Host
	if rest, under := below(r.In.URL.EscapedPath(), p.base); under && p.base != "" {
		path := p.address.EscapedPath()
		if len(rest) > 1 {
			path = strings.TrimSuffix(path, "/") + rest
		} else if r.Out.URL.RawQuery == "" {
			r.Out.URL.RawQuery = p.address.RawQuery
		}
		r.Out.URL.RawPath = path
		r.Out.URL.Path, _ = url.PathUnescape(path) // Both parts have been parsed.
	}
	r.Out.Header.Del("Referer")
	if r.Out.Header.Get("Origin") != "" {
		r.Out.Header.Set("Origin", p.address.Scheme+"://"+p.address.Host)
	}
}

// relocate keeps a redirect to the master's own address within the proxy.
func (p *Page) relocate(response *http.Response) {
	to, err := url.Parse(response.Header.Get("Location"))
	if err != nil || to.Host != p.address.Host && (to.Host != "" || !strings.HasPrefix(to.Path, "/")) {
		return
	}
	path := "/" + strings.TrimLeft(to.RequestURI(), "/")
	if _, prefixed := below(to.EscapedPath(), p.base); !prefixed {
		if rest, under := below(path, p.address.EscapedPath()); under {
			path = p.base + rest
		}
	}
	response.Header.Set("Location", path)
}
