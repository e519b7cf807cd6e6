package agentfile

import (
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"testing"

	"github.com/rung/rung/internal/testenv"
)

func TestTheManualGivesEverySettingOfYARNWithItsDefault(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testenv.Root(t), "docs", "reference", "settings.md"))
	if err != nil {
		t.Fatal(err)
	}
	rows := regexp.MustCompile("(?m)^\\| `yarn\\.([a-z_]+)` \\| `([^`]*)` \\|").FindAllStringSubmatch(string(manual), -1)
	if settings := reflect.TypeOf(Default().YARN).NumField(); len(rows) != settings {
		t.Errorf("the manual has %d of the %d settings", len(rows), settings)
	}
	for _, row := range rows {
		path := filepath.Join(t.TempDir(), "agent.yaml")
		if err := os.WriteFile(path, []byte("yarn: {"+row[1]+": "+row[2]+"}"), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := Load(path); err != nil || !reflect.DeepEqual(got, Default()) {
			t.Errorf("yarn.%s: the default is not %s (%v)", row[1], row[2], err)
		}
	}
}
