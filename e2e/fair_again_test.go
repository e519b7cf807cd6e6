package e2e

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

func TestPastUseOutlastsAKilledRM(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("scheduling: {half_life: 30s}", "--listen", harness.FreeAddress(t))
	c.StartAgent("n1", "cpu: 1")
	pastShare := func() float64 {
		var queues []struct {
			Past float64 `json:"past_share"`
		}
		if err := json.Unmarshal([]byte(c.Must("queues", "--json")), &queues); err != nil {
			t.Fatal(err)
		}
		return queues[0].Past
	}
	job := c.Submit("--cpu", "1", "--", "sleep", "3600")
	testenv.Eventually(t, "use to add up", func() bool { return pastShare() > 0.1 })
	c.Must("cancel", "--wait", job)
	rm.Kill()
	c.WaitRM(rm.Start())
	if past := pastShare(); past < 0.01 {
		t.Errorf("after the restart the past share is %v", past)
	}
}

func TestARetryIsHeldToTheQueuesOfToday(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("scheduling: {queues: [{name: default}, {name: old}, {name: prod}]}")
	inOld, inProd := c.Submit("--queue", "old", "--", "true"), c.Submit("--queue", "prod", "--", "true")
	c.Must("cancel", "--wait", inOld, inProd)
	rm.Configure("scheduling: {queues: [{name: default}, {name: prod, users: [etl]}, {name: added}]}")
	rm.Signal(syscall.SIGHUP)
	testenv.Eventually(t, "the reload", func() bool { return strings.Contains(c.Must("queues"), "added") })

	refusedWith(t, c.Rung("retry", inProd), `may not submit to queue "prod"`)
	c.Must("retry", inOld)
	if listed := c.Must("jobs", "--json", "--queue", "default"); !strings.Contains(listed, `"pending"`) {
		t.Errorf("the job of the removed queue is not in the default one: %s", listed)
	}
}
