package forecast

import (
	"math"
	"math/rand/v2"
	"slices"
	"sort"
	"time"

	"github.com/rung/rung/rmlite/sched"
)

// chance draws all that differs between the trials of one scene. The same scene and trial give the same draws.
type chance struct {
	trial  int
	random *rand.Rand
	// parts is Recent's, in ascending order.
	parts []float64
}

func newChance(trial int, recent Recent) chance {
	return chance{trial, rand.New(rand.NewPCG(uint64(trial), 0)), slices.Sorted(slices.Values(recent.parts))}
}

// arrivals has each recent stage come once more, about as far in the future as it is in the past. So the next hour is
// as busy as the last one was. The first trial has none, since it also gives the places in line.
func (c chance) arrivals(recent Recent, now time.Time) (coming []arrival) {
	if c.trial == 0 {
		return nil
	}
	for i, past := range recent.arrivals {
		// It is newer than any real job.
		ask := *past.ask
		ask.Job, ask.Front = math.MaxUint64-uint64(i), 0
		coming = append(coming, arrival{now.Add(scale(now.Sub(past.at), 2*c.random.Float64())), &ask, past.tasks})
	}
	slices.SortStableFunc(coming, func(a, b arrival) int { return a.at.Compare(b.at) })
	return coming
}

// luck is a number from 0 to 1 that says how long a task is among those like it. A gang's members end together.
// An array's tasks may be alike or not, so every other trial takes them to be.
func (c chance) luck(ask sched.Ask) float64 {
	if ask.Gang == 0 && c.trial%2 == 0 {
		return c.random.Float64()
	}
	return rand.New(rand.NewPCG(ask.Job, uint64(ask.Stage*trials+c.trial))).Float64()
}

// takes is how long a task of some age will have run in all.
func (c chance) takes(ask sched.Ask, stage Stage, age time.Duration) (_ time.Duration, known bool) {
	limit, usual := ask.TimeLimit, stage.Usual
	if limit == 0 {
		limit = 2 * usual
	}
	switch {
	case stage.Endless, ask.TimeLimit == 0 && age >= limit:
		return 0, false
	case usual == 0:
		return c.likeOtherStages(limit, age, c.luck(ask)), true
	}
	// It takes as long as its siblings, give or take a tenth. Once it has outlasted that, it may end at any time.
	usual = min(usual, limit)
	spread := min(usual/10, limit-usual)
	least, most := max(age, usual-spread), usual+spread
	if age >= most {
		most = limit
	}
	return least + scale(most-least, c.luck(ask)), true
}

// likeOtherStages has a task use as much of its limit as a recent one did that got to its age, or else all of it.
func (c chance) likeOtherStages(limit, age time.Duration, luck float64) time.Duration {
	longer := c.parts[sort.Search(len(c.parts), func(i int) bool { return scale(limit, c.parts[i]) > age }):]
	if len(longer) == 0 {
		return limit
	}
	return scale(limit, longer[int(luck*float64(len(longer)))])
}

func scale(d time.Duration, by float64) time.Duration {
	if by == 1 {
		return d
	}
	return time.Duration(float64(d) * by)
}
