// Package store is the RM's durable, ordered key-value store. It knows nothing
// of jobs.
//
// A commit is one append to a journal, and a table in memory serves what the
// journal holds. In the background the table is folded into the keyed records
// and its journal is deleted, so a key that changes many times in a few seconds
// is written in place once. Both live in a backend: bbolt or etcd.
package store

import (
	"bytes"
	"context"
	"errors"
	"sync"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/errs"
)

// MaxKey is the length of the longest key, in bytes.
const MaxKey = 8 << 10

// Errors that callers tell apart with errors.Is.
var (
	ErrNotLeader = errors.New("this RM is no longer the leader")
	ErrFull      = errors.New("the store is full")
	ErrDamaged   = errors.New("the store is damaged")
	ErrClosed    = errors.New("the store is closed")
)

// Op puts a value under a key, or deletes the key if Value is nil. A key is
// 1 to MaxKey bytes of any kind.
type Op struct {
	Key   string
	Value []byte
}

// Size says how full a store is.
type Size struct {
	Used resource.Bytes
	// Capacity is what Used can grow to and leave the store room to work.
	Capacity resource.Bytes
}

// Store is safe for many readers at once, beside one caller of Commit.
type Store struct {
	backend backend
	limits  limits

	wake        chan struct{} // asks the flusher to look for work
	stopFlusher context.CancelFunc
	flusherDone chan struct{}

	mu        sync.Mutex
	active    *table // takes new commits
	frozen    *table // is being folded into the records; nil if none is
	flushErr  error  // why the last attempt to fold it failed
	flushed   chan struct{}
	wanted    uint64 // Reclaim waits for the entries below this to be folded
	snapshots map[*Snapshot]struct{}
	closed    bool
}

// open takes over b, and closes it on failure.
func open(ctx context.Context, b backend, l limits) (*Store, error) {
	active, err := replay(ctx, b)
	if err != nil {
		return nil, errors.Join(err, b.close())
	}
	background, stop := context.WithCancel(context.WithoutCancel(ctx))
	s := &Store{
		backend:     b,
		limits:      l,
		wake:        make(chan struct{}, 1),
		stopFlusher: stop,
		flusherDone: make(chan struct{}),
		active:      active,
		flushed:     make(chan struct{}),
		snapshots:   map[*Snapshot]struct{}{},
	}
	go s.runFlusher(background)
	return s, nil
}

// Commit applies ops in order, and all or none of them. They are durable when
// it returns nil, and the caller may then reuse their memory. Only one call may
// be in progress.
//
// While etcd cannot be reached, Commit keeps trying until ctx ends. After an
// error this Store holds none of the batch, and a later commit that succeeds
// rules it out for good. Until then, the next to open the store may find it whole.
func (s *Store) Commit(ctx context.Context, ops []Op) error {
	if len(ops) == 0 {
		return nil
	}
	entry, owned, err := encodeEntry(ops)
	if err != nil {
		return err
	}
	number, err := s.admit(ctx)
	if err != nil {
		return err
	}
	if err := s.backend.apply(ctx, journal, []Op{{entryKey(number), entry}}); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.active.add(owned, len(entry))
	if s.active.bytes > s.limits.snapshotBytes {
		s.expireSnapshots()
	}
	if s.limits.due(s.active) {
		nudge(s.wake)
	}
	return nil
}

// admit returns the number of the next journal entry. It holds a writer back
// that has outrun the flusher, which is what bounds memory and start-up time.
func (s *Store) admit(ctx context.Context) (uint64, error) {
	for {
		s.mu.Lock()
		behind := s.frozen != nil && s.active.bytes >= s.limits.stallBytes
		number, flushed, flushErr, closed := s.active.next, s.flushed, s.flushErr, s.closed
		s.mu.Unlock()
		switch {
		case closed:
			return 0, ErrClosed
		case !behind:
			return number, ctx.Err()
		case flushErr != nil:
			return 0, flushErr
		}
		if err := s.awaitFlush(ctx, flushed); err != nil {
			return 0, err
		}
	}
}

// Get returns a key's value, which the caller may keep, or nil if it is absent.
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	s.mu.Lock()
	op, found := s.active.ops.Get(Op{Key: key})
	if !found && s.frozen != nil {
		op, found = s.frozen.ops.Get(Op{Key: key})
	}
	closed := s.closed
	s.mu.Unlock()
	switch {
	case closed:
		return nil, readError(ErrClosed)
	case found:
		return bytes.Clone(op.Value), nil
	}
	sealed, err := s.backend.get(ctx, key)
	if err != nil || sealed == nil {
		return nil, readError(err)
	}
	return unseal(key, sealed)
}

// readError classes a backend's failure as one that may pass, unless it is damage.
func readError(err error) error {
	if errors.Is(err, ErrDamaged) {
		return err
	}
	return errs.Storage(err)
}

// Scan calls visit for each key of r in order, until it returns false. The
// value is valid only during the call, and must not be changed. Scan sees every
// commit that returned before it began, and may see parts of later ones. It
// holds no lock, so visit may be slow and may use the store.
func (s *Store) Scan(ctx context.Context, r Range, visit func(key string, value []byte) bool) error {
	s.mu.Lock()
	v, closed := s.view(), s.closed
	s.mu.Unlock()
	if closed {
		return readError(ErrClosed)
	}
	return v.scan(ctx, r, visit)
}

// Size reports the bytes in use, and how many the backend can hold. What was
// deleted or overwritten may still count, until Reclaim.
func (s *Store) Size(ctx context.Context) (Size, error) { return s.backend.size(ctx) }

// Reclaim frees the room of all that earlier commits deleted or overwrote. It
// waits for any snapshot to close, and on etcd for a walk over every key. There
// Size may show the room only after a further call.
func (s *Store) Reclaim(ctx context.Context) error {
	if err := s.foldAll(ctx); err != nil {
		return err
	}
	return s.backend.reclaim(ctx)
}

// Close releases the store. No call of Commit may be in progress.
func (s *Store) Close() error {
	s.mu.Lock()
	closed := s.closed
	s.closed = true
	s.expireSnapshots()
	s.mu.Unlock()
	if closed {
		return nil
	}
	s.stopFlusher()
	<-s.flusherDone
	if s.limits.flushOnClose {
		// This only makes the next start faster: the journal holds whatever it
		// fails to write. A flush that was cut short is finished first.
		for range 2 {
			_ = s.flush(context.Background(), true)
		}
	}
	return s.backend.close()
}
