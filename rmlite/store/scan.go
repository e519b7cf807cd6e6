package store

import (
	"context"
	"iter"

	"github.com/google/btree"
)

// A scan's pages start small, since many scans stop early, and grow to maxPage.
const (
	firstPage = 64
	maxPage   = 4096
)

// Range selects the keys that start with Prefix.
type Range struct {
	Prefix string
	// From is a whole key, at which the scan starts, or just past which if it
	// is absent. With "" the scan starts at the first key, or in reverse the last.
	From    string
	Reverse bool
	// Limit is the most keys to visit. Zero is no limit.
	Limit int
}

func (r Range) span() span {
	s := span{low: r.Prefix, high: prefixEnd(r.Prefix), reverse: r.Reverse}
	switch {
	case r.From == "":
	case !r.Reverse:
		s.low = max(s.low, r.From)
	case s.high == "" || r.From < s.high:
		s.high = r.From + "\x00"
	}
	return s
}

// view is the tables as they were at one moment, oldest first, over the records.
type view struct {
	backend backend
	tables  []*btree.BTreeG[Op]
}

// view needs s.mu. A clone shares its nodes until one is written.
func (s *Store) view() view {
	v := view{backend: s.backend}
	if s.frozen != nil {
		v.tables = append(v.tables, s.frozen.ops)
	}
	v.tables = append(v.tables, s.active.ops.Clone())
	return v
}

func (v view) scan(ctx context.Context, r Range, visit func(key string, value []byte) bool) error {
	keys := r.span()
	if keys.empty() {
		return nil
	}
	var err error
	ops := v.records(ctx, keys, r.Limit, &err)
	for _, t := range v.tables {
		ops = overlay(ops, t, keys)
	}
	visited := 0
	for op := range ops {
		if err != nil {
			break
		}
		if op.Value == nil {
			continue
		}
		visited++
		if !visit(op.Key, op.Value) || visited == r.Limit {
			break
		}
	}
	return readError(err)
}

// records yields the backend's part of a span. If it fails, it sets *err and ends.
func (v view) records(ctx context.Context, keys span, limit int, err *error) iter.Seq[Op] {
	want := firstPage
	if limit > 0 {
		want = min(limit, maxPage)
	}
	return func(yield func(Op) bool) {
		for p := (page{rest: keys, more: true}); p.more; want = min(4*want, maxPage) {
			if p, *err = v.backend.page(ctx, records, p.rest, want); *err != nil {
				return
			}
			for _, op := range p.ops {
				if op.Value, *err = unseal(op.Key, op.Value); *err != nil || !yield(op) {
					return
				}
			}
		}
	}
}

// overlay merges a table's part of a span into older ops. The table wins.
func overlay(older iter.Seq[Op], t *btree.BTreeG[Op], keys span) iter.Seq[Op] {
	return func(yield func(Op) bool) {
		next, stop := iter.Pull(walk(t, keys))
		defer stop()
		newer, ok := next()
		for op := range older {
			for ; ok && keys.before(newer.Key, op.Key); newer, ok = next() {
				if !yield(newer) {
					return
				}
			}
			if hidden := ok && newer.Key == op.Key; !hidden && !yield(op) {
				return
			}
		}
		for ok && yield(newer) {
			newer, ok = next()
		}
	}
}

func walk(t *btree.BTreeG[Op], keys span) iter.Seq[Op] {
	return func(yield func(Op) bool) {
		step := func(op Op) bool { return keys.holds(op.Key) && yield(op) }
		switch {
		case !keys.reverse:
			t.AscendGreaterOrEqual(Op{Key: keys.low}, step)
		case keys.high == "":
			t.Descend(step)
		default:
			t.DescendLessOrEqual(Op{Key: keys.high}, func(op Op) bool { return op.Key == keys.high || step(op) })
		}
	}
}
