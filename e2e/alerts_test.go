package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/rmlite/record"
)

func TestAnAlertThatWasNotDeliveredOutlastsTheRM(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	ledger := c.NewLedger()
	hook := func(file string, code int) string {
		return fmt.Sprintf("health: {alerts: {command: 'echo $RUNG_ALERT_SUBJECT $RUNG_ALERT_USER $RUNG_ALERT_ID >>%s/%s; exit %d'}}", ledger.Dir, file, code)
	}
	first := func(file string) string {
		testenv.Eventually(t, "an alert to be "+file, func() bool { return len(ledger.Lines(file)) > 0 })
		return ledger.Lines(file)[0]
	}
	rm := c.StartRM(hook("refused", 1))
	c.StartAgent("n1", "")
	job := c.Submit("--notify", "--", "false")
	refused := first("refused")

	reconfigure(c, rm, hook("delivered", 0))
	if delivered := first("delivered"); delivered != refused || !strings.HasPrefix(delivered, job+" root ") {
		t.Errorf("%q was refused, and then %q was delivered", refused, delivered)
	}
	testenv.Eventually(t, "the alert's record to go", func() bool {
		return !slices.ContainsFunc(leftovers(c), func(key string) bool { return strings.HasPrefix(key, record.Alerts) })
	})
}
