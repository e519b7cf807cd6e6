package history

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

func TestASearchThatStopsShortGoesOnWithoutMissingAJob(t *testing.T) {
	st, err := store.OpenBolt(filepath.Join(t.TempDir(), "db"))
	check(t, err)
	defer st.Close()
	// Two of them lie on either side of where a page ends at the latest.
	const jobs = searchAtOnce + 100
	want := []uint64{jobs, 101, 100, 1}
	var ops []store.Op
	for id := uint64(1); id <= jobs; id++ {
		job := &api.Job{Id: id, User: "ada", Name: "sweep"}
		if slices.Contains(want, id) {
			job.Name = "Nightly-Report"
		}
		ops = append(ops, record.Put(record.JobKey(id), &record.Job{Summary: job}), store.Op{Key: record.ByUser("ada") + record.Number(id), Value: []byte{}})
	}
	check(t, st.Commit(t.Context(), ops))
	for _, user := range []string{"", "ada"} {
		var found []uint64
		pages := 0
		for before := uint64(math.MaxUint64); before != 0; pages++ {
			page, last, err := History{st}.Search(t.Context(), &api.ListJobsRequest{Search: "rEPORT", User: user}, before, 50)
			check(t, err)
			for _, job := range page {
				found = append(found, job.Id)
			}
			before = last.GetId()
		}
		if !slices.Equal(found, want) || user != "" && pages < 2 {
			t.Errorf("for the user %q, %d pages hold %v, want %v", user, pages, found, want)
		}
	}
}
