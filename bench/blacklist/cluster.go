package main

import (
	"math/rand/v2"
	"slices"
	"time"
)

const (
	step      = 250 * time.Millisecond
	tickEvery = 5 * time.Second // The RM ticks more often, which can only help Rung.
)

// rule is a blacklist, as the simulated scheduler sees it.
type rule interface {
	record(a attempt, user int, now time.Duration)
	jobEnded(job int, succeeded bool, now time.Duration)
	restarted(node int, now time.Duration)
	tick(now time.Duration)
	// room is how many attempts the node may hold.
	room(node int) int
	allows(job, user, node int) bool
}

// score is what a rule cost over a trace.
type score struct {
	attempts, wasted, jobsFailed int
	healthyBarred                map[int]bool
	healthyJobBars               int           // not counting the spiteful jobs', which do fail only there
	healthyThrottled, nodeTime   time.Duration // summed over nodes
}

func (s *score) barred(t *trace, node int, now time.Duration) {
	if t.healthy(node, now) {
		s.healthyBarred[node] = true
	}
}

func (s *score) barredForJob(t *trace, job, node int, now time.Duration) {
	if t.healthy(node, now) && t.jobs[job].bug != spiteful {
		s.healthyJobBars++
	}
}

type task struct {
	index    int
	failedOn []int
}

type attempt struct {
	task
	fate
	job, node int
	ends      time.Duration
}

type job struct {
	id, left int
	waiting  []task
}

// cluster takes jobs in turn and puts each task in a random free slot that the rule allows. Under either
// rule a retry prefers another node, and a job fails when one of its tasks has used up its attempts.
type cluster struct {
	trace   *trace
	rule    rule
	score   *score
	dice    *rand.Rand
	jobs    []*job // by id; nil once ended
	queue   []*job
	free    []int // a node's number for each free slot
	busy    []int // by node
	running calendar
	// full says that no free slot was on a node with room, which stays so until the next step. It only saves time.
	full bool
}

func simulate(t *trace, newRule func(*trace, *score) rule) score {
	s := score{healthyBarred: map[int]bool{}, nodeTime: t.length * time.Duration(len(t.nodes))}
	c := cluster{
		trace: t, rule: newRule(t, &s), score: &s, dice: rand.New(rand.NewPCG(t.seed, 0)), busy: make([]int, len(t.nodes)),
	}
	for slot := range slotsPerNode * len(t.nodes) {
		c.free = append(c.free, slot%len(t.nodes))
	}
	for now := time.Duration(0); now < t.length; now = c.running.next(now) {
		c.admit(now)
		for _, a := range c.running.take(now) {
			c.finish(a)
		}
		if t.restarts && now%restartEvery == 0 {
			c.restartBadNodes(now)
		}
		if now%tickEvery == 0 {
			c.rule.tick(now)
		}
		c.place(now)
	}
	return s
}

func (c *cluster) restartBadNodes(now time.Duration) {
	for node := range c.busy {
		if !c.trace.healthy(node, now) {
			c.rule.restarted(node, now)
		}
	}
}

func (c *cluster) admit(now time.Duration) {
	for id := len(c.jobs); id < len(c.trace.jobs) && c.trace.jobs[id].at <= now; id++ {
		j := &job{id: id, left: c.trace.jobs[id].tasks}
		for index := range j.left {
			j.waiting = append(j.waiting, task{index: index})
		}
		c.jobs, c.queue = append(c.jobs, j), append(c.queue, j)
	}
}

func (c *cluster) place(now time.Duration) {
	const patience = 50 // jobs that find no slot before the rest wait for the next step
	c.full = false
	for misses := min(patience, len(c.queue)); misses > 0 && len(c.queue) > 0 && len(c.free) > 0; {
		j := c.queue[0]
		c.queue = c.queue[1:]
		if c.jobs[j.id] == nil {
			continue
		}
		if slot := c.findSlot(j); slot >= 0 {
			c.start(j, slot, now)
		} else {
			misses--
		}
		if len(j.waiting) > 0 {
			c.queue = append(c.queue, j)
		}
	}
}

func (c *cluster) findSlot(j *job) int {
	failedOn := j.waiting[0].failedOn
	if len(failedOn) >= len(c.busy)-1 { // In a small cluster it may have tried every node that is open.
		failedOn = nil
	}
	first := c.dice.IntN(len(c.free))
	if c.full {
		return -1
	}
	anyRoom := false
	for i := range len(c.free) {
		slot := first + i
		if slot >= len(c.free) {
			slot -= len(c.free)
		}
		node := c.free[slot]
		if c.busy[node] >= c.rule.room(node) {
			continue
		}
		anyRoom = true
		if !slices.Contains(failedOn, node) && c.rule.allows(j.id, c.trace.jobs[j.id].user, node) {
			return slot
		}
	}
	c.full = !anyRoom
	return -1
}

func (c *cluster) start(j *job, slot int, now time.Duration) {
	a := attempt{task: j.waiting[0], job: j.id, node: c.free[slot]}
	a.fate = c.trace.fate(j.id, a.index, len(a.failedOn), a.node, now)
	a.ends = now + a.ran
	j.waiting = j.waiting[1:]
	c.free[slot] = c.free[len(c.free)-1]
	c.free = c.free[:len(c.free)-1]
	c.busy[a.node]++
	c.score.attempts++
	c.running.add(a)
}

func (c *cluster) finish(a attempt) {
	c.busy[a.node]--
	c.free = append(c.free, a.node)
	j := c.jobs[a.job]
	if j == nil {
		return // It was cancelled when its job failed.
	}
	if a.wasted {
		c.score.wasted++
	}
	c.rule.record(a, c.trace.jobs[a.job].user, a.ends)
	switch {
	case !a.failed:
		if j.left--; j.left == 0 {
			c.end(j, true, a.ends)
		}
	case len(a.failedOn)+1 == maxAttempts:
		c.score.jobsFailed++
		c.end(j, false, a.ends)
	default:
		if len(j.waiting) == 0 {
			c.queue = append(c.queue, j)
		}
		// A retry goes first, as it does in both systems.
		j.waiting = slices.Insert(j.waiting, 0, task{a.index, append(a.failedOn, a.node)})
	}
}

func (c *cluster) end(j *job, succeeded bool, now time.Duration) {
	c.jobs[j.id] = nil
	c.rule.jobEnded(j.id, succeeded, now)
}
