package agent

import (
	"testing"

	"github.com/rung/rung/api"
)

func TestNewsThatMayWaitLeavesWithTheFirstThatMayNot(t *testing.T) {
	var o outbox
	o.ended(&api.Ended{}, gatherFor)
	o.started(&api.Held{}, gatherFor)
	if o.first() != nil || !o.gathering() {
		t.Fatal("news that may wait is due at once")
	}
	o.ended(&api.Ended{}, 0)
	equal(t, "the results in the report", len(o.first().GetEnded()), 2)
	o.sent()
	if o.ended(&api.Ended{}, gatherFor); o.first() != nil {
		t.Error("the next report is due because the last one was")
	}
}
