package cluster_test

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/cluster"
)

func TestATaskRunsOnceAndOnlyAfterItsCounterpartHasSucceeded(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		s := newScene(t)
		count := rapid.Uint32Range(2, 8).Draw(r, "count")
		array := func() *api.StageSpec {
			return &api.StageSpec{Command: []string{"true"}, Count: count, Size: &api.Room{Millicores: 500}}
		}
		first, second := s.submit(array(), false), uint64(0)
		succeeded, ran := map[uint32]bool{}, map[uint32]bool{}
		submitAt := rapid.Uint32Range(0, count-1).Draw(r, "submitted after")
		for step := uint32(0); s.ended[first] == nil || s.ended[second] == nil; step++ {
			if step == submitAt {
				spec := &api.JobSpec{Stages: []*api.StageSpec{array()}, Depends: []*api.Dependency{{Job: first, Kind: api.Dependency_KIND_TASK}}}
				s.must(jobspec.Normalize(spec))
				reply, err := s.Submit(cluster.Submission{User: "ada", RequestID: "second", Spec: spec}, s.now)
				s.must(err)
				second = reply.Job
				s.flush()
			}
			if rapid.IntRange(0, 4).Draw(r, "restart") == 0 {
				s.restartRM()
				s.connect(s.assigned...)
			}
			if len(s.assigned) == 0 {
				r.Fatalf("nothing runs: %v", s.Why(second, s.now).GetLines())
			}
			for _, a := range s.assigned {
				if a.Id.Job == second && !succeeded[a.Id.Index] {
					r.Fatalf("task %d was assigned before its counterpart had succeeded", a.Id.Index)
				}
			}
			at := rapid.IntRange(0, len(s.assigned)-1).Draw(r, "next")
			a, code := s.assigned[at], int32(0)
			s.assigned = slices.Delete(s.assigned, at, at+1)
			if a.Id.Job == second && ran[a.Id.Index] {
				r.Fatalf("task %d ran twice", a.Id.Index)
			} else if a.Id.Job == second {
				ran[a.Id.Index] = true
			} else if code = rapid.Int32Range(0, 1).Draw(r, "exit"); code == 0 {
				succeeded[a.Id.Index] = true
			}
			s.end(a, api.Cause_CAUSE_EXITED, code)
		}
		if got := s.ended[second].Tasks; fmt.Sprint(ran) != fmt.Sprint(succeeded) || got.Cancelled != count-uint32(len(ran)) {
			r.Fatalf("%v ran after %v had succeeded, and the counts are %v", ran, succeeded, got)
		}
	})
}
