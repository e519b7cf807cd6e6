package isolation

import (
	"os"
	"strings"
	"testing"
)

func TestTheReserveWeighsAsMuchAsAllTheWorkAndKeepsItsCap(t *testing.T) {
	r := newRig(t)
	read := func(reserve bool, v1, v2 string) string {
		text, err := os.ReadFile(r.node.pool(reserve).CPU + map[bool]string{false: v1, true: v2}[r.node.Unified])
		must(t, err)
		return strings.Fields(string(text))[0]
	}
	if work, reserve := read(false, "/cpu.shares", "/cpu.weight"), read(true, "/cpu.shares", "/cpu.weight"); work != reserve {
		t.Errorf("work weighs %s and the reserve %s", work, reserve)
	}
	if quota := read(true, "/cpu.cfs_quota_us", "/cpu.max"); quota != "50000" {
		t.Errorf("a reserve of 0.5 CPU may use %s µs of every 100,000", quota)
	}
}
