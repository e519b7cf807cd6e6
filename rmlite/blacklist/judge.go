package blacklist

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

const (
	// memory is how long a failure, an earlier bar or another user's success is remembered.
	memory = 24 * time.Hour
	// holdLength is how long a lone witness's tasks keep off a node.
	holdLength = 10 * time.Minute
	// barGrowth multiplies the length of each further bar.
	barGrowth = 24
	// probationOdds against chance bar a node on probation again.
	probationOdds = 10
	// witnessPower keeps one witness from barring a node: without that witness's failures, the rest must still
	// reach Config.Odds raised to this power.
	witnessPower = 0.7
)

// bar is a node's latest bar.
type bar struct {
	count        int // how many it has had, less those forgiven
	since, until time.Time
	grounds      string
	evidence     []Evidence
	successes    int // on probation
}

// charge is the stretch of a node's record, up to the present, that speaks most against it.
type charge struct {
	faults    []*failure
	successes int
	score     float64 // the natural logarithm of the odds against chance
}

// Witness is a user, or one job where no other user is active. No witness can bar a node alone.
type Witness struct {
	User string
	Job  uint64
}

func (w Witness) ran(user string, job uint64) bool {
	return w.User != "" && w.User == user || w.Job != 0 && w.Job == job
}

// weigh is Page's cumulative sum test, over the failures that are not this witness's.
func (n *node) weigh(without Witness) charge {
	var best, sum charge
	for i, f := range slices.Backward(n.failures) {
		sum.faults, sum.successes = n.failures[i:], sum.successes+f.successes
		sum.score += float64(f.successes) * successWeight
		if !without.ran(f.User, f.Job) {
			sum.score += f.weight()
		}
		if sum.score > best.score {
			best = sum
		}
	}
	return best
}

// Tick weighs new evidence, and ends the pauses and bars that are due. Call it about once a second.
func (l *List) Tick(now time.Time) {
	var accused []*node
	l.throttled = 0
	needed := math.Log(l.config.Odds * float64(max(1, l.present)))
	for n := range l.watched {
		l.age(n, now)
		if enough, spared := l.judge(n, needed, now); enough {
			accused = append(accused, n)
		} else {
			l.spare(n, spared)
		}
		if n.throttle.pause > 0 {
			l.throttled++
		}
		if n.state == Clear && len(n.failures)+len(n.held)+len(n.throttle.run)+n.bar.count == 0 {
			delete(l.watched, n)
		}
	}
	l.barWithinCap(accused, now)
}

// age does what the passing of time does to n.
func (l *List) age(n *node, now time.Time) {
	for len(n.failures) > 0 && now.Sub(n.failures[0].At) > memory {
		n.failures = n.failures[1:]
	}
	n.update()
	l.ageThrottle(n, now)
	if before := len(n.held); before > 0 {
		maps.DeleteFunc(n.held, func(_ Witness, until time.Time) bool { return !now.Before(until) })
		if len(n.held) < before {
			l.touch(n)
		}
	}
	switch {
	case n.state == Barred && !now.Before(n.bar.until):
		l.startProbation(n, now)
	case n.state == Clear && n.bar.count > 0 && now.Sub(n.bar.until) >= memory:
		n.bar.count, n.bar.until = n.bar.count-1, now
		l.touch(n)
	}
}

// judge brings n's charge up to date, and reports whether to bar n. If the charge is high enough but rests on one
// witness, it says so in spared.
func (l *List) judge(n *node, needed float64, now time.Time) (enough bool, spared string) {
	found := n.weigh(Witness{})
	if n.state == Probation { // Low odds bar it again, so each success from before the charge raises them.
		needed = min(needed, math.Log(probationOdds)-float64(max(0, n.bar.successes-found.successes))*successWeight)
	}
	if found.score < needed/3 {
		found = charge{} // Most nodes have a stray failure, which is not worth a write to the store.
	}
	found.faults = slices.Clone(found.faults)
	if !slices.Equal(found.faults, n.charge.faults) || math.Round(found.score) != math.Round(n.charge.score) {
		l.touch(n) // The stored charge must follow later successes too, or a restart would lose them.
	}
	n.charge, enough = found, found.score >= needed
	if n.state == Probation {
		return enough, ""
	}
	if witness, alone := l.loneWitness(n, now); alone && enough {
		return false, fmt.Sprintf("the evidence rests on the tasks of %s", witness)
	}
	return enough, ""
}

// loneWitness finds a witness without whose failures n's charge is weak. If those failures are strong evidence by
// themselves, it also keeps the witness's tasks off n for a while.
func (l *List) loneWitness(n *node, now time.Time) (Witness, bool) {
	for _, f := range slices.Backward(n.charge.faults) {
		witness := Witness{Job: f.Job}
		if l.shared(now) {
			witness = Witness{User: f.User}
		}
		part, rest := witnessPower*math.Log(l.config.Odds), n.weigh(witness).score
		if rest >= part {
			continue
		}
		if until := f.At.Add(holdLength); until.After(now) && n.charge.score-rest >= part {
			l.hold(n, witness, until)
		}
		return witness, true
	}
	return Witness{}, false
}

// hold keeps a witness's tasks off n, so that others' tasks can test it.
func (l *List) hold(n *node, w Witness, until time.Time) {
	if until.After(n.held[w]) {
		if n.held == nil {
			n.held = map[Witness]time.Time{}
		}
		n.held[w] = until
		l.touch(n)
	}
}

func (l *List) spare(n *node, why string) {
	if n.spared != why {
		n.spared = why
		l.touch(n)
	}
}

func (l *List) barWithinCap(accused []*node, now time.Time) {
	most := int(l.config.ClusterCap * float64(l.present))
	if l.barred > most { // The cluster or the cap has shrunk.
		barred := slices.DeleteFunc(slices.Collect(maps.Keys(l.watched)), func(n *node) bool { return n.state != Barred || n.away })
		slices.SortFunc(barred, func(a, b *node) int { return cmp.Or(a.bar.until.Compare(b.bar.until), cmp.Compare(a.name, b.name)) })
		for _, n := range barred[:l.barred-most] {
			l.startProbation(n, now)
		}
	}
	slices.SortFunc(accused, func(a, b *node) int {
		return cmp.Or(cmp.Compare(b.charge.score, a.charge.score), cmp.Compare(a.name, b.name))
	})
	for _, n := range accused {
		if n.away || l.barred < most {
			l.startBar(n, now)
		} else {
			l.spare(n, fmt.Sprintf("cluster_cap allows %d of %d nodes to be blacklisted", most, l.present))
		}
	}
}

func (l *List) startBar(n *node, now time.Time) {
	length := min(float64(l.config.FirstBar)*math.Pow(barGrowth, float64(n.bar.count)), float64(l.config.LongestBar))
	grounds, evidence := n.charge.String(), slices.Concat(n.bar.evidence, evidenceOf(n.charge.faults))
	if n.state == Probation {
		grounds = "it failed its probation: " + grounds
	}
	l.reset(n, Barred, bar{
		count: n.bar.count + 1, since: now, until: now.Add(time.Duration(length)),
		grounds: grounds, evidence: evidence[max(0, len(evidence)-keptFailures):],
	})
}

// startProbation ends a bar. The probation is judged on new results only.
func (l *List) startProbation(n *node, now time.Time) {
	n.bar.until = now
	l.reset(n, Probation, n.bar)
}
