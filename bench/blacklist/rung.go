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
	names     []string // of the nodes and the users, by number
	numbers   map[string]int
	verdicts  []blacklist.Verdict
	throttled map[int]bool
}

func newRung(t *trace, s *score) rule {
	r := &rung{
		trace: t, score: s, list: blacklist.New(blacklist.DefaultConfig()),
		numbers: map[string]int{}, verdicts: make([]blacklist.Verdict, len(t.nodes)), throttled: map[int]bool{},
	}
	for i := range len(t.nodes) + 3 {
		r.names = append(r.names, strconv.Itoa(i))
	}
	for node := range t.nodes {
		r.list.AddNode(r.names[node])
		r.numbers[r.names[node]] = node
	}
	return r
}

func (r *rung) record(a attempt, user int, now time.Duration) {
	result := blacklist.Result{Job: jobID(a.job), User: r.names[user], Node: r.names[a.node], Ran: a.ran, Retry: len(a.failedOn) > 0}
	if a.reported {
		result.Kind = blacklist.NodeFault
	} else if a.failed {
		result.Kind = blacklist.Failed
	}
	r.list.Record(result, epoch.Add(now))
	r.follow(now)
}

func (r *rung) jobEnded(job int, _ bool, _ time.Duration) { r.list.JobEnded(jobID(job)) }

// jobID numbers jobs from 1, as the RM does.
func jobID(job int) uint64 { return uint64(job) + 1 }

func (r *rung) restarted(node int, now time.Duration) {
	r.list.Restarted(r.names[node], epoch.Add(now))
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
		node, verdict := r.numbers[name], r.list.Verdict(name)
		if verdict.State == blacklist.Barred {
			r.score.barred(r.trace, node, now)
		}
		for _, held := range verdict.Held {
			if held.Job != 0 && !slices.Contains(r.verdicts[node].Held, held) {
				r.score.barredForJob(r.trace, int(held.Job-1), node, now)
			}
		}
		delete(r.throttled, node)
		if verdict.State == blacklist.Throttled || len(verdict.Held) > 0 {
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
	return !r.verdicts[node].Excludes(r.names[user], jobID(job))
}
