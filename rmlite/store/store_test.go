package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rung/rung/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

// opener opens the same store each time that it is called.
type opener func(limits) (*Store, error)

// byHand leaves flushing to the test, and eager flushes all the time. Neither
// flushes on Close, which is then as good as a crash.
var (
	byHand = limits{flushBytes: 1 << 40, flushEntries: 1 << 40, idle: time.Hour, stallBytes: 1 << 40, snapshotBytes: 1 << 40, compactBytes: 1 << 40}
	eager  = limits{flushBytes: 2 << 10, flushEntries: 4, idle: 10 * time.Millisecond, stallBytes: 4 << 10, snapshotBytes: 1 << 40, compactBytes: 64 << 10}
)

func onEachBackend(t *testing.T, test func(*testing.T, opener)) {
	t.Run("bbolt", func(t *testing.T) { test(t, boltOpener(t)) })
	t.Run("etcd", func(t *testing.T) { test(t, newEtcdRig(t, 1).open) })
}

func boltOpener(t testing.TB) opener {
	path := filepath.Join(t.TempDir(), "rm.db")
	return func(l limits) (*Store, error) { return openBolt(path, l) }
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got the error %v, want %v", err, want)
	}
}

func (open opener) must(t testing.TB, l limits) *Store {
	t.Helper()
	s, err := open(l)
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

// model is what a store should hold.
type model map[string]string

func (m model) apply(ops []Op) {
	for _, op := range ops {
		if op.Value == nil {
			delete(m, op.Key)
		} else {
			m[op.Key] = string(op.Value)
		}
	}
}

func (m model) commit(t testing.TB, s *Store, ops ...Op) {
	t.Helper()
	check(t, s.Commit(t.Context(), ops))
	m.apply(ops)
}

type scanner interface {
	Scan(context.Context, Range, func(string, []byte) bool) error
}

func (m model) compare(t testing.TB, s scanner, r Range) {
	t.Helper()
	want := slices.DeleteFunc(slices.Sorted(maps.Keys(m)), func(key string) bool {
		return !strings.HasPrefix(key, r.Prefix) || r.From != "" && (r.Reverse && key > r.From || !r.Reverse && key < r.From)
	})
	if r.Reverse {
		slices.Reverse(want)
	}
	if r.Limit > 0 {
		want = want[:min(r.Limit, len(want))]
	}
	var got []string
	check(t, s.Scan(t.Context(), r, func(key string, value []byte) bool {
		if got = append(got, key); value == nil || string(value) != m[key] {
			t.Errorf("%q holds %.40q, want %.40q", key, value, m[key])
		}
		return true
	}))
	if !slices.Equal(got, want) {
		t.Fatalf("scanning %#v gave %d keys, want %d:\n%.20q\n%.20q", r, len(got), len(want), got[:min(9, len(got))], want[:min(9, len(want))])
	}
}

func numbered(prefix string, n int, value string) []Op {
	ops := make([]Op, n)
	for i := range ops {
		ops[i] = Op{fmt.Sprintf("%s%06d", prefix, i), []byte(value)}
	}
	return ops
}

func randomKey(random *rand.Rand, least int) string {
	key := make([]byte, least+random.IntN(6))
	for i := range key {
		key[i] = "\x00/ab\xff"[random.IntN(5)]
	}
	return string(key)
}

func randomOps(random *rand.Rand) []Op {
	ops := make([]Op, 1+random.IntN(1<<random.IntN(9)))
	for i := range ops {
		ops[i].Key = randomKey(random, 1)
		switch n := random.IntN(100); {
		case n < 30:
		case n < 35:
			ops[i].Value = []byte{}
		case n < 37:
			ops[i].Value = bytes.Repeat([]byte{byte(i)}, boltInlineBytes+random.IntN(fenceBytes))
		default:
			ops[i].Value = strconv.AppendUint(nil, random.Uint64(), 36)
		}
	}
	return ops
}

func TestBehavesAsASortedMapThroughFlushesAndCrashes(t *testing.T) {
	onEachBackend(t, func(t *testing.T, open opener) {
		random, want := rand.New(rand.NewPCG(1, 2)), model{}
		for round := range 5 {
			s := open.must(t, []limits{eager, byHand}[round%2])
			want.compare(t, s, Range{})
			for range 12 {
				want.commit(t, s, randomOps(random)...)
				for range 5 {
					r := Range{Reverse: random.IntN(2) == 0, Limit: random.IntN(3) * random.IntN(100), From: randomKey(random, 0)}
					r.Prefix = (r.From + randomKey(random, 2))[random.IntN(2):][:random.IntN(2)]
					want.compare(t, s, r)
					key := randomKey(random, 1)
					value, err := s.Get(t.Context(), key)
					if stored, ok := want[key]; err != nil || ok != (value != nil) || stored != string(value) {
						t.Fatalf("Get(%q) = %.40q, %v; want %.40q, present %v", key, value, err, stored, ok)
					}
				}
			}
			check(t, s.Close())
		}
	})
}

func TestTakesBatchesAndValuesOfAnySize(t *testing.T) {
	onEachBackend(t, func(t *testing.T, open opener) {
		s, want := open.must(t, byHand), model{}
		huge := func(fill string) Op { return Op{"huge", bytes.Repeat([]byte(fill), 2*pieceBytes+7)} }
		for _, ops := range [][]Op{
			append(numbered("k", 6000, strings.Repeat("v", 300)), huge("a"), Op{strings.Repeat("k", MaxKey), []byte("long")}),
			{huge("b")}, {huge("b")}, {{"huge", []byte("small")}}, {huge("c")}, {{Key: "huge"}},
		} {
			want.commit(t, s, ops...)
			check(t, s.Close())
			s = open.must(t, byHand)
			want.compare(t, s, Range{Prefix: "h"})
			check(t, s.flush(t.Context(), true))
			want.compare(t, s, Range{Prefix: "h"})
		}
		want.compare(t, s, Range{})
		want.compare(t, s, Range{Reverse: true})
		if size, err := s.Size(t.Context()); err != nil || size.Used < 6000*300 || size.Capacity <= size.Used {
			t.Errorf("Size = %+v, %v", size, err)
		}
	})
}

func TestABadKeyRefusesTheWholeBatch(t *testing.T) {
	s := boltOpener(t).must(t, byHand)
	for _, key := range []string{"", strings.Repeat("k", MaxKey+1)} {
		if s.Commit(t.Context(), []Op{{"good", []byte("v")}, {key, []byte("v")}}) == nil {
			t.Errorf("a key of %d bytes was taken", len(key))
		}
	}
	model{}.compare(t, s, Range{})
}

func TestSharesNoMemoryWithItsCaller(t *testing.T) {
	s, want := boltOpener(t).must(t, byHand), model{}
	value := []byte("kept")
	want.commit(t, s, Op{"k", value})
	clear(value)
	value, err := s.Get(t.Context(), "k")
	check(t, err)
	clear(value)
	want.compare(t, s, Range{})
}

func TestReadersSeeEveryCommitThatReturned(t *testing.T) {
	onEachBackend(t, func(t *testing.T, open opener) {
		const keys, rounds = 20, 100
		s := open.must(t, eager)
		var committed atomic.Int64
		var readers sync.WaitGroup
		defer readers.Wait()
		defer committed.Store(rounds)
		check(t, s.Commit(t.Context(), numbered("k", keys, "0")))
		read := func(reverse bool) {
			for least := committed.Load(); least < rounds; least = committed.Load() {
				seen := 0
				fresh := func(_ string, value []byte) bool {
					n, _ := strconv.ParseInt(string(value), 10, 64)
					seen++
					return value != nil && n >= least
				}
				value, err := s.Get(t.Context(), "k000007")
				if !fresh("", value) || err != nil {
					t.Errorf("after commit %d, Get gave %q, %v", least, value, err)
				}
				if err := s.Scan(t.Context(), Range{Reverse: reverse}, fresh); err != nil || seen != keys+1 {
					t.Errorf("after commit %d, a scan saw %d fresh keys, %v", least, seen-1, err)
				}
			}
		}
		readers.Go(func() { read(false) })
		readers.Go(func() { read(true) })
		for round := range int64(rounds) {
			check(t, s.Commit(t.Context(), numbered("k", keys, strconv.FormatInt(round, 10))))
			committed.Store(round)
		}
	})
}

func journalIsEmpty(t *testing.T, s *Store) bool {
	p, err := s.backend.page(t.Context(), journal, span{}, 1)
	check(t, err)
	return len(p.ops) == 0
}

func TestASnapshotStandsStillWhileCommitsGoOn(t *testing.T) {
	onEachBackend(t, func(t *testing.T, open opener) {
		s, random, want := open.must(t, eager), rand.New(rand.NewPCG(3, 4)), model{}
		for range 30 {
			want.commit(t, s, randomOps(random)...)
		}
		snapshot, then := s.Snapshot(), maps.Clone(want)
		for range 30 {
			want.commit(t, s, randomOps(random)...)
		}
		then.compare(t, snapshot, Range{})
		want.compare(t, s, Range{})
		snapshot.Close()
		testenv.Eventually(t, "the journal to be written out", func() bool { return journalIsEmpty(t, s) })
		want.compare(t, s, Range{})
	})
}

func TestASnapshotThatIsKeptTooLongExpires(t *testing.T) {
	l := eager
	l.snapshotBytes = 10 << 10
	s := boltOpener(t).must(t, l)
	snapshot := s.Snapshot()
	defer snapshot.Close()
	check(t, s.Commit(t.Context(), numbered("k", 1000, "0123456789")))
	testenv.Eventually(t, "the journal to be written out", func() bool { return journalIsEmpty(t, s) })
	wantError(t, snapshot.Scan(t.Context(), Range{}, func(string, []byte) bool { return true }), ErrSnapshotExpired)
}

var errBroken = errors.New("broken on purpose")

// failing lets a number of ops into the records, and then fails.
type failing struct {
	backend
	allow atomic.Int64
}

func (f *failing) apply(ctx context.Context, in space, ops []Op) error {
	if in == journal {
		return f.backend.apply(ctx, in, ops)
	}
	if left := f.allow.Add(-int64(len(ops))); left < 0 {
		return errors.Join(errBroken, f.backend.apply(ctx, in, ops[:max(0, len(ops)+int(left))]))
	}
	return f.backend.apply(ctx, in, ops)
}

func (f *failing) trimJournal(ctx context.Context, below string) error {
	if f.allow.Add(-1) < 0 {
		return errBroken
	}
	return f.backend.trimJournal(ctx, below)
}

func TestAFlushCutShortAnywhereLosesNothing(t *testing.T) {
	onEachBackend(t, func(t *testing.T, open opener) {
		const keys = chunkOps + 100
		want := model{}
		for _, allow := range []int64{0, 1, chunkOps, chunkOps + 50, keys} {
			s := open.must(t, byHand)
			want.compare(t, s, Range{})
			broken := &failing{backend: s.backend}
			broken.allow.Store(allow)
			s.backend = broken
			want.commit(t, s, numbered("k", keys, strconv.FormatInt(allow, 10))...)
			wantError(t, s.flush(t.Context(), true), errBroken)
			want.commit(t, s, Op{Key: "k000000"}, Op{"k000001", []byte("later")})
			want.compare(t, s, Range{})
			check(t, s.Close())
		}
		want.compare(t, open.must(t, byHand), Range{})
	})
}

func TestMemoryIsBoundedWhenTheFlusherIsStuck(t *testing.T) {
	file, err := openBoltFile(filepath.Join(t.TempDir(), "rm.db"))
	check(t, err)
	check(t, boltBackend{file}.prepare())
	broken, want := &failing{backend: boltBackend{file}}, model{}
	s := opener(func(l limits) (*Store, error) { return open(t.Context(), broken, l) }).must(t, eager)
	for i := 0; err == nil; i++ {
		if i == 1000 {
			t.Fatal("commits were never held back")
		}
		ops := numbered(strconv.Itoa(i), 100, "0123456789")
		if err = s.Commit(t.Context(), ops); err == nil {
			want.apply(ops)
		}
	}
	wantError(t, err, errBroken)
	broken.allow.Store(1 << 40)
	testenv.Eventually(t, "commits to be taken again", func() bool { return s.Commit(t.Context(), []Op{{Key: "absent"}}) == nil })
	want.compare(t, s, Range{})
}

func TestAGapInTheJournalIsDamage(t *testing.T) {
	onEachBackend(t, func(t *testing.T, open opener) {
		s := open.must(t, byHand)
		for range 3 {
			check(t, s.Commit(t.Context(), numbered("k", 1, "v")))
		}
		check(t, s.backend.apply(t.Context(), journal, []Op{{Key: entryKey(1)}}))
		check(t, s.Close())
		_, err := open(byHand)
		wantError(t, err, ErrDamaged)
	})
}

func TestAClosedStoreSaysSo(t *testing.T) {
	s := boltOpener(t).must(t, byHand)
	check(t, s.Close())
	_, err := s.Get(t.Context(), "k")
	wantError(t, err, ErrClosed)
	wantError(t, s.Commit(t.Context(), numbered("k", 1, "v")), ErrClosed)
	wantError(t, s.Scan(t.Context(), Range{}, nil), ErrClosed)
}

func FuzzDecodeEntry(f *testing.F) {
	f.Add([]byte("\x01k\x02v\x01d\x00"))
	f.Add([]byte("\x01k\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Fuzz(func(t *testing.T, body []byte) {
		ops, _ := decodeEntry(seal(Op{Value: body}).Value)
		entry, _, err := encodeEntry(ops)
		if err != nil {
			return
		}
		same := func(a, b Op) bool {
			return a.Key == b.Key && bytes.Equal(a.Value, b.Value) && (a.Value == nil) == (b.Value == nil)
		}
		if again, ok := decodeEntry(entry); !ok || !slices.EqualFunc(ops, again, same) {
			t.Errorf("%q came back as %q", ops, again)
		}
	})
}
