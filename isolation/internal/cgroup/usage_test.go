package cgroup

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAKillAtTheLimitWithSwapIsTheGroupsOwnOnV1(t *testing.T) {
	const limit = 64 << 20
	for withSwap, own := range map[string]bool{"67108864\n": true, "50000000\n": false, "": false} {
		dir := t.TempDir()
		for name, text := range map[string]string{
			"memory.oom_control":              "oom_kill_disable 0\nunder_oom 0\noom_kill 1\n",
			"memory.max_usage_in_bytes":       "40000000\n",
			"memory.memsw.max_usage_in_bytes": withSwap,
		} {
			if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if got := (Group{CPU: dir, CPUAcct: dir, Memory: dir}).Usage(limit); got.AtOwnLimit != own || got.PeakMemory < 40_000_000 {
			t.Errorf("with a peak of %q with swap, the usage is %+v", withSwap, got)
		}
	}
}
