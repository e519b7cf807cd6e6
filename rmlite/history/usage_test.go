package history

import (
	"path/filepath"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestMergingHoursIntoDaysChangesNoSum(t *testing.T) {
	st, err := store.OpenBolt(filepath.Join(t.TempDir(), "db"))
	check(t, err)
	defer st.Close()
	h, first := History{st}, time.Date(2025, 3, 1, 0, 0, 0, 0, time.UTC)
	// Two users, in two terms, in each hour of three days.
	var ops []store.Op
	for n := range 2 * 2 * 72 {
		row := &api.UsageRow{User: []string{"ada", "bo"}[n%2], Queue: "default", Jobs: 1, Usage: &api.Usage{CoreSeconds: 2}}
		ops = append(ops, record.Put(record.UsageKey(first.Add(time.Duration(n/4)*time.Hour), 7, uint64(1+n/2%2), row), row))
	}
	check(t, st.Commit(t.Context(), ops))
	wantSum := func(since, until time.Duration, jobs uint64) {
		t.Helper()
		rows, err := h.Usage(t.Context(), &api.UsageRequest{Since: timestamppb.New(first.Add(since)), Until: timestamppb.New(first.Add(until))}, nil)
		check(t, err)
		if !slices.EqualFunc(rows, []string{"ada", "bo"}, func(row *api.UsageRow, user string) bool {
			return row.User == user && row.Jobs == jobs && row.Usage.CoreSeconds == 2*float64(jobs)
		}) {
			t.Fatalf("from %v to %v: %v, want %d jobs each", since, until, rows, jobs)
		}
	}
	wantSum(90*time.Minute, 3*time.Hour, 4)

	// A new leader starts from the beginning, and must find nothing left to do.
	for _, wantCommits := range []int{4, 0} {
		made := 0
		for from := (time.Time{}); ; {
			end, commits, err := h.MergeDay(t.Context(), from, first.Add(60*time.Hour))
			if check(t, err); end.IsZero() {
				break
			}
			for _, commit := range commits {
				check(t, st.Commit(t.Context(), commit))
				wantSum(0, 3*Day, 144)
			}
			from, made = end, made+len(commits)
		}
		if made != wantCommits {
			t.Errorf("merging took %d commits, want %d", made, wantCommits)
		}
	}
	wantSum(Day, 2*Day, 48)
	wantSum(50*time.Hour, 51*time.Hour, 2)
}
