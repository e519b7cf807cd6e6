package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// limits bound the journal, and so memory and the time that opening takes.
type limits struct {
	flushBytes    int           // a table is folded into the records at this size,
	flushEntries  uint64        // or at this many entries,
	idle          time.Duration // or when no commit has come for this long
	stallBytes    int           // commits wait for the flusher at this size
	snapshotBytes int           // snapshots, which hold the flusher back, expire at this size
	compactBytes  int64         // etcd's history is compacted after at least this much is written
	flushOnClose  bool
}

var defaultLimits = limits{
	flushBytes:    16 << 20,
	flushEntries:  4096,
	idle:          time.Second,
	stallBytes:    32 << 20,
	snapshotBytes: 256 << 20,
	compactBytes:  32 << 20,
}

// A flush writes in chunks, because on bbolt a commit waits for the chunk that
// is being written.
const (
	chunkOps   = 500
	chunkBytes = 512 << 10
)

func (l limits) due(t *table) bool { return t.bytes >= l.flushBytes || t.entries() >= l.flushEntries }

// nudge wakes a goroutine, unless it is due to wake already.
func nudge(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

func (s *Store) runFlusher(ctx context.Context) {
	defer close(s.flusherDone)
	ticker := time.NewTicker(s.limits.idle)
	defer ticker.Stop()
	var seen uint64
	wake := s.wake
	for {
		idle := false
		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-ticker.C:
			s.mu.Lock()
			idle, seen = s.active.next == seen, s.active.next
			s.mu.Unlock()
		}
		err := s.flush(ctx, idle)
		if err == nil {
			wake = s.wake
			continue
		}
		if wake != nil && ctx.Err() == nil && !errors.Is(err, ErrNotLeader) {
			slog.Warn("the store cannot write its journal out, and will keep trying", "error", err)
		}
		wake = nil // try again at the next tick, not at every commit
	}
}

// flush folds one table into the records, if one is due or force is set.
func (s *Store) flush(ctx context.Context, force bool) error {
	s.mu.Lock()
	if s.frozen == nil && len(s.snapshots) == 0 && s.active.entries() > 0 && (force || s.limits.due(s.active) || s.active.first < s.wanted) {
		s.frozen, s.active = s.active, newTable(s.active.next)
	}
	t := s.frozen
	s.mu.Unlock()
	if t == nil {
		return nil
	}
	err := s.writeRecords(ctx, t)
	if err == nil {
		err = s.backend.trimJournal(ctx, entryKey(t.next))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.flushErr = err; err == nil {
		s.frozen = nil
	}
	close(s.flushed)
	s.flushed = make(chan struct{})
	return err
}

// foldAll has the flusher fold every commit so far into the records, and waits for it.
func (s *Store) foldAll(ctx context.Context) error {
	s.mu.Lock()
	wanted := s.active.next
	s.wanted = wanted
	s.mu.Unlock()
	for {
		s.mu.Lock()
		done, flushed, flushErr := cmp.Or(s.frozen, s.active).first >= wanted, s.flushed, s.flushErr
		s.mu.Unlock()
		if done || flushErr != nil {
			return flushErr
		}
		nudge(s.wake)
		if err := s.awaitFlush(ctx, flushed); err != nil {
			return err
		}
	}
}

func (s *Store) awaitFlush(ctx context.Context, flushed <-chan struct{}) error {
	select {
	case <-flushed:
		return nil
	case <-s.flusherDone:
		return ErrClosed
	case <-ctx.Done():
		return fmt.Errorf("waiting for the store to write its journal out: %w", ctx.Err())
	}
}

func (s *Store) writeRecords(ctx context.Context, t *table) (err error) {
	chunk, size := make([]Op, 0, chunkOps), 0
	t.ops.Ascend(func(op Op) bool {
		chunk, size = append(chunk, seal(op)), size+len(op.Key)+len(op.Value)
		if len(chunk) == chunkOps || size >= chunkBytes {
			err = s.backend.apply(ctx, records, chunk)
			chunk, size = chunk[:0], 0
		}
		return err == nil
	})
	if err != nil || len(chunk) == 0 {
		return err
	}
	return s.backend.apply(ctx, records, chunk)
}
