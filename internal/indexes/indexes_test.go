package indexes

import (
	"math/rand/v2"
	"testing"

	"github.com/rung/rung/api"
)

func TestASetAgreesWithAListOfItsMembers(t *testing.T) {
	const size = 40
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		var ranges []*api.IndexRange
		var member, inGap [size]bool
		for range random.IntN(6) {
			first := random.Uint32N(size)
			r := &api.IndexRange{First: first, Last: min(size-1, first+random.Uint32N(8))}
			for i := r.First; i <= r.Last; i++ {
				member[i] = true
			}
			ranges = append(ranges, r)
		}
		set, from, count := Of(ranges...), random.Uint32N(size), uint32(0)
		for begin, end := range set.Gaps(from, size) {
			for i := begin; i < end; i++ {
				inGap[i] = true
			}
		}
		for i := range uint32(size) {
			if set.Has(i) != member[i] || inGap[i] != (i >= from && !member[i]) || set.From(from).Has(i) != (i >= from && member[i]) {
				t.Fatalf("%v from %d is wrong about %d", ranges, from, i)
			}
			if i >= from && member[i] {
				count++
			}
		}
		if got := set.CountFrom(from); got != count {
			t.Fatalf("%v has %d from %d on, not %d", ranges, count, from, got)
		}
	}
}

func TestParse(t *testing.T) {
	if set, err := Parse("10-19, 3,4,12"); err != nil || len(set) != 2 || set.CountFrom(0) != 12 {
		t.Errorf("got %v, %v", set, err)
	}
	for _, bad := range []string{"", "3,", "5-3", "-1", "1-", "x", "1-2-3", "4294967296"} {
		if _, err := Parse(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
