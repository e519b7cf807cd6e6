package sched

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/internal/userlist"
)

// listedQueues bounds how many queues a refusal names.
const listedQueues = 20

// An applicant is a user who looks for a queue.
type applicant struct {
	name   string
	groups []string
}

func (a applicant) in(list []string) bool { return userlist.Includes(list, a.name, a.groups) }

func (a applicant) admittedTo(q *queue) bool {
	for ; q != nil; q = q.parent {
		if q.Users != nil && !a.in(q.Users) {
			return false
		}
	}
	return true
}

func (a applicant) mayUse(q *queue) bool { return !q.closed && a.admittedTo(q) }

// QueueFor returns the full name of the queue for a user's job. The job may ask for a queue by its full name, or by
// its last name if no other has that.
func (s *Scheduler) QueueFor(user string, groups []string, asked string) (string, error) {
	who := applicant{user, groups}
	var q *queue
	if asked == "" {
		q = s.defaultQueue(who)
	} else {
		q = s.queueCalled(asked)
	}
	if q != nil && who.mayUse(q) {
		return q.Name, nil
	}
	var open []string
	for _, other := range s.usableQueues(who) {
		open = append(open, other.Name)
	}
	if len(open) > listedQueues {
		open = append(open[:listedQueues], "and more that `rung queues` lists")
	}
	instead := "use one of: " + strings.Join(open, ", ")
	if len(open) == 0 {
		instead = "ask an admin to open a queue to you"
	}
	switch {
	case q != nil && who.admittedTo(q):
		return "", fmt.Errorf("queue %q is closed to new jobs; %s", q.Name, instead)
	case len(open) == 0:
		return "", fmt.Errorf("user %q may not submit to any queue that is open; ask an admin to add you to a queue's users", user)
	case q != nil:
		return "", fmt.Errorf("user %q may not submit to queue %q; %s", user, q.Name, instead)
	case s.parents[asked] != nil:
		return "", fmt.Errorf("queue %q has queues beneath it, and only those take jobs; %s", asked, instead)
	case len(s.queuesEndingIn(asked)) > 1:
		return "", fmt.Errorf("several queues are called %q, so give a full name; %s", asked, instead)
	}
	return "", fmt.Errorf("there is no queue %q; %s", asked, instead)
}

func (s *Scheduler) queueCalled(name string) *queue {
	if q := s.findQueue(name); q != nil && !q.removed {
		return q
	}
	if found := s.queuesEndingIn(name); len(found) == 1 && s.parents[name] == nil {
		return found[0]
	}
	return nil
}

func (s *Scheduler) queuesEndingIn(name string) (found []*queue) {
	for _, q := range s.queues {
		if !q.removed && q.parent != s.root && q.Name[len(q.parent.Name)+1:] == name {
			found = append(found, q)
		}
	}
	return found
}

// defaultQueue is the queue of the first rule that lists the user. With no such rule it is the queue named "default",
// or else the first that the user may use.
func (s *Scheduler) defaultQueue(who applicant) *queue {
	for _, rule := range s.config.DefaultQueues {
		if who.in(rule.Users) {
			return s.findQueue(rule.Queue)
		}
	}
	if q := s.queueCalled(DefaultQueue); q != nil && who.admittedTo(q) {
		return q
	}
	if usable := s.usableQueues(who); len(usable) > 0 {
		return usable[0]
	}
	return nil
}

// usableQueues lists the leaves to which the user may submit, in the order of the configuration.
func (s *Scheduler) usableQueues(who applicant) (usable []*queue) {
	s.root.each(func(q *queue) { usable = append(usable, q) })
	return slices.DeleteFunc(usable, func(q *queue) bool { return q.hasChildren || !who.mayUse(q) })
}

// Times returns the time limit of a task in the queue that states none, and the longest that one may state.
// Zero is no limit.
func (s *Scheduler) Times(queue string) (byDefault, longest time.Duration) {
	if q := s.findQueue(queue); q != nil {
		return q.defaultTime, q.maxTime
	}
	return 0, 0
}

// QueueAgain returns the queue for a finished job that is retried, or says why its user may no longer use it.
// If its queue has been removed, it goes where a new job would.
func (s *Scheduler) QueueAgain(user string, groups []string, former string) (string, error) {
	if q := s.findQueue(former); q == nil || q.removed {
		former = ""
	}
	return s.QueueFor(user, groups, former)
}
