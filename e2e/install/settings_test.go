// Package install holds the packaged configuration, and the manual's reference of settings, to the code.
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
	for _, page := range regexp.MustCompile(`\S+\.md\b`).FindAllString(text, -1) {
		read(t, "docs/"+strings.TrimPrefix(page, "/usr/share/doc/rung/manual/"))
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

// yaml is a file that gives the setting a value.
func (r row) yaml(value string) string {
	return strings.ReplaceAll(r.path, ".", ": {") + ": " + value + strings.Repeat("}", strings.Count(r.path, "."))
}

func (r row) inList() bool { return strings.Contains(r.path, "[]") }

var settingRow = regexp.MustCompile("(?m)^\\| `([a-z_.\\[\\]]+)` \\| (?:`([^`]*)` \\|)?.*$")

// documented returns the rows under a daemon's heading, and those that both daemons share.
func documented(t *testing.T, heading string) (rows []row) {
	for _, heading := range []string{heading, "Health"} {
		_, section, _ := strings.Cut(read(t, "docs/reference/settings.md"), "\n## "+heading+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		for _, cells := range settingRow.FindAllStringSubmatch(section, -1) {
			path := cells[1]
			if strings.HasPrefix(path, "queues[]") {
				path = "scheduling." + path
			}
			rows = append(rows, row{path, cells[2], !strings.Contains(cells[0], "Needs a restart")})
		}
	}
	return rows
}

// isSection tells a group of settings from a single value, which may be a struct that decodes itself.
func isSection(kind reflect.Type) bool {
	_, decodes := reflect.PointerTo(kind).MethodByName("UnmarshalYAML")
	if kind.Kind() != reflect.Struct || decodes {
		return false
	}
	return kind.NumField() > 0 && kind.Field(0).Tag.Get("yaml") != ""
}

// settings lists the paths of a section's settings, with those in the entries of its lists.
func settings(prefix string, section reflect.Type) (paths []string) {
	for field := range section.Fields() {
		path := prefix + field.Tag.Get("yaml")
		switch kind := field.Type; {
		case !field.IsExported():
		case field.Anonymous:
			paths = append(paths, settings(prefix, kind)...)
		case isSection(kind):
			paths = append(paths, settings(path+".", kind)...)
		case kind.Kind() == reflect.Slice && isSection(kind.Elem()) && kind.Elem() != section:
			paths = append(append(paths, path), settings(path+"[].", kind.Elem())...)
		default:
			paths = append(paths, path)
		}
	}
	return paths
}

func checkReference[C any](t *testing.T, heading string, loader func(string) (C, error), defaults C) {
	missing := settings("", reflect.TypeFor[C]())
	for _, r := range documented(t, heading) {
		i := slices.Index(missing, r.path)
		if i < 0 {
			t.Errorf("%s has no setting %s, or docs/reference/settings.md gives it twice", heading, r.path)
			continue
		}
		missing = slices.Delete(missing, i, i+1)
		if r.value != "" && !r.inList() && !reflect.DeepEqual(load(t, loader, r.yaml(r.value)), defaults) {
			t.Errorf("the default of %s is not %s", r.path, r.value)
		}
	}
	if len(missing) > 0 {
		t.Errorf("docs/reference/settings.md has no row under %q for %v", heading, missing)
	}
}

func TestTheManualGivesEverySettingWithItsDefault(t *testing.T) {
	checkReference(t, "The RM", rmlite.LoadConfig, rmlite.DefaultConfig())
	checkReference(t, "The agent", agentfile.Load, agentfile.Default())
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
		"etcd.prefix": "/other/", "failover": "manual", "certificate_lifetime": "1h", "node_expiry": "1h",
		"ports.first": "2000", "ports.last": "60000", "history.max_age": "2h", "scheduling.backlog": "1", "blacklist.mode": "observe",
		"limits.queued_jobs": "1", "limits.calls_per_second": "1", "limits.stored_bytes": "1GiB",
	}
	for _, r := range documented(t, "The RM") {
		// The RM takes or leaves etcd's settings together, so one of them stands for all.
		if r.inList() || strings.HasPrefix(r.path, "etcd.") && changes[r.path] == "" {
			continue
		}
		config := load(t, rmlite.LoadConfig, r.yaml(changes[r.path]))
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
