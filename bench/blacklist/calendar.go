package main

import (
	"cmp"
	"slices"
	"time"
)

// calendar holds the running attempts by the step in which they end. It is a ring that is longer than any
// attempt, because a heap would take most of the simulation's time.
type calendar [4096][]attempt

func (c *calendar) at(when time.Duration) *[]attempt {
	return &c[int((when+step-1)/step)%len(c)]
}

func (c *calendar) add(a attempt) {
	due := c.at(a.ends)
	*due = append(*due, a)
}

// take removes the attempts that end in the step up to now. They are in order, and valid until the next add.
func (c *calendar) take(now time.Duration) []attempt {
	due := *c.at(now)
	*c.at(now) = due[:0]
	slices.SortStableFunc(due, func(a, b attempt) int { return cmp.Compare(a.ends, b.ends) })
	return due
}

// next skips the steps in which no attempt ends. A new job waits for the next tick at most.
func (c *calendar) next(now time.Duration) time.Duration {
	now += step
	for now%tickEvery != 0 && len(*c.at(now)) == 0 {
		now += step
	}
	return now
}
