package election

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// Each RM holds one lease, and renews it at every beat.
const (
	beat         = 200 * time.Millisecond
	leaseSeconds = 5
	// A standby revokes the lease of a leader that etcd has not heard from for
	// this long, which is sooner and steadier than waiting for it to expire.
	silentSeconds = 2
	// A leader that cannot renew for as long as its lease lasts takes its term
	// as over. That is longer than etcd needs to elect a leader of its own,
	// during which nobody can renew and nobody can take over.
	patience = leaseSeconds * time.Second
	// Only a standby whose own renewals have got through for this long, with no
	// gap as long, revokes a lease. After a stall of etcd, every RM looks silent.
	steadyFor = time.Second
	// requestTimeout gives up on a member that froze, to ask another.
	requestTimeout = time.Second
)

// Etcd is an election among the RMs that share an etcd and a prefix.
type Etcd struct {
	client *clientv3.Client
	prefix string
	self   Member
	manual bool

	life    context.Context
	leave   context.CancelCauseFunc
	workers sync.WaitGroup
	refused atomic.Bool
	turn    sync.Mutex // held from the start of a campaign until the key is gone again

	mu      sync.Mutex
	state   state
	changed chan struct{} // closed when state may have
}

// JoinEtcd connects to etcd and lists self as a standby. With manual set, self
// leads only after Failover has chosen it, and does not take over by itself.
func JoinEtcd(ctx context.Context, config EtcdConfig, self Member, manual bool) (*Etcd, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	client, err := config.connect(ctx)
	if err != nil {
		return nil, err
	}
	e := &Etcd{client: client, prefix: config.prefix(), self: self, manual: manual, changed: make(chan struct{})}
	e.life, e.leave = context.WithCancelCause(clientv3.WithRequireLeader(context.Background()))
	if err := persist(ctx, e.enrol); err != nil {
		return nil, errors.Join(fmt.Errorf("joining the election under %s in etcd: %w", e.prefix, err), e.Close())
	}
	e.workers.Go(e.keepLease)
	e.workers.Go(e.observe)
	return e, nil
}

// Client is for store.OpenEtcd. Close closes it.
func (e *Etcd) Client() *clientv3.Client { return e.client }

// Prefix is for store.OpenEtcd.
func (e *Etcd) Prefix() string { return e.prefix }

// Close gives the lease up, so that a standby takes over at once.
func (e *Etcd) Close() error {
	if e.life.Err() != nil {
		return nil
	}
	e.leave(ErrClosed)
	ctx, cancel := context.WithTimeout(context.Background(), requestTimeout)
	defer cancel()
	if s, _ := e.look(); s.lease != clientv3.NoLease {
		_, _ = e.client.Revoke(ctx, s.lease) // or else it expires
	}
	err := e.client.Close()
	e.workers.Wait()
	if errors.Is(err, context.Canceled) {
		return nil // which is how the client reports that it closed
	}
	return err
}

// persist repeats a request until it succeeds, is refused or ctx ends.
func persist(ctx context.Context, request func(context.Context) error) error {
	for timeout := requestTimeout; ; timeout = min(timeout+requestTimeout/2, patience) {
		try, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), timeout)
		err := request(try)
		cancel()
		if err == nil || refused(err) || !pause(ctx) {
			return err
		}
	}
}

// refused reports whether asking again is no use until an admin has acted.
func refused(err error) bool {
	return errors.Is(err, rpctypes.ErrPermissionDenied) || errors.Is(err, rpctypes.ErrUserEmpty) ||
		errors.Is(err, rpctypes.ErrAuthFailed) || errors.Is(err, rpctypes.ErrNoSpace)
}

// pause waits for a beat, and reports whether ctx lasted.
func pause(ctx context.Context) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(beat):
		return true
	}
}

// enrol takes a lease and lists this RM under it.
func (e *Etcd) enrol(ctx context.Context) error {
	card, err := json.Marshal(e.self)
	if err != nil {
		return err
	}
	asked := time.Now()
	lease, err := e.client.Grant(ctx, leaseSeconds)
	if err != nil {
		return err
	}
	if _, err := e.client.Put(ctx, e.key(membersDir, lease.ID), string(card), clientv3.WithLease(lease.ID)); err != nil {
		return err
	}
	if err := e.refresh(ctx); err != nil {
		return err
	}
	e.update(func(s *state) { s.lease, s.renewed, s.steadySince = lease.ID, asked, asked })
	return nil
}

// keepLease renews the lease, and takes another when it is gone. Renewals do not
// wait for each other, so one that hangs on a frozen member delays no other.
func (e *Etcd) keepLease() {
	for pause(e.life) {
		s, _ := e.look()
		if s.lease != clientv3.NoLease {
			e.workers.Go(func() { e.renew(s.lease) })
			continue
		}
		e.report(persist(e.life, e.enrol))
	}
}

// report logs the first of a run of refusals, which would otherwise leave the
// cluster without a leader and without a reason.
func (e *Etcd) report(err error) {
	if was := e.refused.Swap(refused(err)); !was && refused(err) {
		slog.Error("etcd refuses this RM's writes, so it cannot lead; check its user's rights, and `etcdctl alarm list`", "error", err)
	}
}

func (e *Etcd) renew(lease clientv3.LeaseID) {
	ctx, cancel := context.WithTimeout(e.life, patience)
	defer cancel()
	asked := time.Now()
	_, err := e.client.KeepAliveOnce(ctx, lease)
	e.update(func(s *state) {
		switch {
		case s.lease != lease:
		case errors.Is(err, rpctypes.ErrLeaseNotFound):
			s.lease = clientv3.NoLease
		case err == nil && asked.After(s.renewed):
			if now := time.Now(); now.Sub(s.renewed) > steadyFor {
				s.steadySince = now
			}
			s.renewed = asked
		}
	})
}

// silent reports whether a lease has gone without renewal for silentSeconds.
// That is by etcd's clock, so no pause of this RM's can make another look dead.
func (e *Etcd) silent(ctx context.Context, lease clientv3.LeaseID) (bool, error) {
	reply, err := e.client.TimeToLive(ctx, lease)
	if err != nil {
		return false, err
	}
	// TTL is rounded down, and is -1 for a lease that is gone.
	return reply.TTL < 0 || reply.GrantedTTL-reply.TTL > silentSeconds, nil
}
