package store

import (
	"context"
	"fmt"
	"strconv"
)

// formatVersion names the layout of both backends and of the journal's entries.
const formatVersion = 1

// space is one of a backend's separate sets of keys.
type space string

const (
	journal space = "journal"
	records space = "records"
)

// backend is ordered, durable storage. Each space has one writer at a time.
// The values that it returns belong to the caller.
type backend interface {
	// apply writes ops, whose keys differ, in order. If it fails, any prefix
	// of them may have been written, but never part of a value.
	apply(ctx context.Context, in space, ops []Op) error
	// trimJournal deletes the entries below a key, oldest first. It may be
	// called while the journal is being written.
	trimJournal(ctx context.Context, below string) error
	// get returns a record, or nil if it is absent.
	get(ctx context.Context, key string) ([]byte, error)
	// page reads the first keys of a span, about as many as are wanted.
	page(ctx context.Context, in space, keys span, want int) (page, error)
	size(ctx context.Context) (Size, error)
	// reclaim frees the room of what has been deleted or overwritten.
	reclaim(ctx context.Context) error
	close() error
}

// page holds every key between the start of a span and the start of rest. It
// may be empty without being the last.
type page struct {
	ops  []Op
	rest span
	more bool
}

// span is the keys from low up to but not including high. An empty high is no
// bound.
type span struct {
	low, high string
	reverse   bool
}

func (s span) holds(key string) bool { return key >= s.low && (s.high == "" || key < s.high) }

func (s span) empty() bool { return !s.holds(s.low) }

// before reports whether a is visited before b.
func (s span) before(a, b string) bool {
	if s.reverse {
		return a > b
	}
	return a < b
}

// after returns what is left of the span once key has been visited.
func (s span) after(key string) span {
	if s.reverse {
		s.high = key
	} else {
		s.low = key + "\x00"
	}
	return s
}

// prefixEnd returns the first key past all that start with prefix, or "" if
// there is none.
func prefixEnd(prefix string) string {
	end := []byte(prefix)
	for i := len(end) - 1; i >= 0; i-- {
		if end[i] < 0xff {
			end[i]++
			return string(end[:i+1])
		}
	}
	return ""
}

// checkFormat refuses a stored version that this build cannot read.
func checkFormat(where string, stored []byte) error {
	version, err := strconv.Atoi(string(stored))
	switch {
	case err != nil || version < 1:
		return fmt.Errorf("%s holds data with no format version of Rung's: it is damaged or another program's; choose another place, or restore a backup", where)
	case version > formatVersion:
		return fmt.Errorf("%s has format %d, and this build reads up to %d: run the newer rungd that wrote it", where, version, formatVersion)
	}
	return nil
}

func damaged(cause string) error {
	return fmt.Errorf("%w: %s; restore it from a backup", ErrDamaged, cause)
}
