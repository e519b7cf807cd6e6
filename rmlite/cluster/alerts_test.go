package cluster_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/rmlite/blacklist"
	"github.com/rung/rung/rmlite/record"
)

func (s *scene) alerted() string {
	var states []string
	for _, key := range slices.Sorted(maps.Keys(s.store)) {
		if alert := (&record.Alert{}); strings.HasPrefix(key, record.Alerts) {
			s.must(record.Decode(key, s.store[key], alert))
			states = append(states, alert.State)
		}
	}
	return strings.Join(states, " ")
}

// barFor writes a bar into the node's record, since a cluster of one would never give it.
func (s *scene) barFor(length time.Duration) {
	key, node := record.HotNodes+"n1", &record.Node{}
	s.must(record.Decode(key, s.store[key], node))
	node.Blacklist = fmt.Appendf(nil, `{"version": 1, "standing": %d, "until": %q}`, blacklist.Barred, s.now.Add(length).Format(time.RFC3339))
	s.store[key] = record.Put(key, node).Value
	s.restartRM()
}

func TestNoAlertCallsANodeReadyThatIsLostOrBarred(t *testing.T) {
	for bar, want := range map[time.Duration]string{time.Minute: "lost ready", time.Hour: "lost blacklisted"} {
		s := newScene(t)
		s.pass(32*time.Second, false)
		s.barFor(bar)
		if s.pass(2*time.Minute, false); s.alerted() != "lost" {
			t.Errorf("while the node was lost, the alerts were %q", s.alerted())
		}
		if s.connect(); s.alerted() != want {
			t.Errorf("the alerts are %q, want %q", s.alerted(), want)
		}
	}
}
