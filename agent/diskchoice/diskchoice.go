// Package diskchoice picks the disk for a new task. It does no I/O.
package diskchoice

import "github.com/rung/rung/health/report"

// Choose returns the index of the disk that has the most free space for each of its tasks, the new one included, or -1
// if none will do. Equal disks thus get equal numbers of tasks. A slow disk is the last resort, and for a cleanup
// after it one that is left out but still takes writes.
func Choose(disks []report.Disk, tasks []int, cleanup bool) int {
	best, bestRank, bestSpace := -1, unusable, int64(0)
	for i, disk := range disks {
		rank, space := rankOf(disk, cleanup), disk.FreeBytes/int64(tasks[i]+1)
		if rank < bestRank || rank == bestRank && rank != unusable && space > bestSpace {
			best, bestRank, bestSpace = i, rank, space
		}
	}
	return best
}

// Usable reports whether a task may be given the disk.
func Usable(disk report.Disk, cleanup bool) bool { return rankOf(disk, cleanup) != unusable }

const (
	sound = iota
	slow
	nearlyFull
	unusable
)

func rankOf(disk report.Disk, cleanup bool) int {
	switch {
	case disk.LeftOut == "" && !disk.Slow:
		return sound
	case disk.LeftOut == "":
		return slow
	case cleanup && disk.Writable && !disk.Slow:
		return nearlyFull
	default:
		return unusable
	}
}
