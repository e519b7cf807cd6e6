package main

import (
	"slices"
	"strconv"
	"time"

	"github.com/rung/rung/rmlite/blacklist"
)

var epoch = time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)

// rung drives the real blacklist, with its default settings, as the RM does.
type rung struct {
	trace     *trace
	score     *score
	list      *blacklist.List
	numbers   map[string]int
	verdicts  []blacklist.Verdict
	throttled map[int]bool
}

func newRung(t *trace, s *score) rule {
	r := &rung{
		trace: t, score: s, list: blacklist.New(blacklist.DefaultConfig()),
		numbers: map[string]int{}, verdicts: make([]blacklist.Verdict, len(t.nodes)), throttled: map[int]bool{},
	}
	for node := range t.nodes {
		r.list.AddNode(strconv.Itoa(node))
		r.numbers[strconv.Itoa(node)] = node
	}
	return r
}

func (r *rung) record(a attempt, user int, now time.Duration) {
	result := blacklist.Result{Job: uint64(a.job), Index: a.index, User: strconv.Itoa(user), Node: strconv.Itoa(a.node), Ran: a.ran}
	result.Retry, result.Retrying = len(a.failedOn) > 0, a.failed && len(a.failedOn)+1 < maxAttempts
	if a.reported {
		result.Kind = blacklist.NodeFault
	} else if a.failed {
		result.Kind = blacklist.Failed
	}
	r.list.Record(result, epoch.Add(now))
	r.follow(now)
}

func (r *rung) jobEnded(job int, _ bool, now time.Duration) {
	r.list.JobEnded(uint64(job), epoch.Add(now))
	r.follow(now)
}

func (r *rung) restarted(node int, now time.Duration) {
	r.list.Restarted(strconv.Itoa(node), epoch.Add(now))
}

func (r *rung) tick(now time.Duration) {
	r.list.Tick(epoch.Add(now))
	r.follow(now)
	for node := range r.throttled {
		if r.trace.healthy(node, now) {
			r.score.healthyThrottled += tickEvery
		}
	}
}

func (r *rung) follow(now time.Duration) {
	for _, name := range r.list.Changed() {
		node, verdict := r.numbers[name], r.list.Verdict(name, epoch.Add(now))
		if verdict.Standing == blacklist.Barred {
			r.score.barred(r.trace, node, now)
		}
		for _, job := range verdict.Jobs {
			if !slices.Contains(r.verdicts[node].Jobs, job) {
				r.score.barredForJob(r.trace, int(job), node, now)
			}
		}
		delete(r.throttled, node)
		if verdict.Standing == blacklist.Throttled || verdict.HeldUser != "" {
			r.throttled[node] = true
		}
		r.verdicts[node] = verdict
	}
}

func (r *rung) room(node int) int {
	switch verdict := &r.verdicts[node]; {
	case !verdict.Open():
		return 0
	case verdict.Limit > 0:
		return verdict.Limit
	}
	return slotsPerNode
}

func (r *rung) allows(job, user, node int) bool {
	verdict := &r.verdicts[node]
	return (verdict.HeldUser == "" || verdict.HeldUser != strconv.Itoa(user)) && !slices.Contains(verdict.Jobs, uint64(job))
}
