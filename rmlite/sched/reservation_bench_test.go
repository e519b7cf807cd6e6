package sched

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var (
	firstSeed = flag.Uint64("first-seed", 101, "the first seed of BenchmarkReservations")
	seeds     = flag.Uint64("seeds", 30, "how many seeds BenchmarkReservations runs")
)

// A mix is a cluster of 20 nodes of 8 cores that three users keep full of one-core tasks of about a minute.
// Every five minutes or so, a task arrives that needs a whole node.
type mix struct {
	name string
	// singles makes each small task a job of its own, so that nothing is known of how long it runs.
	singles bool
	// limits gives the small tasks time limits of about twice their run times.
	limits bool
	// steady makes every small task take exactly two minutes, with their ends spread evenly.
	steady bool
	// services puts a task that never ends on this many nodes.
	services int
	large    Ask
}

var mixes = []mix{
	{name: "arrays", large: work("bob", 8)},
	{name: "steady", steady: true, large: work("bob", 8)},
	{name: "singles", singles: true, large: work("bob", 8)},
	{name: "limits", singles: true, limits: true, large: work("bob", 8)},
	{name: "services", services: 15, large: work("bob", 8)},
	{name: "no-way", services: 20, large: work("bob", 8)},
	{name: "gangs", limits: true, services: 5, large: gang("bob", 4, 8)},
	{name: "wide-gangs", large: gang("bob", 40, 1)},
	{name: "own-user", large: work("u0", 8)},
	{name: "cleanups", services: 5, large: largeCleanup("bob", 8)},
}

// play runs an hour of arrivals and half an hour without. It returns the large tasks' waits in seconds, counting to
// the end for those that never start, and the part of the cluster that was in use.
func (m mix) play(t failer, seed uint64) (waits []float64, used float64) {
	const arrivalsEnd, end = 3600, 5400
	config := DefaultConfig()
	config.PreemptUsersAfter = Never // Reservations alone are to be measured.
	s, random, now := newWorld(t, config, 20, cores(8)).Scheduler, rand.New(rand.NewPCG(seed, 0)), epoch
	typical, ends := map[*Demand]float64{}, map[int][]*Slot{}
	submit := func(ask Ask, count int, seconds float64) *Demand {
		ask.Job = uint64(len(typical) + 1)
		d := s.Open(ask, now)
		s.Offer(d, 0, count, now)
		typical[d] = seconds
		return d
	}
	small := func(user int) *Demand {
		ask, seconds := work(fmt.Sprint("u", user), 1), []float64{15, 60, 120}[user]
		if m.limits {
			ask.TimeLimit = 2 * time.Duration(seconds) * time.Second
		}
		if m.singles {
			return submit(ask, 1, seconds)
		}
		return submit(ask, 1_000_000, seconds)
	}
	for i := range m.services {
		ask := work("cy", 1)
		ask.Node = fmt.Sprint("n", i)
		submit(ask, 1, 100*end)
	}
	s.Schedule(now, math.MaxInt)
	streams, arrivals := []*Demand{small(0), small(1), small(2)}, rand.New(rand.NewPCG(seed, 1))
	arrived := map[*Demand]int{}
	for second := range end {
		now = epoch.Add(time.Duration(second) * time.Second)
		for _, slot := range ends[second] {
			s.Release(slot, now)
		}
		if second < arrivalsEnd && arrivals.IntN(300) == 0 {
			arrived[submit(m.large, max(1, m.large.Gang), 60)] = second
		}
		for placed := true; placed; {
			plan := s.Schedule(now, 1)
			for _, slot := range plan.Place {
				d := slot.Demand
				runs := typical[d] * math.Exp(random.NormFloat64()/2)
				if m.steady && slices.Contains(streams, d) {
					runs = 120
					if second == 0 {
						runs *= random.Float64()
					}
				}
				if d.ask.TimeLimit > 0 {
					runs = min(runs, d.ask.TimeLimit.Seconds())
				}
				at := second + max(1, int(runs))
				ends[at] = append(ends[at], slot)
				if since, large := arrived[d]; large {
					waits = append(waits, float64(second-since))
					delete(arrived, d)
				} else if user := slices.Index(streams, d); m.singles {
					streams[user] = small(user)
				}
			}
			placed = len(plan.Place) > 0
		}
		for _, n := range s.nodes {
			used += n.used.ShareOf(s.total) / end
		}
	}
	for _, since := range arrived {
		waits = append(waits, float64(end-since))
	}
	return waits, used
}

// BenchmarkReservations measures in simulated time how long large tasks wait, and what that costs in idle room.
func BenchmarkReservations(b *testing.B) {
	for _, m := range mixes {
		b.Run(m.name, func(b *testing.B) {
			var waits []float64
			used, mean := 0.0, 0.0
			for seed := range *seeds {
				more, part := m.play(b, *firstSeed+seed)
				waits, used = append(waits, more...), used+part/float64(*seeds)
			}
			slices.Sort(waits)
			for _, wait := range waits {
				mean += wait / float64(len(waits))
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(mean, "s-mean-wait")
			b.ReportMetric(waits[len(waits)*95/100], "s-p95-wait")
			b.ReportMetric(100*used, "%used")
		})
	}
}
