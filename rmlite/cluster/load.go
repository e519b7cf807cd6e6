package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
)

// Scanner visits every record under record.Hot in the order of its keys, until visit returns false.
type Scanner func(visit func(key string, value []byte) bool) error

// Load rebuilds the hot state. A store that has no identity takes fresh. Every node has a full expiry to reconnect.
func Load(config Config, epoch uint64, fresh *record.Identity, scan Scanner, now time.Time) (*Cluster, error) {
	l := loader{Cluster: newCluster(config, epoch, now)}
	var failure error
	err := scan(func(key string, value []byte) bool {
		failure = l.take(key, value)
		return failure == nil
	})
	if err = errors.Join(err, failure); err != nil {
		return nil, err
	}
	if l.identity == nil {
		l.identity = fresh
		l.write(record.Put(record.IdentityKey, fresh))
	}
	for _, name := range sortedKeys(l.nodes) {
		l.nodes[name].verdict = l.blacklist.Verdict(name)
		l.publish(l.nodes[name])
	}
	var held []*task
	for _, found := range l.found {
		if err := found.parts.Check(found.id); err != nil {
			return nil, err
		}
		j := l.admit(found.parts)
		j.specStored = true
		l.tryKeys(j)
		for _, s := range j.stages {
			held = append(held, l.resume(s)...)
		}
	}
	if err := l.adopt(held); err != nil {
		return nil, err
	}
	if l.restored {
		l.cancelUnrepeatable()
	}
	return l.Cluster, nil
}

// cancelUnrepeatable follows a restore. What was waiting at the backup may have run since.
func (l *loader) cancelUnrepeatable() {
	unrepeatable := func(s *stage) bool { return s.spec.NoRerun && !s.ended() }
	for _, found := range l.found {
		if j := l.job(found.id); j != nil && slices.ContainsFunc(j.stages, unrepeatable) {
			l.cancel(j, fmt.Sprintf("the cluster was restored from a backup, and its tasks that say `rerun: false` may have run since; "+
				"if they did not, use `rung retry %d`", j.id))
		}
	}
	l.write(record.Delete(record.RestoredKey))
}

type loader struct {
	*Cluster
	found    []foundJob
	restored bool
}

type foundJob struct {
	id    uint64
	parts *record.Parts
}

func (l *loader) take(key string, value []byte) error {
	switch prefix := len(record.HotJob(0)); {
	case key == record.RestoringKey:
		return errors.New("a restore into this store did not finish; run `rungd restore` again")
	case key == record.RestoredKey:
		l.restored = true
		return nil
	case key == record.CountersKey:
		return record.Decode(key, value, l.counters.Counters)
	case key == record.IdentityKey:
		l.identity = &record.Identity{}
		return record.Decode(key, value, l.identity)
	case strings.HasPrefix(key, record.HotAccounts):
		account := &api.Account{}
		l.people[key[len(record.HotAccounts):]] = account
		return record.Decode(key, value, account)
	case strings.HasPrefix(key, record.HotPastUse):
		return l.loadPastUse(key, value)
	case strings.HasPrefix(key, record.HotNodes):
		saved := &record.Node{Hello: &api.Hello{}}
		if err := record.Decode(key, value, saved); err != nil {
			return err
		}
		if n := l.addNode(saved); saved.Blacklist != nil {
			return l.blacklist.Load(n.name, saved.Blacklist)
		}
		return nil
	case strings.HasPrefix(key, record.HotJobs) && len(key) > prefix:
		if id := record.LastNumber(key[:prefix]); len(l.found) == 0 || l.found[len(l.found)-1].id != id {
			l.found = append(l.found, foundJob{id, &record.Parts{}})
		}
		return l.found[len(l.found)-1].parts.Add(key[prefix:], value)
	default:
		return fmt.Errorf("the record %q is of no known kind; restore a backup", key)
	}
}

// resume puts a loaded stage back in the scheduler, and returns its tasks whose attempts are on nodes.
func (c *Cluster) resume(s *stage) (held []*task) {
	s.specStored = true
	if !s.Begun || s.ended() {
		return nil
	}
	// Starts are stored lazily, so the stage's count of them may differ from its tasks' records.
	counts := s.Summary.Tasks
	counts.Pending, counts.Running = counts.Pending+counts.Running, 0
	for _, index := range sortedKeys(s.tasks) {
		t := s.tasks[index]
		if t.Summary.State == running {
			counts.Pending--
			counts.Running++
			c.markRunning(s, t.attempt().GetStartedAt())
		}
		if t.attempt() != nil {
			held = append(held, t)
		}
	}
	s.held = len(held) // so that a gang that runs is not offered
	c.offer(s)
	s.held = 0
	return held
}

// adopt gives attempts their room again: first those that have started, so that the others are the ones in a backlog.
func (c *Cluster) adopt(held []*task) error {
	for _, started := range []bool{true, false} {
		for _, t := range held {
			attempt := t.attempt()
			if (attempt.StartedAt != nil) != started {
				continue
			}
			if c.nodes[attempt.Node] == nil {
				return fmt.Errorf("job %d has an attempt on node %q, whose record is missing; restore a backup", t.stage.job.id, attempt.Node)
			}
			c.readmit(t)
		}
	}
	for _, t := range held {
		if t.attempt().Id.Cluster != c.identity.Cluster {
			c.settle(t, c.resultByRM(api.Cause_CAUSE_LOST, "the cluster was restored from a backup"))
		}
	}
	return nil
}
