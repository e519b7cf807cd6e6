package health

import (
	_ "embed"
	"encoding/json"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rung/rung/health/report"
)

//go:embed page.html
var pageSource string

//go:embed page.js
var pageScript string

var page = sync.OnceValue(func() *template.Template {
	age := func(since time.Time) string { return report.Age(since, time.Now()) }
	return template.Must(template.New("page").Funcs(template.FuncMap{"age": age}).Parse(pageSource))
})

// handlers returns the pages of the local endpoint, and those of the listener that serves only /metrics.
// They ignore a failure to write, which means only that the reader has gone.
func (m *Monitor) handlers() (local, metricsOnly http.Handler) {
	const maxScrapes = 4
	own := prometheus.NewRegistry()
	own.MustRegister(collector{m}, collectors.NewGoCollector())
	all := prometheus.Gatherers{own}
	if m.options.Metrics != nil {
		all = append(all, m.options.Metrics)
	}
	metrics := http.NewServeMux()
	// A gzip writer would cost a megabyte to save a few kilobytes.
	metrics.Handle("GET /metrics", promhttp.HandlerFor(all, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes, DisableCompression: true}))

	pages := http.NewServeMux()
	pages.Handle("GET /metrics", metrics)
	pages.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if status := m.Status(); !status.Healthy() {
			http.Error(w, "unhealthy: "+status.Reason(), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	pages.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		_ = encoder.Encode(m.Report())
	})
	pages.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		_ = page().Execute(w, m.Report())
	})
	pages.HandleFunc("GET /page.js", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/javascript; charset=utf-8")
		fmt.Fprint(w, pageScript)
	})
	return guarded(pages), metrics
}

// guarded answers only to a loopback name. A web page can point a name of its own at 127.0.0.1,
// and the browser would then let it read the answer.
func guarded(pages http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host := (&url.URL{Host: r.Host}).Hostname(); host != "" && !isLoopback(host) {
			http.Error(w, "this endpoint answers only as localhost or 127.0.0.1", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		pages.ServeHTTP(w, r)
	})
}
