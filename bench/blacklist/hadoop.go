package main

import (
	"slices"
	"time"
)

// hadoop is the JobTracker's rule. Four failed tasks of a job on a node bar the node for that job, for at
// most a quarter of the nodes. A job that succeeds gives each node that it barred a fault. A quarter of three
// nodes is none, and so there no job keeps off a node; but, as in the JobTracker, the first still gets its fault.
// A node is barred for everyone with at least four faults and over 1.5 times the mean,
// while under half the cluster is barred. One fault is forgiven after 24 hours without another, and
// all when the node's daemon restarts.
type hadoop struct {
	trace       *trace
	score       *score
	jobs        map[int]*hadoopJob
	nodes       []hadoopNode
	faults      int
	barredNodes int
}

type hadoopJob struct {
	failures map[int]int
	barred   []int
}

type hadoopNode struct {
	faults  int
	updated time.Duration
	barred  bool
}

func newHadoop(t *trace, s *score) rule {
	return &hadoop{trace: t, score: s, jobs: map[int]*hadoopJob{}, nodes: make([]hadoopNode, len(t.nodes))}
}

func (h *hadoop) record(a attempt, _ int, now time.Duration) {
	if !a.failed {
		return
	}
	j := h.jobs[a.job]
	if j == nil {
		j = &hadoopJob{failures: map[int]int{}}
		h.jobs[a.job] = j
	}
	if j.failures[a.node]++; j.failures[a.node] == 4 && len(j.barred) < max(1, len(h.nodes)/4) {
		j.barred = append(j.barred, a.node)
		if len(h.nodes) >= 4 {
			h.score.barredForJob(h.trace, a.job, a.node, now)
		}
	}
}

func (h *hadoop) jobEnded(job int, succeeded bool, now time.Duration) {
	if j := h.jobs[job]; j != nil && succeeded {
		for _, node := range j.barred {
			h.addFaults(node, 1, now)
		}
	}
	delete(h.jobs, job)
}

func (h *hadoop) tick(now time.Duration) {
	if now%time.Minute != 0 {
		return
	}
	for node, n := range h.nodes {
		if n.faults > 0 && now-n.updated >= 24*time.Hour {
			h.addFaults(node, -1, now)
		}
	}
}

func (h *hadoop) restarted(node int, now time.Duration) {
	h.addFaults(node, -h.nodes[node].faults, now)
}

func (h *hadoop) addFaults(node, count int, now time.Duration) {
	n := &h.nodes[node]
	n.faults, n.updated = n.faults+count, now
	h.faults += count
	if n.barred {
		h.barredNodes--
	}
	mean := float64(h.faults) / float64(len(h.nodes))
	n.barred = n.faults >= 4 && float64(n.faults) > 1.5*mean && 2*h.barredNodes < len(h.nodes)
	if n.barred {
		h.barredNodes++
		h.score.barred(h.trace, node, now)
	}
}

func (h *hadoop) room(node int) int {
	if h.nodes[node].barred {
		return 0
	}
	return slotsPerNode
}

func (h *hadoop) allows(job, _, node int) bool {
	return h.jobs[job] == nil || len(h.nodes) < 4 || !slices.Contains(h.jobs[job].barred, node)
}
