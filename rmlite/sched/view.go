package sched

import (
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// Use is what a queue or a user holds and waits for. A task in a node's backlog counts as waiting.
type Use struct {
	Used resource.Room
	// Share is the dominant fraction of the cluster, and Past its average over the past.
	Share, Past      float64
	Running, Waiting int
	// Wait is the longest that a task has been waiting for room.
	Wait time.Duration
}

// QueueUse is a queue's terms, and its use with that of the queues beneath it.
type QueueUse struct {
	Use
	Name, Parent string
	HasChildren  bool
	Weight       float64
	Guarantee    resource.Room
	Cap, UserCap resource.Limit
	// Closed says that it takes no job, and Paused that it starts no task.
	Closed, Paused       bool
	DefaultTime, MaxTime time.Duration
	Nodes                []string
	Constraints          map[string]string
	// Users are those who have a task in the queue itself, by name.
	Users []UserUse
}

// UserUse is one user's use of one queue.
type UserUse struct {
	Name string
	Use
}

// Queues lists the queues by name, each before those beneath it.
func (s *Scheduler) Queues() []QueueUse {
	s.rescale()
	all, _ := s.appendQueues(nil, s.root, s.whole())
	return all
}

// appendQueues appends the queues beneath a parent, and returns the longest wait in them.
func (s *Scheduler) appendQueues(all []QueueUse, parent *queue, whole resource.Room) (_ []QueueUse, longest time.Duration) {
	parentAt := len(all) - 1
	for _, q := range inOrder(parent.children, func(a, b *queue) bool { return a.Name < b.Name }) {
		at, use := len(all), s.queueUse(q, whole)
		longest = max(longest, use.Wait)
		switch {
		case q.gone():
		case q.hasChildren:
			all, use.Wait = s.appendQueues(append(all, use), q, whole)
			all[at].Wait, longest = use.Wait, max(longest, use.Wait)
		case parent != s.root && q.Name == parent.Name: // It has the jobs from before the queue was given children.
			all[parentAt].Users = use.Users
		default:
			all = append(all, use)
		}
	}
	return all, longest
}

func (s *Scheduler) queueUse(q *queue, whole resource.Room) QueueUse {
	use := QueueUse{
		Use: s.useOf(&q.account, whole), Name: q.Name, Parent: q.parent.Name, HasChildren: q.hasChildren, Weight: q.Weight,
		Guarantee: q.guarantee, Cap: q.limit, UserCap: q.userLimit, Closed: q.takesNoJob(), Paused: q.paused,
		DefaultTime: q.defaultTime, MaxTime: q.maxTime, Nodes: q.Nodes, Constraints: q.Constraints,
	}
	for _, u := range q.users {
		if u.running+u.waiting > 0 {
			own, waits := s.useOf(&u.account, whole), s.waitsOf(u)
			own.Wait = slices.Max(waits[:])
			use.Users, use.Wait = append(use.Users, UserUse{u.name, own}), max(use.Wait, own.Wait)
		}
	}
	slices.SortFunc(use.Users, func(a, b UserUse) int { return strings.Compare(a.Name, b.Name) })
	return use
}

func (q *queue) takesNoJob() bool {
	return q != nil && (q.closed || q.Users != nil && len(q.Users) == 0 || q.limit.Closed() || q.userLimit.Closed() || q.parent.takesNoJob())
}

func (s *Scheduler) useOf(a *account, whole resource.Room) Use {
	used := a.used.Sub(a.ahead)
	return Use{
		Used: used.With(ports, 0), Share: used.ShareOf(whole), Past: s.averageNow(a.past),
		Running: a.running - a.backlog, Waiting: a.waiting + a.backlog,
	}
}

// whole is the cluster of which shares are shown. It has every node that is not lost, whether it takes work or not,
// and all that tasks hold beyond those, so that shares never add up to more than all of it.
func (s *Scheduler) whole() resource.Room {
	whole := s.capacity
	for _, n := range s.nodes {
		if n.Lost && len(n.slots) > 0 {
			whole = whole.Add(n.Room)
		}
	}
	return s.withPorts(whole).Max(s.root.used.Sub(s.root.ahead))
}

func (s *Scheduler) waitsOf(u *user) (longest [lane.Count]time.Duration) {
	for l := range u.allLines() {
		for _, d := range l.demands {
			longest[d.ask.Lane] = max(longest[d.ask.Lane], s.now.Sub(d.waitingSince))
		}
	}
	return longest
}

// Waiting counts the waiting tasks in each lane.
func (s *Scheduler) Waiting() [lane.Count]int { return s.waiting }

// LongestWaits is, for each lane, the longest that a task has been waiting for room.
func (s *Scheduler) LongestWaits(now time.Time) (longest [lane.Count]time.Duration) {
	s.now = now
	for _, q := range s.queues {
		for _, u := range q.users {
			for l, wait := range s.waitsOf(u) {
				longest[l] = max(longest[l], wait)
			}
		}
	}
	return longest
}
