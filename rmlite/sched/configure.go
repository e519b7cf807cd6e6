package sched

import (
	"cmp"
	"time"

	"github.com/rung/rung/internal/resource"
)

// Configure puts a valid configuration in force. The jobs of a queue that it leaves out run on, under that
// queue's last terms but with no guarantee, and not paused.
func (s *Scheduler) Configure(config Config) {
	if len(config.Queues) == 0 {
		config.Queues = DefaultConfig().Queues
	}
	s.config, s.changed = config, true
	s.plantQueues()
	s.configurePool()
	s.root.each(func(q *queue) {
		q.nodes, q.rations = nil, nil
		if len(q.Nodes)+len(q.Constraints) > 0 {
			q.nodes = map[*node]bool{}
			q.named, _ = readNodeNames(q.Nodes) // Validate has read them.
		}
		if q.UserCapShare > 0 || q.UserCap.Limit() != (resource.Limit{}) {
			q.rations = map[string]*allowance{}
		}
	})
	for _, n := range s.nodes {
		s.assignToQueues(n)
	}
	for _, q := range s.queues {
		for above := q.parent; above != nil; above = above.parent {
			above.tally.add(q.tally)
		}
		for _, u := range q.users {
			u.openBooks()
		}
		q.listed = false
		q.relist()
	}
	s.reckon()
	s.rankAll()
	s.lendPool()
	s.rewind()
}

// plantQueues builds the tree anew. Leaves keep all that they have, and the other queues only their past use.
func (s *Scheduler) plantQueues() {
	former := s.parents
	s.root, s.parents = &queue{hasChildren: true}, map[string]*queue{}
	s.root.past = &past{}
	for _, q := range s.queues {
		q.removed = true
	}
	for entry := range s.config.AllQueues() {
		var q *queue
		if len(entry.Queues) > 0 {
			q = &queue{hasChildren: true}
			q.rank, q.past = s.newcomer(), &past{}
			if old := former[entry.FullName]; old != nil {
				q.past = old.past
			}
			s.parents[entry.FullName] = q
		} else if q = s.findQueue(entry.FullName); q == nil {
			q = s.newLeaf(entry.FullName)
		}
		q.QueueConfig, q.removed, q.parent = entry.QueueConfig, false, s.root
		q.Name, q.Weight = entry.FullName, cmp.Or(entry.Weight, 1)
		if entry.Parent != nil {
			q.parent = s.parents[entry.Parent.FullName]
		}
		q.parent.children = append(q.parent.children, q)
	}
	s.dropGoneQueues()
	for _, q := range s.queues {
		if q.removed {
			q.Guarantee, q.GuaranteeShare, q.State = resource.Room{}, 0, Closed
			q.parent = cmp.Or(s.parents[q.Name], s.parents[q.parent.Name], s.root)
			q.parent.children = append(q.parent.children, q)
		}
	}
}

// reckon works out every queue's terms. It follows a new configuration, and a change in the cluster's size.
func (s *Scheduler) reckon() {
	s.root.patience, s.sharesEvery = s.config.PreemptUsersAfter, sharesAtLeastEvery
	s.root.floor, s.root.spokenFor = s.reckonChildren(s.root)
	s.guaranteed = s.root.floor.Dimensions()
}

func (s *Scheduler) reckonChildren(parent *queue) (floor, spokenFor resource.Room) {
	for _, q := range parent.children {
		s.deriveTerms(q)
		q.floor, q.spokenFor = resource.Room{}, q.fixed
		if q.hasChildren {
			q.floor, q.spokenFor = s.reckonChildren(q)
		}
		q.floor = q.floor.Max(q.guarantee)
		floor, spokenFor = floor.Add(q.floor), spokenFor.Add(q.spokenFor.Max(q.guarantee))
		s.rankQueue(q)
	}
	return floor, spokenFor
}

// deriveTerms works out the terms of a queue whose parent has its own.
func (s *Scheduler) deriveTerms(q *queue) {
	above := q.parent
	q.guarantee = q.Guarantee.Or(s.capacity.Part(q.GuaranteeShare))
	q.limit, q.userLimit = s.limitOf(q.Cap, q.CapShare), s.limitOf(q.UserCap, q.UserCapShare)
	q.cap, q.caps = allowance{limit: q.limit, tally: &q.tally, queue: q}, above.caps
	if q.limit != (resource.Limit{}) {
		q.caps = append([]*allowance{&q.cap}, above.caps...)
	}
	q.paused = above.paused || q.State == Paused
	q.closed = above.closed || q.State == Closed
	q.maxTime = cmp.Or(q.MaxTime, above.maxTime)
	q.defaultTime = cmp.Or(q.DefaultTime, above.defaultTime, q.maxTime)
	if q.maxTime > 0 {
		q.defaultTime = min(q.defaultTime, q.maxTime)
	}
	q.patience = above.patience
	if q.PreemptUsersAfter != nil {
		q.patience = *q.PreemptUsersAfter
	}
	s.sharesEvery = max(reviewEvery, min(s.sharesEvery, time.Duration(q.patience)/4))
	for _, ration := range q.rations {
		if ration.limit != q.userLimit {
			ration.limit, s.rankAt = q.userLimit, time.Time{}
		}
	}
}

func (s *Scheduler) limitOf(amounts resource.Cap, share float64) resource.Limit {
	if share > 0 {
		return s.capacity.AsLimit().Part(share)
	}
	return amounts.Limit()
}

// assignToQueues notes which of the queues that keep to some nodes may use this one.
func (s *Scheduler) assignToQueues(n *node) {
	s.root.each(func(q *queue) {
		if q.nodes == nil {
			return
		}
		named := len(q.Nodes) == 0 || q.named.has(n.Name)
		if wanted := (needs{labels: q.Constraints}); n.known && named && wanted.labelled(n) {
			q.nodes[n] = true
		} else {
			delete(q.nodes, n)
		}
	})
}

// rewind has every class look again at every node.
func (s *Scheduler) rewind() {
	s.unswept = len(s.parked)
	for _, c := range s.classes {
		c.rewind()
		s.reviewBy(c, s.now)
	}
}
