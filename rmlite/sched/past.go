package sched

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// faded is the past use below which a user who has no job is forgotten.
	faded = 1e-10
	// savedUsers bounds the users of one queue that PastUse reports.
	savedUsers = 10_000
)

// past is an average of the share that someone has held, in which each moment's weight halves with every half-life.
type past struct {
	average float64
	// holding is the share that they have held since at.
	holding float64
	at      time.Time
}

func (s *Scheduler) averageNow(p *past) float64 {
	elapsed := s.now.Sub(p.at)
	switch {
	case s.config.HalfLife == 0:
		return 0
	case elapsed <= 0:
		return p.average
	}
	return p.average - (p.holding-p.average)*math.Expm1(-math.Ln2*float64(elapsed)/float64(s.config.HalfLife))
}

// remember brings an account's past use up to now. It follows every change in what the account holds.
func (s *Scheduler) remember(a *account) {
	a.past.average, a.past.holding = s.averageNow(a.past), min(1, a.used.Sub(a.ahead).ShareOf(s.scale))
	if s.now.After(a.past.at) {
		a.past.at = s.now
	}
}

// FadeEvery is how often past use changes enough to matter: the order then takes it in, and the caller stores it.
func (s *Scheduler) FadeEvery() time.Duration {
	return max(reviewEvery, min(time.Minute, cmp.Or(s.config.HalfLife/16, time.Minute)))
}

func (q *queue) pastOf(user string) *past {
	if q.pasts[user] == nil {
		q.pasts[user] = &past{}
	}
	return q.pasts[user]
}

func (s *Scheduler) forgetFaded(q *queue) {
	maps.DeleteFunc(q.pasts, func(user string, p *past) bool { return q.users[user] == nil && s.averageNow(p) < faded })
}

// PastUse is what fair share remembers of one queue, at one moment.
type PastUse struct {
	Queue   string
	Average float64
	Users   map[string]float64
}

// PastUse reports on the queues that have run tasks since it was last called, for the caller to store.
func (s *Scheduler) PastUse(now time.Time) (changed []PastUse) {
	s.now = now
	s.root.each(func(q *queue) {
		if q.unsaved && !q.removed && s.config.HalfLife > 0 {
			changed = append(changed, PastUse{q.Name, s.averageNow(q.past), s.heaviestUsers(q)})
		}
		q.unsaved = q.running > 0 && q != s.root
	})
	return changed
}

func (s *Scheduler) heaviestUsers(q *queue) map[string]float64 {
	averages := make(map[string]float64, len(q.pasts))
	for user, p := range q.pasts {
		averages[user] = s.averageNow(p)
	}
	if len(averages) > savedUsers {
		least := slices.Sorted(maps.Values(averages))[len(averages)-savedUsers-1]
		maps.DeleteFunc(averages, func(_ string, average float64) bool { return average <= least })
	}
	return averages
}

// RestorePastUse takes back what PastUse reported at a time, before any demand is opened. It reports whether the
// queue still exists.
func (s *Scheduler) RestorePastUse(use PastUse, at time.Time) bool {
	q := cmp.Or(s.parents[use.Queue], s.findQueue(use.Queue))
	if q == nil {
		return false
	}
	*q.past = past{average: use.Average, at: at}
	if !q.hasChildren {
		for user, average := range use.Users {
			q.pasts[user] = &past{average: average, at: at}
		}
	}
	return true
}
