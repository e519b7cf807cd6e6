package store

import (
	"context"
	"errors"
	"sync/atomic"
)

// ErrSnapshotExpired ends the scan of a snapshot that was closed, or that was
// kept through more commits than the store can hold in memory.
var ErrSnapshotExpired = errors.New("the store changed too much while its snapshot was read; read it faster, or when the cluster is less busy")

// Snapshot is the whole store as it was between two commits.
//
// It needs no long transaction, which would make bbolt's file and etcd's history
// grow. Instead no newer table is folded into the records while it is open. So
// copy it somewhere fast, and close it.
type Snapshot struct {
	store   *Store
	view    view
	expired atomic.Bool
}

// Snapshot returns the present state. Commits go on meanwhile.
func (s *Store) Snapshot() *Snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	snapshot := &Snapshot{store: s, view: s.view()}
	snapshot.expired.Store(s.closed)
	s.snapshots[snapshot] = struct{}{}
	return snapshot
}

// Scan is like Store.Scan. After an error, discard what was visited.
func (s *Snapshot) Scan(ctx context.Context, r Range, visit func(key string, value []byte) bool) error {
	err := s.view.scan(ctx, r, func(key string, value []byte) bool {
		return !s.expired.Load() && visit(key, value)
	})
	if s.expired.Load() {
		return ErrSnapshotExpired
	}
	return err
}

// Close lets the store write its journal out again.
func (s *Snapshot) Close() {
	s.expired.Store(true)
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	delete(s.store.snapshots, s)
	nudge(s.store.wake)
}

// expireSnapshots needs s.mu.
func (s *Store) expireSnapshots() {
	for snapshot := range s.snapshots {
		snapshot.expired.Store(true)
	}
	clear(s.snapshots)
}
