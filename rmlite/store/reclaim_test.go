package store

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/internal/testenv"
)

func TestReclaimMakesTheSizeShowWhatWasDeleted(t *testing.T) {
	const keys, each = 200, 20 << 10
	onEachBackend(t, func(t *testing.T, open opener) {
		s := open.must(t, byHand)
		ops := numbered("k", keys, strings.Repeat("v", each))
		for _, left := range []int{keys, keys / 2, keys / 10} {
			for i := left; i < keys; i++ {
				ops[i].Value = nil
			}
			check(t, s.Commit(t.Context(), ops))
			testenv.Eventually(t, fmt.Sprint("the size of ", left, " keys"), func() bool {
				check(t, s.Reclaim(t.Context()))
				size, err := s.Size(t.Context())
				check(t, err)
				return int(size.Used) >= left*each && int(size.Used) <= left*each*3/2+200<<10
			})
		}
	})
}

func TestReclaimWaitsForASnapshot(t *testing.T) {
	s := boltOpener(t).must(t, byHand)
	snapshot := s.Snapshot()
	check(t, s.Commit(t.Context(), numbered("k", 1, "v")))
	brief, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	wantError(t, s.Reclaim(brief), context.DeadlineExceeded)
	snapshot.Close()
	check(t, s.Reclaim(t.Context()))
}
