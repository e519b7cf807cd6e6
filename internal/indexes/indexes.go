// Package indexes holds sets of task indexes as ranges, so that a set of millions is as small as one of a few.
package indexes

import (
	"cmp"
	"fmt"
	"slices"
	"sort"
	"strconv"
	"strings"

	"github.com/rung/rung/api"
)

// Set is ranges in order, with a gap between each and the next.
type Set []*api.IndexRange

// Of returns the indexes that are in any of the ranges, which it leaves as they are.
func Of(ranges ...*api.IndexRange) (set Set) {
	byFirst := func(a, b *api.IndexRange) int { return cmp.Compare(a.GetFirst(), b.GetFirst()) }
	for _, r := range slices.SortedFunc(slices.Values(ranges), byFirst) {
		if last := len(set) - 1; last >= 0 && uint64(r.GetFirst()) <= uint64(set[last].Last)+1 {
			set[last].Last = max(set[last].Last, r.GetLast())
		} else {
			set = append(set, &api.IndexRange{First: r.GetFirst(), Last: r.GetLast()})
		}
	}
	return set
}

// Parse reads a list such as 3,7,10-19.
func Parse(text string) (Set, error) {
	var ranges []*api.IndexRange
	for part := range strings.SplitSeq(text, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 32)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 32)
		if firstErr != nil || lastErr != nil || last < first {
			return nil, fmt.Errorf("cannot read %.60q as the indexes of tasks; write them like 3 or 3,7,10-19", part)
		}
		ranges = append(ranges, &api.IndexRange{First: uint32(first), Last: uint32(last)})
	}
	return Of(ranges...), nil
}

// from returns the ranges that end at an index or after it.
func (s Set) from(index uint32) Set {
	return s[sort.Search(len(s), func(i int) bool { return s[i].Last >= index }):]
}

// Has reports whether the index is in the set.
func (s Set) Has(index uint32) bool { return s.NextOutside(index) != index }

// NextOutside returns the first index from this one on that is not in the set.
func (s Set) NextOutside(index uint32) uint32 {
	if rest := s.from(index); len(rest) > 0 && rest[0].First <= index {
		return rest[0].Last + 1
	}
	return index
}

// NextInside returns the first index from this one on that is in the set, if there is one.
func (s Set) NextInside(index uint32) (next uint32, found bool) {
	if rest := s.from(index); len(rest) > 0 {
		return max(index, rest[0].First), true
	}
	return 0, false
}

// From returns the part of the set from an index on.
func (s Set) From(index uint32) Set {
	rest := Of(s.from(index)...)
	if len(rest) > 0 {
		rest[0].First = max(rest[0].First, index)
	}
	return rest
}

// CountFrom is how many indexes of the set are that one or higher.
func (s Set) CountFrom(index uint32) (count uint32) {
	for _, r := range s.from(index) {
		count += r.Last - max(r.First, index) + 1
	}
	return count
}

// Gaps yields each run of indexes, from one up to but not including another, that are not in the set.
func (s Set) Gaps(from, to uint32) func(yield func(from, to uint32) bool) {
	return func(yield func(from, to uint32) bool) {
		for at := s.NextOutside(from); at < to; {
			end := to
			if next, found := s.NextInside(at); found {
				end = min(to, next)
			}
			if !yield(at, end) {
				return
			}
			at = s.NextOutside(end)
		}
	}
}
