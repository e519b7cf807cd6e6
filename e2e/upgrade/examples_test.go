package upgrade

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
)

// Each file in testdata/examples is from the first release's manual, and its name begins with its kind.
// Under `make test-upgrade` the release reads them too.
func TestTheFirstReleasesYAMLExamplesStillLoad(t *testing.T) {
	c := harness.New(t)
	for _, name := range []string{"corpus", "map.sh", "reduce.sh"} {
		c.WriteFile(name, "")
	}
	c.WriteFile("items.csv", "seed\n1\n")
	racks := c.WriteFile("racks.txt", "node1 /rack1\n")
	for kind, check := range map[string][2]string{"job": {"rung", "validate"}, "rm": {"rungd", "check-config"}, "agent": {"rungd", "check-config"}} {
		examples, err := filepath.Glob(filepath.Join("testdata", "examples", kind+"-*.yaml"))
		if len(examples) == 0 {
			t.Fatalf("there is no example of %s.yaml: %v", kind, err)
		}
		for _, example := range examples {
			text, err := os.ReadFile(example)
			must(t, err)
			file := c.WriteFile(kind+".yaml", strings.ReplaceAll(string(text), "/etc/rung/racks.txt", racks))
			for _, bin := range []string{c.Bin, *release} {
				if bin == "" {
					continue
				}
				if result := c.Run(exec.Command(filepath.Join(bin, check[0]), check[1], file)); result.Code != 0 {
					t.Errorf("the %s in %s refuses %s: %s", check[0], bin, example, result.Stderr)
				}
			}
		}
	}
}
