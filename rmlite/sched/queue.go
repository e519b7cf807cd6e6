package sched

import (
	"cmp"
	"slices"
	"time"

	"github.com/rung/rung/internal/resource"
)

// queue is a node in the tree of queues. A leaf has users and classes, and any other has children.
type queue struct {
	// QueueConfig has the queue's full name as its Name.
	QueueConfig
	account
	terms
	parent      *queue // nil for the root
	hasChildren bool
	children    []*queue
	removed     bool // from the configuration, while it still has jobs

	wanting ranking[*queue] // the children beneath which a class wants room
	listed  bool            // it is among its parent's wanting
	at      int
	spent   uint64 // the pass of serve in which nothing beneath it fitted

	users   map[string]*user
	classes ranking[*class] // those with a task to place, cleanups apart
	// pasts has the past use of its users, and outlasts their jobs.
	pasts   map[string]*past
	unsaved bool // it has run tasks since PastUse last reported it
	// rations has each user's allowance beneath the queue, if it caps its users.
	rations map[string]*allowance
	// nodes has those that it may use, or is nil if it sets no bound.
	nodes map[*node]bool
	named nodeNames

	// spokenFor is the room beneath it that preemption could not give to another queue: what tasks hold that may
	// not be preempted, or a child's guarantee if that is more.
	spokenFor resource.Room
	preemptAt time.Time // set while it waits below a guarantee
}

// terms is what holds for a queue, given the queues above it and the size of the cluster.
type terms struct {
	guarantee resource.Room
	// floor is its guarantee, or those of its children together if that is more.
	floor            resource.Room
	limit, userLimit resource.Limit
	// caps has an allowance for it and for each queue above it, where they have a cap.
	caps                 []*allowance
	cap                  allowance
	paused, closed       bool
	defaultTime, maxTime time.Duration
	patience             Wait // its preempt_users_after
}

func (q *queue) before(other *queue) bool { return q.rank.before(other.rank) }
func (q *queue) position() *int           { return &q.at }

func (q *queue) gone() bool { return q.removed && len(q.users) == 0 }

// childToward returns the child of q that is the other queue or lies above it, or nil.
func (q *queue) childToward(other *queue) *queue {
	for other != nil && other.parent != q {
		other = other.parent
	}
	return other
}

func (q *queue) contains(other *queue) bool { return q == other || q.childToward(other) != nil }

// rivals returns the two children of one parent that lead to two different leaves. Their ranks order the leaves.
func rivals(a, b *queue) (*queue, *queue) {
	for {
		if other := a.parent.childToward(b); other != nil {
			return a, other
		}
		a = a.parent
	}
}

// relist puts the queue and those above it among their parents' wanting children, or takes them out.
func (q *queue) relist() {
	for ; q.parent != nil && q.listed != (len(q.classes)+len(q.wanting) > 0); q = q.parent {
		if q.listed = !q.listed; q.listed {
			q.parent.wanting.add(q)
		} else {
			q.parent.wanting.remove(q)
		}
	}
}

// first returns the first class beneath the queue that suits and goes before best. Failing that it returns best,
// which is nil or beneath the queue too.
func (q *queue) first(best *class, suits func(*class) bool) *class {
	if !q.hasChildren {
		return q.classes.first(best, suits)
	}
	var rival *queue
	if best != nil {
		rival = q.childToward(best.queue)
	}
	winner := q.wanting.first(rival, func(child *queue) bool {
		found := child.first(nil, suits)
		if found != nil {
			best = found
		}
		return found != nil
	})
	if rival != nil && winner == rival {
		return rival.first(best, suits)
	}
	return best
}

// firstReady returns the first class beneath the queue that can start a task. Within one pass it does not look
// again into a queue that had none.
func (s *Scheduler) firstReady(q *queue) (first *class) {
	if q.spent == s.pass {
		return nil
	}
	first = q.classes.first(nil, s.ready)
	q.wanting.first(nil, func(child *queue) bool {
		found := s.firstReady(child)
		if found != nil {
			first = found
		}
		return found != nil
	})
	if first == nil {
		q.spent = s.pass
	}
	return first
}

// findQueue returns the leaf of that name, or nil.
func (s *Scheduler) findQueue(name string) *queue { return s.leaves[name] }

// queue finds or makes a leaf. A stored job may name one that is no longer configured.
func (s *Scheduler) queue(name string) *queue {
	q := s.findQueue(name)
	if q == nil {
		q = s.newLeaf(name)
		q.parent, q.removed, q.State = cmp.Or(s.parents[name], s.root), true, Closed
		q.parent.children = append(q.parent.children, q)
		s.deriveTerms(q)
	}
	return q
}

func (s *Scheduler) newLeaf(name string) *queue {
	q := &queue{QueueConfig: QueueConfig{Name: name, Weight: 1}, users: map[string]*user{}, pasts: map[string]*past{}}
	q.rank, q.past = s.newcomer(), &past{}
	s.queues, s.leaves[name] = append(s.queues, q), q
	return q
}

// each visits the queue and then those beneath it.
func (q *queue) each(visit func(*queue)) {
	visit(q)
	for _, child := range q.children {
		child.each(visit)
	}
}

// dropGoneQueues forgets the removed queues whose jobs have ended.
func (s *Scheduler) dropGoneQueues() {
	s.queues = slices.DeleteFunc(s.queues, func(q *queue) bool {
		if q.gone() {
			delete(s.leaves, q.Name)
		}
		return q.gone()
	})
}
