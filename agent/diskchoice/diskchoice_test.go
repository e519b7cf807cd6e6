package diskchoice

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rung/rung/health/report"
)

func TestTasksSpreadByFreeSpace(t *testing.T) {
	disks := []report.Disk{{FreeBytes: 1000}, {FreeBytes: 990}, {FreeBytes: 2000}, {FreeBytes: 9000, LeftOut: "it is read-only"}}
	tasks := make([]int, len(disks))
	for range 16 {
		tasks[Choose(disks, tasks, false)]++
	}
	if want := []int{4, 4, 8, 0}; !slices.Equal(tasks, want) {
		t.Errorf("got %v, want %v", tasks, want)
	}
}

func TestAWorseDiskIsTakenOnlyWhenThereIsNoBetter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		disks := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) report.Disk {
			return report.Disk{
				LeftOut: rapid.SampledFrom([]string{"", "full"}).Draw(t, "left out"), FreeBytes: rapid.Int64Range(0, 99).Draw(t, "free"),
				Slow: rapid.Bool().Draw(t, "slow"), Writable: rapid.Bool().Draw(t, "writable"),
			}
		}), 0, 5).Draw(t, "disks")
		tasks := rapid.SliceOfN(rapid.IntRange(0, 9), len(disks), len(disks)).Draw(t, "tasks")
		cleanup := rapid.Bool().Draw(t, "cleanup")
		inUse := func(d report.Disk) bool { return d.LeftOut == "" }
		sound := func(d report.Disk) bool { return inUse(d) && !d.Slow }
		forCleanups := func(d report.Disk) bool { return cleanup && d.Writable && !d.Slow }
		got := Choose(disks, tasks, cleanup)
		for _, wanted := range []func(report.Disk) bool{sound, inUse, forCleanups} {
			if slices.ContainsFunc(disks, wanted) {
				if got < 0 || !wanted(disks[got]) {
					t.Fatalf("chose %d", got)
				}
				return
			}
		}
		if got != -1 {
			t.Fatalf("chose %d, where none will do", got)
		}
	})
}
