package election

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// The keys in etcd, after the cluster's prefix. Each is tied to an RM's lease.
const (
	electionDir   = "election/"
	membersDir    = electionDir + "members/"    // + lease: the RM's name and address
	candidatesDir = electionDir + "candidates/" // + lease: etcd's election; the oldest leads
	chosenKey     = electionDir + "chosen"      // while it exists, only its RM may lead
)

// state is what this RM knows of the election.
type state struct {
	lease   clientv3.LeaseID // this RM's; NoLease after it was lost
	renewed time.Time        // when the last renewal that succeeded was sent
	// steadySince is when the renewals last resumed after a gap.
	steadySince time.Time
	roll
}

// steady reports whether etcd has been answering this RM, and so would have heard any other that lives.
func (s state) steady(now time.Time) bool {
	return now.Sub(s.renewed) < steadyFor && now.Sub(s.steadySince) >= steadyFor
}

// roll is the election's keys at one revision.
type roll struct {
	revision int64
	members  map[clientv3.LeaseID]Member
	first    clientv3.LeaseID // the oldest candidate
	epoch    int64            // its key's create revision
	chosen   clientv3.LeaseID
	chosenAt int64
}

// passedOver reports whether Failover has chosen some other RM.
func (r roll) passedOver(lease clientv3.LeaseID) bool {
	return r.chosen != clientv3.NoLease && r.chosen != lease
}

func (r roll) member(lease clientv3.LeaseID) Member {
	member, listed := r.members[lease]
	if listed && lease == r.first && !r.passedOver(lease) {
		member.Leader, member.Epoch = true, uint64(r.epoch)
	}
	return member
}

// key is named as etcd's election names its own.
func (e *Etcd) key(dir string, lease clientv3.LeaseID) string {
	return fmt.Sprintf("%s%s%x", e.prefix, dir, lease)
}

func (e *Etcd) look() (state, <-chan struct{}) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.state, e.changed
}

func (e *Etcd) update(change func(*state)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	change(&e.state)
	close(e.changed)
	e.changed = make(chan struct{})
}

// await returns the state once done accepts it. It asks at each change, and at
// least once a beat.
func (e *Etcd) await(ctx context.Context, done func(state) bool) (state, error) {
	for {
		s, changed := e.look()
		if done(s) {
			return s, nil
		}
		select {
		case <-changed:
		case <-time.After(beat):
		case <-ctx.Done():
			return s, context.Cause(ctx)
		}
	}
}

// refresh reads the roll from etcd.
func (e *Etcd) refresh(ctx context.Context) error {
	reply, err := e.client.Get(ctx, e.prefix+electionDir, clientv3.WithPrefix())
	if err != nil {
		return err
	}
	r := roll{revision: reply.Header.Revision, members: map[clientv3.LeaseID]Member{}}
	for _, kv := range reply.Kvs {
		key, lease := strings.TrimPrefix(string(kv.Key), e.prefix), clientv3.LeaseID(kv.Lease)
		var member Member
		switch {
		case key == chosenKey:
			r.chosen, r.chosenAt = lease, kv.ModRevision
		case strings.HasPrefix(key, candidatesDir) && (r.epoch == 0 || kv.CreateRevision < r.epoch):
			r.first, r.epoch = lease, kv.CreateRevision
		case strings.HasPrefix(key, membersDir) && json.Unmarshal(kv.Value, &member) == nil:
			r.members[lease] = member
		}
	}
	e.update(func(s *state) {
		if r.revision > s.revision {
			s.roll = r
		}
	})
	return nil
}

// observe keeps the roll fresh. The watch makes that prompt, and the timer makes
// it sure, since a watch on a frozen member only falls silent.
func (e *Etcd) observe() {
	watch := func() clientv3.WatchChan { return e.client.Watch(e.life, e.prefix+electionDir, clientv3.WithPrefix()) }
	for events := watch(); ; {
		_ = persist(e.life, e.refresh) // a stale roll is safe, and the next turn tries again
		select {
		case <-e.life.Done():
			return
		case <-time.After(requestTimeout):
		case _, open := <-events:
			if !open && pause(e.life) {
				events = watch()
			}
		}
	}
}

// Leader returns the leader as last seen. It knows of none while etcd is out of reach.
func (e *Etcd) Leader() (Member, bool) {
	s, _ := e.look()
	leader := s.member(s.first)
	return leader, leader.Leader && time.Since(s.renewed) < patience && e.life.Err() == nil
}
