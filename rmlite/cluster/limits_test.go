package cluster_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/cluster"
)

// stageOf is a normalized stage whose command takes so many KiB.
func stageOf(s *scene, name string, kib int) *api.StageSpec {
	stage := &api.StageSpec{Name: name, Command: []string{"true"}}
	s.must(jobspec.NormalizeStage(stage))
	for range kib {
		stage.Command = append(stage.Command, kibWord)
	}
	return stage
}

var kibWord = strings.Repeat("x", 1021) // with its tag and length

// wantRefusedAfter repeats a step, which must work so many times and then be refused with the words.
func wantRefusedAfter(t *testing.T, times int, words string, step func(i int) error) {
	t.Helper()
	for i := range times {
		if err := step(i); err != nil {
			t.Fatalf("refused after %d of %d: %v", i, times, err)
		}
	}
	if err := step(times); err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("after %d: got %v, want %q", times, err, words)
	}
}

func TestAMasterCannotGrowItsJobPastTheLimits(t *testing.T) {
	for words, c := range map[string]struct {
		kib, times int
		count      uint32
	}{
		"at most 10000 added stages": {0, 10_000, 1},
		"at most 10000000 tasks":     {0, 9, 1_000_000},
		"at most 32MiB":              {500, 65, 1},
	} {
		s := newScene(t)
		job := s.submit(&api.StageSpec{Master: true}, false)
		wantRefusedAfter(t, c.times, words, func(i int) error {
			stage := stageOf(s, fmt.Sprint("s", i), c.kib)
			stage.Count = c.count
			_, err := s.AddStage(job, stage, s.now)
			return err
		})
	}
}

func TestOneUsersUnfinishedJobsHoldBoundedMemory(t *testing.T) {
	const words = "would pass the limit of 512MiB"
	s := newScene(t)
	master := s.submit(&api.StageSpec{Master: true}, false)
	var last uint64
	submit := func(user string) error {
		reply, err := s.Submit(cluster.Submission{User: user, Spec: &api.JobSpec{Stages: []*api.StageSpec{stageOf(s, "main", 500)}}}, s.now)
		last = max(last, reply.GetJob())
		return err
	}
	add := func(i int) error {
		_, err := s.AddStage(master, stageOf(s, fmt.Sprint("s", i), 500), s.now)
		return err
	}
	wantRefusedAfter(t, 512*1024/500, words, func(int) error { return submit("ada") })
	s.must(s.Cancel(last, "", "ada", s.now))
	wantRefusedAfter(t, 1, words, add)
	wantRefusedAfter(t, 0, words, func(int) error { return submit("ada") })
	s.must(submit("bob"))
}
