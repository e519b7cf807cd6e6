package agent

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/internal/yamlfile"
	"github.com/rung/rung/isolation"
)

func load(t *testing.T, text string) (Config, error) {
	path := filepath.Join(t.TempDir(), "agent.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	config := DefaultConfig()
	source, err := yamlfile.Load(path, &config)
	if err != nil {
		return Config{}, err
	}
	return config, source.Locate(config.Validate())
}

func TestABadSettingIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"cpu: 2\nmemory: 512":                              ":2: memory: the size 512 is ambiguous",
		"name: two words":                                  ":1: name: \"two words\" cannot name a node",
		"reserve:\n  cpu: 0":                               ":2: reserve.cpu: must be at least 0.01",
		"address: node1:80":                                ":1: address: must be a host's name or IP address",
		"env:\n  RUNG_JOB: 1":                              ":2: env.RUNG_JOB: begins with RUNG_",
		"mounts:\n- path: /data":                           ":2: mounts.0.users: must say who may mount it",
		"mounts:\n- {path: data, users: ann}":              ":2: mounts.0.path: must be an absolute path",
		"mounts:\n- {path: /data/.., users: ann}":          ":2: mounts.0.path: cannot be the whole host",
		"mounts:\n- {path: /d, users: ann, group: nosuch}": ":2: mounts.0.group: this host has no group",
		"mounts:\n- {path: /d, users: ann, group: root}":   ":2: mounts.0.group: cannot be root's",
		"cdi_dirs: [etc]":                                  ":1: cdi_dirs: must be absolute",
		"resources: {gpus: 2}":                             ":1: resources: gpus is built in",
		"devices: {fpga: xilinx}":                          ":1: devices.fpga: must be a CDI kind",
		"logs:\n  max_entries: 0":                          ":2: logs.max_entries: must be more than 0",
		"health:\n  interval: 0":                           ":2: health.interval: must be at least",
	} {
		if _, err := load(t, text); err == nil || !strings.Contains(err.Error(), "agent.yaml"+want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestTheManualSaysWhichSettingsNeedARestart(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "reference", "settings.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, tables, _ := strings.Cut(string(manual), "\n## The agent")
	var documented []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([a-z_]+).*Needs a restart").FindAllStringSubmatch(tables, -1) {
		if row[1] != "yarn" { // That service runs beside the agent.
			documented = append(documented, row[1])
		}
	}
	slices.Sort(documented)
	other := Config{Name: "x", RM: "x", CPU: 1, Memory: 1, Address: "x", Account: "x", LogDir: "x", CgroupParent: "x", PinCores: true, OpenGangPorts: true, WorkDirs: []string{"x"}}
	equal(t, "what needs a restart", strings.Join(slices.Compact(documented), " "), strings.Join(DefaultConfig().needRestart(other), " "))
}

func TestTheDefaultRoomIsEveryCoreAndLeavesMemoryForTheReserveAndTheSystem(t *testing.T) {
	for host, want := range map[resource.Room]string{
		{CPU: 4000, Memory: 8 * resource.GiB}:    "4 CPU and 6.5GiB",
		{CPU: 64000, Memory: 200 * resource.GiB}: "64 CPU and 189.5GiB",
	} {
		room, _ := DefaultConfig().roomOn(host)
		equal(t, "the room", room.String(), want)
	}
	small, config := resource.Room{CPU: 1000, Memory: resource.GiB}, DefaultConfig()
	if _, err := config.roomOn(small); err == nil || !strings.Contains(err.Error(), "--memory") {
		t.Errorf("on a small host: %v", err)
	}
	config.Memory = 256 * resource.MiB
	room, _ := config.roomOn(small)
	equal(t, "the room", room.String(), "1 CPU and 256MiB")
}

func TestAMountNeedsAnEntryThatCoversItsPathUserAndAccess(t *testing.T) {
	allowed, err := resolveMounts([]Mount{
		{Path: "/data/", Users: []string{"*"}},
		{Path: "/data/lab", Users: []string{"ann"}, Writable: true, Group: "4000"},
		{Path: "/private", Users: []string{"ann"}},
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		user    string
		want    isolation.Mount
		refusal string
	}{
		{user: "bob", want: isolation.Mount{Path: "/data/label", Allowed: "/data"}},
		{user: "bob", want: isolation.Mount{Path: "/data/lab/x"}, refusal: "add bob to the `users` of /data/lab"},
		{user: "ann", want: isolation.Mount{Path: "/data/lab/x", Allowed: "/data/lab", Writable: true, Group: 4000}},
		{user: "bob", want: isolation.Mount{Path: "/data/x", Writable: true}, refusal: "only to read"},
		{user: "bob", want: isolation.Mount{Path: "/private"}, refusal: "bob may not mount /private"},
		{user: "ann", want: isolation.Mount{Path: "/database"}, refusal: "does not allow /database"},
		{user: "ann", want: isolation.Mount{Path: "/data/../etc"}, refusal: "does not allow /etc"},
	} {
		got, err := allowed.permit(person{name: c.user}, []*api.Mount{{Path: c.want.Path, Writable: c.want.Writable}})
		if err == nil && (c.refusal != "" || got[0] != c.want) || err != nil && (c.refusal == "" || !strings.Contains(err.Error(), c.refusal)) {
			t.Errorf("%+v: got %+v, %v", c, got, err)
		}
	}
}

func TestAnyTextIsClippedToValidUTF8(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.String().Draw(t, "text") + string(rapid.SliceOfN(rapid.Byte(), 0, 3).Draw(t, "bytes"))
		got := clip(text, 12)
		if len(got) > 12 || !utf8.ValidString(got) || len(text) <= 12 && utf8.ValidString(text) && got != text {
			t.Fatalf("got %q", got)
		}
	})
}
