// Package dashboard serves the pages of `rung ui`, and makes their calls to the RM with the rights of one client.
//
// It listens on loopback, which tasks and other users share, so every call must carry the session's key. The key is
// kept in the browser's storage for this origin, and never in a cookie, which would be sent to every other port too.
package dashboard

import (
	"crypto/rand"
	"crypto/subtle"
	"embed"
	"net/http"
	"path"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/client/page"
)

// KeyHeader carries the session's key.
const KeyHeader = "Rung-Key"

// LinkLife is how long a link may wait to be opened.
const LinkLife = 10 * time.Minute

// policy lets a page load only from this server, and makes the browser refuse to turn a string into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

//go:embed web
var web embed.FS

// Server is the dashboard's handler.
type Server struct {
	client    *client.Client
	key       string
	links     tickets[struct{}]
	downloads tickets[download]
	// doors lead to the pages of masters, by their jobs.
	doors      tickets[uint64]
	masters    *page.Proxy
	mux        http.ServeMux
	checkRetry func(*api.Job) error
}

// New returns a dashboard that acts through c, which the RM takes for user.
// checkRetry refuses the jobs that the RM would reopen, but that their framework cannot run again.
func New(c *client.Client, user string, checkRetry func(*api.Job) error) *Server {
	s := &Server{client: c, key: rand.Text(), masters: page.NewProxy(c, user), checkRetry: checkRetry}
	s.mux.HandleFunc("GET /", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, web, "web/index.html") })
	s.mux.HandleFunc("GET /static/{file}", func(w http.ResponseWriter, r *http.Request) {
		http.ServeFileFS(w, r, web, path.Join("web", path.Base(r.PathValue("file"))))
	})
	s.mux.HandleFunc("GET /download/{ticket}", s.download)
	s.mux.Handle("POST /api/Login", plainCall(s.login))
	s.mux.Handle("POST /api/OpenPage", s.keyed(http.HandlerFunc(s.openPage)))
	for name, call := range s.questions() {
		s.mux.Handle("POST /api/"+name, s.keyed(withoutRetries(call)))
	}
	for name, call := range s.changes() {
		s.mux.Handle("POST /api/"+name, s.keyed(call))
	}
	return s
}

// NewLink returns the path of a link that lets one browser in. Its secret is in the fragment, which no request carries.
func (s *Server) NewLink() string { return "/#" + s.links.issue(struct{}{}, time.Now(), LinkLife) }

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if name, forPage := page.Name(r); forPage {
		s.servePage(w, r, name)
		return
	}
	header := w.Header()
	header.Set("Content-Security-Policy", policy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cache-Control", "no-store")
	switch origin := r.Header.Get("Origin"); {
	case !page.ForThisHost(r):
		http.Error(w, "the dashboard answers only to the names 127.0.0.1 and localhost", http.StatusForbidden)
	case origin != "" && origin != "http://"+r.Host:
		http.Error(w, "the dashboard answers only its own pages", http.StatusForbidden)
	default:
		s.mux.ServeHTTP(w, r)
	}
}

func (s *Server) keyed(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get(KeyHeader)), []byte(s.key)) != 1 {
			http.Error(w, "This browser has not been let in.", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
