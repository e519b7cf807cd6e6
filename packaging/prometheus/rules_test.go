// Package prometheus_test runs promtool over the alert rules that Rung ships.
package prometheus_test

import (
	"os/exec"
	"testing"

	"github.com/rung/rung/internal/testenv"
)

func TestEachRuleFiresWhenItShouldAndOnlyThen(t *testing.T) {
	promtool := testenv.Need(t, "promtool")
	for _, args := range [][]string{{"check", "rules", "--lint-fatal", "rung.rules.yml"}, {"test", "rules", "rung.rules.test.yml"}} {
		if output, err := exec.Command(promtool, args...).CombinedOutput(); err != nil {
			t.Errorf("promtool %v: %v\n%s", args, err, output)
		}
	}
}
