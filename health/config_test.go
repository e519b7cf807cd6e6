package health

import (
	"cmp"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/rung/rung/health/janitor"
	"github.com/rung/rung/internal/yamlfile"
)

type configFile struct {
	Health Config         `yaml:"health"`
	Logs   janitor.Limits `yaml:"logs"`
}

func parse(text string) (configFile, error) {
	file := configFile{DefaultConfig(), janitor.DefaultLimits()}
	source, err := yamlfile.Parse("f", text, &file)
	if err != nil {
		return file, err
	}
	return file, source.Locate(cmp.Or(yamlfile.Under("health", file.Health.Validate()), yamlfile.Under("logs", file.Logs.Validate())))
}

func TestABadSettingIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"health:\n  listen: 0.0.0.0:8042":                                           "f:2: health.listen: \"0.0.0.0:8042\" is not on loopback",
		"health:\n  listen: 8042":                                                   "f:2: health.listen: cannot read",
		"health:\n  interval: 0":                                                    "f:2: health.interval: must be at least",
		"health:\n  disk:\n    unhealthy_above: 0.9":                                "f:3: health.disk.unhealthy_above: 0.9 is ambiguous; write 90% or 0.9%",
		"health:\n  disk:\n    unhealthy_above: 80":                                 "f:2: health.disk.healthy_below: 85% must be less than",
		"health:\n  warn_only: [memroy]":                                            "f:2: health.warn_only.0: no check has the code \"memroy\"",
		"health:\n  alerts:\n    webhook: example.org":                              "f:3: health.alerts.webhook: expected a URL",
		"health:\n  scripts:\n  - name: a":                                          "f:3: health.scripts.0.command: a script needs a command",
		"health:\n  scripts:\n  - {name: a, command: x}\n  - {name: a, command: y}": "f:4: health.scripts.1.name: two scripts",
		"logs:\n  max_entries: 0":                                                   "f:2: logs.max_entries: must be more than 0",
	} {
		if _, err := parse(text); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestTheManualsExamplesWork(t *testing.T) {
	manual, err := os.ReadFile("../docs/reference/health.md")
	must(t, err)
	for _, example := range regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(string(manual), -1) {
		if _, err := parse(example[1]); err != nil {
			t.Errorf("%v in:\n%s", err, example[1])
		}
	}
}

func TestTheRMsChecksCanBeMadeToWarnOnly(t *testing.T) {
	if _, err := parse("health: {warn_only: [leader, blobs, store, store.size, racks, endpoint]}"); err != nil {
		t.Error(err)
	}
}
