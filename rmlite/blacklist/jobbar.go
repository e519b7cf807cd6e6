package blacklist

import (
	"slices"
	"time"
)

// BarredForJob reports whether the job's tasks must keep off the node, whatever its standing.
func (l *List) BarredForJob(job uint64, node string) bool {
	n := l.nodes[node]
	if n == nil || l.config.Mode != Enforce {
		return false
	}
	_, barred := n.jobBars[job]
	return barred
}

// judgeForJobs weighs each running job's own record on n, to which other jobs' successes are no answer.
func (l *List) judgeForJobs(n *node, now time.Time) []accusation {
	score, count := l.needed(Clear)
	var accused []accusation
	var seen []*job
	for _, f := range n.failures {
		if f.job == nil || f.visit.kept < count || l.jobs[f.Job] != f.job || slices.Contains(seen, f.job) {
			continue
		}
		seen = append(seen, f.job)
		faults := l.faultsAmong(n.failures, func(other *failure) bool { return other.job == f.job })
		found := l.weigh(faults, jobSuccessesSince, now)
		// Only a recent fault starts a bar, so that the same faults cannot renew it when it ends.
		if found.score >= score && len(found.faults) >= count && now.Sub(faults[len(faults)-1].At) < l.config.JobBar {
			accused = append(accused, accusation{found, n, f.Job})
		}
	}
	return accused
}

// barForJob bars n for a while only: the job may have no other node that suits it.
func (l *List) barForJob(n *node, id uint64, now time.Time) {
	most := int(l.config.JobCap * float64(l.census.present))
	if l.config.JobCap > 0 {
		most = max(most, 1)
	}
	most = min(most, l.census.working()-1)
	if _, already := n.jobBars[id]; !already && n.standing != Barred && len(l.jobs[id].barred) < most {
		l.addJobBar(n, id, now.Add(l.config.JobBar))
	}
}

func (l *List) addJobBar(n *node, id uint64, until time.Time) {
	j := l.job(id)
	if j.barred == nil {
		j.barred = map[*node]struct{}{}
	}
	if n.jobBars == nil {
		n.jobBars = map[uint64]time.Time{}
	}
	j.barred[n], n.jobBars[id] = struct{}{}, until
	l.touch(n)
}

func (l *List) liftJobBar(n *node, id uint64) {
	delete(l.jobs[id].barred, n)
	delete(n.jobBars, id)
	l.touch(n)
}
