package sched

import (
	"math"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// A portion is the claim of a queue or a user to one resource.
type portion struct {
	// wanted is what it holds and waits for, within its caps. It gets at least floor, and never more than wanted.
	wanted, floor, weight float64
}

func (p portion) at(level float64) float64 { return min(p.wanted, max(p.floor, level*p.weight)) }

// apportion works out everyone's fair share. Each resource is divided among a queue's children by their weights and
// guarantees, and among a leaf's users equally. What one does not want goes to the others.
func (s *Scheduler) apportion() {
	for _, d := range s.scale.Dimensions() {
		s.weigh(s.root, d)
		divide(s.root, d, float64(s.inService(d)))
	}
}

// weigh sets the claims of a queue, and of all beneath it.
func (s *Scheduler) weigh(q *queue, d resource.Dimension) {
	whole := float64(s.scale.Amount(d))
	var wanted, floor float64
	for _, child := range q.children {
		s.weigh(child, d)
		wanted, floor = wanted+child.claim.wanted, floor+child.claim.floor
	}
	for _, u := range q.users {
		u.claim = portion{wanted: min(whole, u.wanted(d)), weight: 1}
		for _, ration := range u.rations {
			u.claim.wanted = within(ration.limit, d, u.claim.wanted)
		}
		wanted += u.claim.wanted
	}
	if q.nodes != nil && wanted > 0 && !d.IsCounted() {
		var offered resource.Room
		for n := range q.nodes {
			offered = offered.Add(n.offered())
		}
		wanted = min(wanted, float64(offered.Amount(d)))
	}
	wanted = within(q.limit, d, min(whole, wanted))
	q.claim = portion{wanted, min(wanted, max(floor, float64(q.guarantee.Amount(d)))), q.Weight}
}

func (u *user) wanted(d resource.Dimension) float64 {
	wanted := float64(u.used.Amount(d))
	for l := range u.allLines() {
		if l.class.lane != lane.Cleanup && !u.queue.paused {
			wanted += float64(l.wants) * float64(l.class.load.Amount(d))
		}
	}
	return wanted
}

func within(limit resource.Limit, d resource.Dimension, amount float64) float64 {
	return float64(limit.Trim(resource.Room{}.With(d, int64(amount))).Amount(d))
}

// divide shares out what a queue is due of one resource.
func divide(q *queue, d resource.Dimension, amount float64) {
	var claims []portion
	for _, child := range q.children {
		claims = append(claims, child.claim)
	}
	for _, u := range q.users {
		claims = append(claims, u.claim)
	}
	level := levelFor(claims, amount)
	for _, child := range q.children {
		divide(child, d, child.claim.at(level))
	}
	for _, u := range q.users {
		u.due = u.due.With(d, int64(u.claim.at(level)))
	}
}

// levelFor finds the highest level at which the claims keep within the amount. Each claim is
// rounded, so that their sum does not depend on their order.
func levelFor(claims []portion, amount float64) float64 {
	low, high := 0.0, 0.0
	for _, p := range claims {
		high = max(high, (p.wanted+1)/p.weight)
	}
	for range 64 {
		level, taken := (low+high)/2, 0.0
		for _, p := range claims {
			taken += math.Floor(p.at(level))
		}
		if taken <= amount {
			low = level
		} else {
			high = level
		}
	}
	return low
}
