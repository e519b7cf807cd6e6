package store

import (
	"sync"

	"github.com/google/btree"
)

const (
	fenceEvery = 128      // keys, on average
	fenceBytes = 16 << 10 // a larger value is always a fence, to bound a page's size
)

// fences is a sample of the records' keys, kept in memory and stored beside them.
//
// Whatever limit a read gives, etcd walks its index over the whole range, and to
// read in reverse it loads every value too. So a page is read between two fences
// instead, at a cost that does not grow with the store. They are only hints: a
// wrong one changes the size of a page, never what a scan yields.
type fences struct {
	mu   sync.Mutex
	keys *btree.BTreeG[Op]
}

func newFences() *fences { return &fences{keys: newTree()} }

func isFence(op Op) bool {
	return op.Value != nil && (len(op.Value) > fenceBytes || checksum(op.Key, nil)%fenceEvery == 0)
}

func (f *fences) has(key string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.keys.Has(Op{Key: key})
}

func (f *fences) set(key string, is bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if is {
		f.keys.ReplaceOrInsert(Op{Key: key})
	} else {
		f.keys.Delete(Op{Key: key})
	}
}

// cut splits off the start of a span that holds about want keys.
func (f *fences) cut(keys span, want int) (first, rest span, more bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for fence := range walk(f.keys, keys) {
		if fence.Key == keys.low {
			continue
		}
		want -= fenceEvery
		if want > 0 {
			continue
		}
		lower, upper := keys, keys
		lower.high, upper.low = fence.Key, fence.Key
		if keys.reverse {
			return upper, lower, true
		}
		return lower, upper, true
	}
	return keys, span{}, false
}
