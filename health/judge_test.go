package health

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/resource"
)

const (
	mib = int64(resource.MiB)
	gib = int64(resource.GiB)
)

func TestWhenADiskIsTooFull(t *testing.T) {
	for _, c := range []struct {
		name         string
		space        supply
		was, failing bool
	}{
		{"89% used", supply{100 * gib, 11 * gib}, false, false},
		{"91% used", supply{100 * gib, 9 * gib}, false, true},
		{"back at 86%", supply{100 * gib, 14 * gib}, true, true},
		{"back at 84%", supply{100 * gib, 16 * gib}, true, false},
		{"under the floor at 85%", supply{6 * gib, 900 * mib}, false, true},
		{"smaller than the floor", supply{64 * mib, 10 * mib}, false, false},
		{"huge, with ample room at 99%", supply{100_000 * gib, 1000 * gib}, true, false},
		{"huge, without it", supply{100_000 * gib, 40 * gib}, false, true},
		{"reports no size", supply{}, false, false},
	} {
		if got := DefaultConfig().Disk.judgeSpace("/", c.space, c.was); (got.state == report.Failing) != c.failing {
			t.Errorf("%s: %+v", c.name, got)
		}
	}
	if got := DefaultConfig().Disk.judgeInodes("/", supply{}, false); got.state != report.OK {
		t.Errorf("a disk that counts no inodes: %+v", got)
	}
}

func TestUsageThatHoversAnywhereChangesTheStateAtMostOnce(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		total := rapid.Int64Range(mib, 2000*gib).Draw(t, "total")
		limits, swing := DefaultConfig().Disk, min(total/100, 10*gib)
		limit := limits.spaceBand(total)
		middle := rapid.SampledFrom([]int64{limit.stop, limit.resume, (limit.stop + limit.resume) / 2}).Draw(t, "middle")
		v, changes := checkState{Check: report.Check{State: rapid.SampledFrom([]report.State{report.OK, report.Failing}).Draw(t, "first")}}, 0
		for range 50 {
			free, before := middle+rapid.Int64Range(-swing, swing).Draw(t, "offset"), v.State
			if v = v.after(limits.judgeSpace("/", supply{total, free}, before == report.Failing), 1, time.Time{}); v.State != before {
				changes++
			}
		}
		if changes > 1 {
			t.Fatalf("%d changes", changes)
		}
	})
}

func TestACheckFailsAtOnceAndRecoversOnlyAfterPassesInARow(t *testing.T) {
	var v checkState
	good := passed("", "")
	bad := good.fail("broken", "mend it")
	for i, r := range []reading{good, bad, good, bad, good, good} {
		v = v.after(r, 2, time.Unix(int64(i), 0))
		if failing := i >= 1 && i <= 4; (v.State == report.Failing) != failing || (failing && (v.Since.Unix() != 1 || v.Message != "broken")) {
			t.Errorf("after reading %d: %+v", i, v)
		}
	}
}

func TestWhenTheHostIsShortOfMemoryOrPids(t *testing.T) {
	memory := DefaultConfig().Memory
	for name, c := range map[string]struct {
		got  reading
		want report.State
	}{
		"one task thrashes at its own limit": {memory.judge(supply{64 * gib, 30 * gib}, 80, false), report.OK},
		"well packed":                        {memory.judge(supply{64 * gib, 2 * gib}, 1, false), report.OK},
		"the host thrashes":                  {memory.judge(supply{64 * gib, 2 * gib}, 25, false), report.Failing},
		"barely better":                      {memory.judge(supply{64 * gib, 2 * gib}, 15, true), report.Failing},
		"nothing left":                       {memory.judge(supply{64 * gib, 100 * mib}, 0, false), report.Failing},
		"pids run out":                       {judgePids(supply{32768, 999}, 1000, false), report.Failing},
		"pids barely back":                   {judgePids(supply{32768, 1200}, 1000, true), report.Failing},
		"pids back":                          {judgePids(supply{32768, 1500}, 1000, true), report.OK},
	} {
		if c.got.state != c.want {
			t.Errorf("%s: %+v", name, c.got)
		}
	}
}

func TestWhatADiskCanSpareFollowsTheAdminsLimits(t *testing.T) {
	limits, disk := DefaultConfig().Disk, DiskSpace{Size: 100 * resource.GiB, Free: 40 * resource.GiB}
	if spare := limits.Spare(disk); spare != 15*resource.GiB {
		t.Errorf("by default it can spare %s", spare)
	}
	limits.UnhealthyAbove, limits.HealthyBelow = 60, 50
	if spare := limits.Spare(disk); spare != -20*resource.GiB {
		t.Errorf("past the admin's limit it can spare %s", spare)
	}
}
