package forecast

import (
	"slices"
	"time"

	"github.com/rung/rung/rmlite/sched"
)

// How much of the past is kept.
const (
	recentArrivals = 1024
	recentParts    = 128
)

// Recent is what has lately happened to stages with time limits. A forecast takes the future to be like it.
// The zero Recent has seen nothing.
type Recent struct {
	arrivals []arrival
	// parts has, for one task of each stage, the part of its time limit that it ran for.
	parts []float64
}

type arrival struct {
	at    time.Time
	ask   *sched.Ask
	tasks int
}

// Began notes a stage whose tasks have begun to wait for room.
func (r *Recent) Began(ask sched.Ask, tasks int, now time.Time) {
	if ask.TimeLimit > 0 && tasks > 0 {
		r.arrivals = keepLast(append(r.arrivals, arrival{now, new(ask.Detached()), tasks}), recentArrivals)
	}
}

// Ended notes how long a task ran. Only a stage's first counts, so that a large array does not outweigh all other jobs.
func (r *Recent) Ended(index int, ran, limit time.Duration) {
	if index == 0 && limit > 0 {
		r.parts = keepLast(append(r.parts, min(1, float64(ran)/float64(limit))), recentParts)
	}
}

// Clone returns a copy that another goroutine may read.
func (r *Recent) Clone() Recent { return Recent{slices.Clone(r.arrivals), slices.Clone(r.parts)} }

func keepLast[T arrival | float64](list []T, most int) []T { return list[max(0, len(list)-most):] }
