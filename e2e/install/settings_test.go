// Package install holds the packaged configuration, and the manual's table of the RM's settings, to the code.
// The scripts beside it test the packages themselves.
package install

import (
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rung/rung/cmd/rungd/agentfile"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/rmlite"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(testenv.Root(t), name))
	must(t, err)
	return string(text)
}

func load[C any](t *testing.T, loader func(string) (C, error), text string) C {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	config, err := loader(path)
	must(t, err)
	return config
}

func checkPackagedFile[C any](t *testing.T, name string, loader func(string) (C, error), defaults C) {
	text := read(t, "packaging/etc/"+name)
	if !reflect.DeepEqual(load(t, loader, text), defaults) {
		t.Errorf("%s changes a default", name)
	}
	// Prose has one space after its #, and a setting has none or its indent.
	uncommented := regexp.MustCompile(`(?m)^#(\w|  )`).ReplaceAllString(text, "$1")
	if reflect.DeepEqual(load(t, loader, uncommented), defaults) {
		t.Errorf("%s has no example", name)
	}
}

func TestThePackagedFilesChangeNothingAndTheirExamplesLoad(t *testing.T) {
	checkPackagedFile(t, "rm.yaml", rmlite.LoadConfig, rmlite.DefaultConfig())
	checkPackagedFile(t, "agent.yaml", agentfile.Load, agentfile.Default())
}

// row is one setting in the manual. Its value is empty where the manual gives the default in words.
type row struct {
	path, value string
	reloads     bool
}

func (r row) set(t *testing.T, value string) rmlite.Config {
	return load(t, rmlite.LoadConfig, strings.ReplaceAll(r.path, ".", ": {")+": "+value+strings.Repeat("}", strings.Count(r.path, ".")))
}

func documentedSettings(t *testing.T) (rows []row) {
	_, table, _ := strings.Cut(read(t, "docs/guides/operations.md"), "## Settings of the RM")
	for _, cells := range regexp.MustCompile("(?m)^\\| `([a-z_.]+)` \\| (?:`([^`]*)` \\|)?.*\\| (yes|no) \\|$").FindAllStringSubmatch(table, -1) {
		rows = append(rows, row{cells[1], cells[2], cells[3] == "yes"})
	}
	return rows
}

func TestTheManualGivesEverySettingOfTheRMWithItsDefault(t *testing.T) {
	var documented, actual []string
	for _, r := range documentedSettings(t) {
		documented = append(documented, r.path)
		if !reflect.DeepEqual(r.set(t, r.value), rmlite.DefaultConfig()) {
			t.Errorf("the default of %s is not %q", r.path, r.value)
		}
	}
	for field := range reflect.TypeFor[rmlite.Config]().Fields() {
		name := field.Tag.Get("yaml")
		if name != "ports" && name != "limits" { // Other sections have pages of their own.
			actual = append(actual, name)
			continue
		}
		for part := range field.Type.Fields() {
			actual = append(actual, name+"."+part.Tag.Get("yaml"))
		}
	}
	slices.Sort(documented)
	slices.Sort(actual)
	if !slices.Equal(documented, actual) {
		t.Errorf("docs/guides/operations.md has\n%v, and the RM has\n%v", documented, actual)
	}
}

// restartNotices counts the RM's warnings that a setting needs a restart.
type restartNotices chan struct{}

func (n restartNotices) Write(line []byte) (int, error) {
	if strings.Contains(string(line), "is restarted") {
		n <- struct{}{}
	}
	return len(line), nil
}

func TestTheManualSaysWhichSettingsOfTheRMReload(t *testing.T) {
	base := load(t, rmlite.LoadConfig, `{listen: "127.0.0.1:0", health: {listen: "off"}}`)
	notices := make(restartNotices, 1)
	rm, err := rmlite.Open(t.Context(), testenv.ShortDir(t), base, slog.New(slog.NewTextHandler(notices, nil)))
	must(t, err)
	ended := make(chan error, 1)
	go func() { ended <- rm.Run(t.Context()) }()
	t.Cleanup(func() { must(t, <-ended) })

	changes := map[string]string{
		"name": "other", "socket": "/other.sock", "listen": "127.0.0.1:1", "advertise": "rm:1\nlisten: 127.0.0.1:0", "blobs": "/other",
		"etcd": "{prefix: /other/}", "failover": "manual", "certificate_lifetime": "1h", "node_expiry": "1h",
		"ports.first": "2000", "ports.last": "60000", "history": "{max_age: 2h}",
		"limits.queued_jobs": "1", "limits.calls_per_second": "1", "limits.stored_bytes": "1GiB",
	}
	for _, r := range documentedSettings(t) {
		config := r.set(t, changes[r.path])
		if config.Health = base.Health; config.Listen == "" {
			config.Listen = base.Listen
		}
		must(t, rm.Reload(config))
		if reloads := len(notices) == 0; reloads != r.reloads {
			t.Errorf("whether %s reloads is %t, and the manual says %t", r.path, reloads, r.reloads)
		}
		if len(notices) > 0 {
			<-notices
		}
	}
}

// These take effect at a restart, which is too late to learn that the RM will not come back.
func TestAFileWithABadEtcdOrBlobStoreIsRefusedWithItsLine(t *testing.T) {
	for text, words := range map[string]string{"etcd: {endpoints: [etcd1:2379]}": "is not a URL", "blobs: gs://bucket": "cannot be at gs://"} {
		path := filepath.Join(t.TempDir(), "rm.yaml")
		must(t, os.WriteFile(path, []byte("name: rm\n"+text), 0o600))
		if _, err := rmlite.LoadConfig(path); err == nil || !strings.Contains(err.Error(), "rm.yaml:2") || !strings.Contains(err.Error(), words) {
			t.Errorf("%s gives %v", text, err)
		}
	}
}
