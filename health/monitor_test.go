package health

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

func quickConfig() Config {
	config := DefaultConfig()
	config.Listen, config.Interval, config.Timeout = "127.0.0.1:0", 10*time.Millisecond, testenv.Patience
	return config
}

// start runs an RM's monitor unless told otherwise, so that the state of this host plays no part.
func start(t *testing.T, config Config, options Options) *Monitor {
	t.Helper()
	options.Daemon, options.Name, options.Log = cmp.Or(options.Daemon, RM), "n1", cmp.Or(options.Log, slog.New(slog.DiscardHandler))
	m, err := Start(config, options)
	must(t, err)
	t.Cleanup(m.Close)
	return m
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// await returns the check with that title once it is in that state.
func await(t *testing.T, m *Monitor, title string, state report.State) (found report.Check) {
	t.Helper()
	testenv.Eventually(t, title+" to be "+string(state), func() bool {
		return slices.ContainsFunc(m.Report().Checks, func(check report.Check) bool {
			found = check
			return check.Title() == title && check.State == state
		})
	})
	return found
}

func get(t *testing.T, addr, path, host string) (int, string) {
	t.Helper()
	request, err := http.NewRequest(http.MethodGet, "http://"+addr+path, nil)
	must(t, err)
	request.Host, request.Close = host, true
	response, err := http.DefaultClient.Do(request)
	must(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	must(t, err)
	return response.StatusCode, string(body)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is not in:\n%s", part, text)
		}
	}
}

// switchable is a check that fails with its message while broken is set.
func switchable(code, message string, broken *atomic.Bool) Check {
	return Check{Code: code, Advice: "Mend it.", Probe: func(context.Context) error {
		if broken.Load() {
			return errors.New(message)
		}
		return nil
	}}
}

func TestAnAgentChecksItsHostWithoutBeingAsked(t *testing.T) {
	config := quickConfig()
	config.MinFreePids, config.Memory.MinAvailable = 1<<40, 1<<55
	m := start(t, config, Options{Daemon: Agent})
	wantText(t, await(t, m, "pids", report.Failing).Message, "pids left")
	wantText(t, await(t, m, "memory", report.Failing).Message, "short of memory")
	config.MinFreePids, config.WarnOnly = 1, []string{"memory"}
	must(t, m.Reconfigure(config))
	await(t, m, "pids", report.OK)
	await(t, m, "memory", report.Warning)
	_, metrics := get(t, m.Addr(), "/metrics", "")
	wantText(t, metrics, `check="disk.root.space"`, `check="disk.root.inodes"`)
}

func TestInformationStopsNoWork(t *testing.T) {
	var broken atomic.Bool
	broken.Store(true)
	link := switchable("rm", "no RM answers", &broken)
	link.WarnOnly = true
	m := start(t, quickConfig(), Options{Checks: []Check{link}})
	if check := await(t, m, "rm", report.Warning); check.Message != "no RM answers" || len(m.Status().Failing) > 0 {
		t.Errorf("got %+v and %+v", check, m.Status())
	}
}

func TestASlowCheckCanBeRunAtOnce(t *testing.T) {
	var broken atomic.Bool
	sandbox := switchable("sandbox", "no cgroups", &broken)
	sandbox.Every = time.Hour
	m := start(t, quickConfig(), Options{Checks: []Check{sandbox}})
	await(t, m, "sandbox", report.OK)
	broken.Store(true)
	m.CheckNow("sandbox")
	await(t, m, "sandbox", report.Failing)
}

func TestAnOwnerThatBlocksStopsNoCheckAndThenHearsTheLatest(t *testing.T) {
	var first, second atomic.Bool
	heard, release := make(chan Status, 10), make(chan struct{})
	m := start(t, quickConfig(), Options{
		Checks:   []Check{switchable("a", "a broke", &first), switchable("b", "b broke", &second)},
		OnChange: func(status Status) { heard <- status; <-release },
	})
	first.Store(true)
	if reason := (<-heard).Reason(); reason != "a broke" {
		t.Errorf("first heard %q", reason)
	}
	first.Store(false)
	second.Store(true)
	await(t, m, "a", report.OK)
	await(t, m, "b", report.Failing)
	close(release)
	if reason := (<-heard).Reason(); reason != "b broke" {
		t.Errorf("then heard %q", reason)
	}
}

func TestAReloadKeepsTheStateOfChecksThatStay(t *testing.T) {
	config := quickConfig()
	config.Scripts = []Script{{Name: "a", Command: []string{"echo", "ERROR a"}}, {Name: "b", Command: []string{"echo", "ERROR b"}}}
	m := start(t, config, Options{})
	before := await(t, m, "script.a", report.Failing)
	await(t, m, "script.b", report.Failing)
	config.Scripts = config.Scripts[:1]
	must(t, m.Reconfigure(config))
	if failing := m.Status().Failing; len(failing) != 1 || failing[0] != before {
		t.Errorf("got %+v, want only %+v", failing, before)
	}
}
