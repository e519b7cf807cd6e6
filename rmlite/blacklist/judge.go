package blacklist

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

const (
	// failingLife is how long an idle node's last failure speaks for an outage.
	failingLife = time.Minute
	// A failure no longer matters after this many successes, or half lives.
	staleSuccesses, staleHalfLives = 300, 6
	// clearlyWorse is how much more of its attempts a node must fail to take a barred node's place.
	clearlyWorse = 0.25
)

// sentence is a node's latest bar.
type sentence struct {
	bars         int // how many it has had, less those forgiven
	since, until time.Time
	rate         float64
	grounds      string
	evidence     []Evidence
	successes    int // of the node, when its probation began
	// While the node is barred: the faults that did it and the score that they needed.
	proof  []*failure
	needed float64
}

// accusation is a charge that is enough to bar a node, if a cap allows.
type accusation struct {
	charge
	node *node
	job  uint64 // for a bar for one job
}

// Tick weighs new evidence, and ends the pauses and bars that are due. Call it about once a second.
func (l *List) Tick(now time.Time) {
	l.sweep(now)
	var forAll, forJobs []accusation
	for n := range l.watched {
		l.age(n, now)
	}
	for n := range l.watched {
		if len(n.failures) > 0 && l.outage(n) {
			l.excuse(n)
		}
		if now.Before(n.judgeAt) || n.standing == Barred {
			continue
		}
		if l.judge(n, now) {
			forAll = append(forAll, accusation{charge: n.charge, node: n})
		}
		forJobs = append(forJobs, l.judgeForJobs(n, now)...)
		if n.blameless() {
			delete(l.watched, n)
		}
	}
	l.barWithinCap(worstFirst(forAll), now)
	for _, a := range worstFirst(forJobs) {
		l.barForJob(a.node, a.job, now)
	}
}

func (n *node) blameless() bool {
	return len(n.failures)+len(n.jobBars)+len(n.throttle.streak)+n.sentence.bars == 0 &&
		n.standing == Clear && n.failingAt.IsZero() && n.throttle.phase == free
}

// age does what the passing of time alone does to n.
func (l *List) age(n *node, now time.Time) {
	l.ageThrottle(n, now)
	if !n.failingAt.IsZero() && now.Sub(n.failingAt) > failingLife {
		l.alter(n, func() { n.failingAt = time.Time{} })
	}
	for id, until := range n.jobBars {
		if !now.Before(until) {
			l.liftJobBar(n, id)
		}
	}
	s := &n.sentence
	switch {
	case n.standing == Barred && !now.Before(s.until):
		l.startProbation(n, now)
	case n.standing == Barred && s.proof != nil && !now.Before(n.judgeAt):
		l.review(n, now)
	case n.standing == Clear && s.bars > 0 && now.Sub(s.until) >= l.config.Forgive:
		s.bars, s.until = s.bars-1, now
		l.touch(n)
	}
}

// excuse lets n off its latest failures, which turn out to be the start of an outage.
func (l *List) excuse(n *node) {
	for _, f := range slices.Backward(n.failures) {
		if !f.started.After(l.workedAt) {
			break
		}
		f.excused = true
	}
	l.confirmOutage(n)
	if !l.triedAlongside(n) && l.sharesStreak(n) {
		l.unthrottle(n)
	}
}

// confirmOutage makes an excuse final, however well the stage does elsewhere once the outage is over.
func (l *List) confirmOutage(n *node) {
	for _, f := range n.failures {
		if f.excused && f.job != nil && !f.stage.own.inOutage {
			f.stage.own.inOutage = l.outageSince(n, f.started)
		}
	}
}

// needed returns the least score and number of faults that bar a node of this standing.
func (l *List) needed(standing Standing) (score float64, faults int) {
	if standing == Probation {
		return math.Log(l.config.ProbationOdds), 1
	}
	return math.Log(l.config.Odds * float64(max(1, l.census.present))), l.config.Faults
}

// judge brings n's charge up to date, and reports whether it is enough to bar n for everyone.
func (l *List) judge(n *node, now time.Time) bool {
	l.dropStale(n, now)
	faults := l.faultsAmong(n.failures, every)
	successesSince := nodeSuccessesSince
	if n.standing == Probation { // The odds are low, so a few successes from before a fault speak for the node too.
		successesSince = func(f *failure) int { return min(nodeSuccessesSince(f)+2, n.successes-n.sentence.successes) }
	}
	found := l.weigh(faults, successesSince, now)
	score, count := l.needed(n.standing)
	if found.score < score/3 {
		found = charge{} // Most nodes have a stray fault, which is not worth a write to the store.
	}
	if !slices.Equal(found.faults, n.charge.faults) {
		l.touch(n)
	}
	n.charge = found
	user, rest := l.mainUser(found.faults, faults, successesSince, now)
	vouchedAt := l.vouchedAt(n, user, now)
	l.hold(n, user, !vouchedAt.IsZero() && l.testedEnough(found, user, now))
	if found.score < score || len(found.faults) < count {
		l.spare(n, "")
		return false
	}
	if vouchedAt.IsZero() {
		return true
	}
	// The others must bear this user out, with more than the stray failures that every node has.
	if vouchedAt.Before(found.faults[0].started) { // Nothing of theirs has worked since the trouble began.
		count--
	}
	if rest.score >= score/2 && len(rest.faults) >= count {
		return true
	}
	l.spare(n, fmt.Sprintf("the evidence rests on the tasks of %s, and other users' tasks succeed here", user))
	return false
}

// mainUser returns the user without whom the faults weigh least, and what they then weigh. Counting would
// not do: the many weightless faults of a buggy job would hide the user that the charge rests on.
func (l *List) mainUser(charged, faults []*failure, successesSince func(*failure) int, now time.Time) (user string, rest charge) {
	var tried []string
	for _, f := range charged {
		if slices.Contains(tried, f.User) {
			continue
		}
		without := l.weigh(l.faultsAmong(faults, func(other *failure) bool { return other.User != f.User }), successesSince, now)
		if len(tried) == 0 || without.score < rest.score {
			user, rest = f.User, without
		}
		tried = append(tried, f.User)
	}
	return user, rest
}

// testedEnough reports whether a user has lately done all that one user can towards a bar.
func (l *List) testedEnough(c charge, user string, now time.Time) bool {
	own := l.faultsAmong(c.faults, func(f *failure) bool { return f.User == user })
	return c.score >= math.Log(l.config.Odds) && len(own) >= l.config.Faults && now.Sub(own[len(own)-1].At) < l.config.JobBar
}

func (l *List) hold(n *node, user string, held bool) {
	if !held {
		user = ""
	}
	if n.held != user {
		n.held = user
		l.touch(n)
	}
}

// dropStale forgets the failures that no longer matter, and sets when to judge n again. Evidence about a
// failure arrives ever more slowly as it ages.
func (l *List) dropStale(n *node, now time.Time) {
	stale := 0
	for _, f := range n.failures {
		if nodeSuccessesSince(f) < staleSuccesses && now.Sub(f.At)/staleHalfLives < l.config.HalfLife {
			break
		}
		stale++
	}
	n.dropFailures(stale)
	if len(n.failures) > 0 {
		n.judgeAgain(n.failures[len(n.failures)-1].At, now)
	}
}

func (n *node) judgeAgain(latest, now time.Time) {
	n.judgeAt = now.Add(min(now.Sub(latest)/8, time.Minute))
}

func (l *List) spare(n *node, why string) {
	if n.spared != why {
		n.spared = why
		l.touch(n)
	}
}

func worstFirst(accused []accusation) []accusation {
	slices.SortFunc(accused, func(a, b accusation) int {
		return cmp.Or(cmp.Compare(b.rate(), a.rate()), cmp.Compare(b.score, a.score),
			cmp.Compare(a.node.name, b.node.name), cmp.Compare(a.job, b.job))
	})
	return accused
}

func (l *List) barWithinCap(accused []accusation, now time.Time) {
	most := int(l.config.ClusterCap * float64(l.census.present))
	var mildest []*node
	if l.census.barred+len(accused) > most {
		mildest = l.barredMildestFirst()
	}
	for ; l.census.barred > most; mildest = mildest[1:] { // The cluster or the cap has shrunk.
		l.startProbation(mildest[0], now)
	}
	for _, a := range accused {
		if !a.node.away && l.census.barred == most {
			if len(mildest) == 0 || a.rate() < mildest[0].sentence.rate+clearlyWorse {
				l.spare(a.node, l.capReason(most))
				continue
			}
			l.startProbation(mildest[0], now)
			mildest = mildest[1:]
		}
		l.bar(a.node, now)
	}
}

func (l *List) capReason(most int) string {
	reason := fmt.Sprintf("cluster_cap allows %d of %d nodes to be blacklisted", most, l.census.present)
	if most > 0 {
		reason += ", and this one is not clearly worse than those that are"
	}
	return reason
}

func (l *List) barredMildestFirst() []*node {
	var barred []*node
	for n := range l.watched {
		if n.standing == Barred && !n.away {
			barred = append(barred, n)
		}
	}
	slices.SortFunc(barred, func(a, b *node) int {
		return cmp.Or(cmp.Compare(a.sentence.rate, b.sentence.rate), cmp.Compare(a.name, b.name))
	})
	return barred
}

func (l *List) bar(n *node, now time.Time) {
	length := float64(l.config.FirstBar) * math.Pow(l.config.BarGrowth, float64(n.sentence.bars))
	needed, _ := l.needed(n.standing)
	grounds, evidence := n.charge.String(), evidenceOf(n.charge.faults)
	if n.standing == Probation {
		grounds = "it failed its probation: " + grounds
		evidence = slices.Concat(n.sentence.evidence, evidence)
	}
	n.sentence = sentence{
		bars: n.sentence.bars + 1, since: now, until: now.Add(time.Duration(min(length, float64(l.config.LongestBar)))),
		rate: n.charge.rate(), grounds: grounds, evidence: evidence[max(0, len(evidence)-keptFailures):],
		proof: n.charge.faults, needed: needed,
	}
	for _, f := range n.failures {
		for _, s := range [...]sample{f.stage, f.user, f.cluster, f.reported} {
			s.explain()
		}
	}
	n.charge, n.spared, n.held, n.throttle = charge{}, "", "", throttle{}
	l.alter(n, func() { n.standing = Barred })
	l.touch(n)
}

// review lifts a bar whose proof has fallen apart, because the same tasks went on to fail elsewhere.
func (l *List) review(n *node, now time.Time) {
	s := &n.sentence
	n.judgeAgain(s.since, now)
	if l.weigh(l.faultsAmong(s.proof, every), func(*failure) int { return 0 }, s.since).score >= s.needed/2 {
		return
	}
	if s.bars--; s.bars > 0 {
		l.startProbation(n, now)
		return
	}
	*s = sentence{}
	l.alter(n, func() { n.standing = Clear })
	l.touch(n)
}

// startProbation ends a bar. Its faults stay in the sentence, and the probation is judged on new ones.
func (l *List) startProbation(n *node, now time.Time) {
	n.dropFailures(len(n.failures))
	n.sentence.until, n.sentence.proof, n.sentence.successes = now, nil, n.successes
	n.passes, n.throttle = 0, throttle{}
	l.alter(n, func() { n.standing, n.failingAt = Probation, time.Time{} })
	l.touch(n)
}

// pass counts a success on probation.
func (l *List) pass(n *node, now time.Time) {
	if n.passes++; n.passes >= l.config.ProbationSuccesses {
		n.standing, n.sentence = Clear, sentence{bars: n.sentence.bars, until: now}
	}
	l.touch(n)
}
