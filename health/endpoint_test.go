package health

import (
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rung/rung/health/janitor"
	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/testenv"
)

func someLanes() []report.Lane {
	return []report.Lane{{Name: "cleanup", Depth: 3, Running: 1, WaitSeconds: 1.5}}
}

func TestEveryViewShowsTheFaultAsPlainText(t *testing.T) {
	const fault = "<b>hot</b>\x1b[2J\xff"
	var broken atomic.Bool
	broken.Store(true)
	m := start(t, quickConfig(), Options{Checks: []Check{switchable("gpu", fault, &broken), switchable("fan", fault, &broken)}, Lanes: someLanes})
	await(t, m, "gpu", report.Failing)
	await(t, m, "fan", report.Failing)

	_, page := get(t, m.Addr(), "/", "")
	wantText(t, page, "&lt;b&gt;hot", "Mend it.", "<td>1.5s</td>", "</html>")
	fetched, err := report.Fetch(t.Context(), m.Addr())
	must(t, err)
	var text strings.Builder
	must(t, fetched.WriteText(&text, fetched.Since.Add(3*time.Minute)))
	wantText(t, text.String(), "rm n1 has been unhealthy for 3m", "gpu, fan (failing): <b>hot</b> [2J", "What to do: Mend it.", "cleanup  1        3        1.5s")
}

func TestTheEndpointAnswersOnlyToLoopbackNames(t *testing.T) {
	m := start(t, quickConfig(), Options{})
	for host, want := range map[string]int{
		"localhost:9000": 200, "127.0.0.1": 200, "[::1]:8042": 200, "rebound.example:8042": 403, "127.0.0.1.example": 403,
	} {
		if code, _ := get(t, m.Addr(), "/health", host); code != want {
			t.Errorf("as %s: %d, want %d", host, code, want)
		}
	}
}

func TestTheSecondListenerServesOnlyMetricsAndAllThatTheRulesUse(t *testing.T) {
	logs, err := janitor.Open(t.TempDir(), janitor.DefaultLimits(), nil)
	must(t, err)
	registry, config := prometheus.NewRegistry(), quickConfig()
	registry.MustRegister(prometheus.NewGauge(prometheus.GaugeOpts{Name: "rung_nodes"}))
	config.MetricsListen = "127.0.0.1:0"
	m := start(t, config, Options{Metrics: registry, Janitor: logs, Lanes: someLanes})
	addr := m.endpoint.metrics.bound
	for _, path := range []string{"/", "/health", "/healthz"} {
		if code, _ := get(t, addr, path, ""); code != http.StatusNotFound {
			t.Errorf("%s: %d", path, code)
		}
	}
	testenv.Eventually(t, "the disk to be measured", func() bool { return m.disks[0].latest.Load() != nil })
	_, metrics := get(t, addr, "/metrics", "n1.example")
	rules, err := os.ReadFile("../packaging/prometheus/rung.rules.yml")
	must(t, err)
	for _, name := range regexp.MustCompile(`rung_\w+`).FindAllString(string(rules), -1) {
		wantText(t, metrics, "# TYPE "+name+" ")
	}
}

func TestATakenDefaultPortIsSurvivedNamedAndTakenOnceFree(t *testing.T) {
	testenv.NeedNamespaces(t)
	other, err := net.Listen("tcp", report.RMAddr)
	must(t, err)
	defer other.Close()
	config := quickConfig()
	config.Listen = ""
	m := start(t, config, Options{})
	wantText(t, await(t, m, "endpoint", report.Warning).Advice, "health.listen")
	must(t, other.Close())
	await(t, m, "endpoint", report.OK)
	if code, _ := get(t, report.RMAddr, "/healthz", ""); code != http.StatusOK {
		t.Errorf("/healthz: %d", code)
	}
}

func TestAReloadToATakenAddressIsRefusedAndTheOldOneStays(t *testing.T) {
	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	config := quickConfig()
	m := start(t, config, Options{})
	old, taken := m.Addr(), other.Listener.Addr().String()
	config.Listen, config.MetricsListen = "localhost:0", taken
	if err := m.Reconfigure(config); err == nil || !strings.HasPrefix(err.Error(), "health.metrics_listen: ") {
		t.Errorf("got %v", err)
	}
	if code, _ := get(t, old, "/healthz", ""); code != http.StatusOK {
		t.Errorf("/healthz: %d", code)
	}
	if _, err := report.Fetch(t.Context(), taken); err == nil || !strings.Contains(err.Error(), "is not Rung") {
		t.Errorf("asking the other program: %v", err)
	}
	config.Listen, config.MetricsListen = Off, Off
	must(t, m.Reconfigure(config))
	if _, err := report.Fetch(t.Context(), old); err == nil || !strings.Contains(err.Error(), "no health endpoint answers") {
		t.Errorf("asking the closed endpoint: %v", err)
	}
}
