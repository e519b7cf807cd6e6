package store

import (
	"context"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
)

// EtcdPeeker reads keys for an RM that does not lead, and writes nothing. It is safe for concurrent use.
//
// A read needs the whole journal, and every node asks at once when a standby starts. So those who arrive while it
// is being read share the next reading.
type EtcdPeeker struct {
	backend backend
	// turn holds the latest reading, except while a caller makes another.
	turn chan reading
}

type reading struct {
	began   time.Time
	journal *table
}

// NewEtcdPeeker reads the store under a prefix.
func NewEtcdPeeker(client *clientv3.Client, prefix string) *EtcdPeeker {
	// No such key is ever made, so this guard always holds.
	unguarded := Guard{Key: prefix + "store/unguarded"}
	p := &EtcdPeeker{&etcdBackend{link: etcdLink{client, unguarded}, root: prefix + "store/"}, make(chan reading, 1)}
	p.turn <- reading{}
	return p
}

// Get is like Store.Get, and sees every commit that returned before it began.
func (p *EtcdPeeker) Get(ctx context.Context, key string) ([]byte, error) {
	// The journal comes first, since an entry leaves it only after it has reached the records.
	journal, err := p.journalSince(ctx, time.Now())
	if err != nil {
		return nil, err
	}
	return (&Store{backend: p.backend, active: journal}).Get(ctx, key)
}

func (p *EtcdPeeker) journalSince(ctx context.Context, arrived time.Time) (*table, error) {
	var last reading
	select {
	case last = <-p.turn:
		defer func() { p.turn <- last }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if !last.began.After(arrived) {
		began := time.Now()
		journal, err := replay(ctx, p.backend)
		if err != nil {
			return nil, err
		}
		last = reading{began, journal}
	}
	return last.journal, nil
}
