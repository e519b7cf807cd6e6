package forecast_test

import (
	"testing"
	"time"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/forecast"
	"github.com/rung/rung/rmlite/sched"
)

var noon = time.Unix(1e9, 0)

func wholeNode(job uint64, user string) sched.Ask {
	return sched.Ask{Job: job, User: user, Queue: sched.DefaultQueue, Lane: lane.Work, Size: resource.Room{CPU: resource.Core}, TimeLimit: time.Hour}
}

// secondInLine is the start of ann's job 2 on one node, on which the first of an array of hers has just begun.
func secondInLine(array sched.Ask, count int, scene forecast.Scene, spent float64) forecast.Start {
	s := sched.New(sched.DefaultConfig())
	s.SetNode(sched.Node{Name: "n", Room: resource.Room{CPU: resource.Core}})
	open := []*sched.Demand{s.Open(array, noon), s.Open(wholeNode(2, "ann"), noon)}
	s.Offer(open[0], 0, count, noon)
	s.Offer(open[1], 0, 1, noon)
	s.Schedule(noon, 10)
	scene.Now, scene.Scheduler = noon, s.Snapshot(open, noon)
	return forecast.Run(scene, func() float64 { return spent })[2]
}

func endedAfter(times ...time.Duration) (recent forecast.Recent) {
	for _, ran := range times {
		recent.Ended(0, ran, time.Hour)
	}
	return recent
}

func TestAnEstimateIsGivenOnlyWhereTheTrialsAgree(t *testing.T) {
	var rival forecast.Recent
	rival.Began(wholeNode(9, "bob"), 1, noon.Add(-time.Minute))
	for name, test := range map[string]struct {
		recent forecast.Recent
		spent  float64
		want   forecast.Start
	}{
		"nothing is known but the limit": {want: forecast.Start{Place: 1, At: noon.Add(time.Hour)}},
		"tasks use half of their limits": {recent: endedAfter(30 * time.Minute), want: forecast.Start{Place: 1, At: noon.Add(30 * time.Minute)}},
		"tasks vary": {recent: endedAfter(15*time.Minute, time.Hour), want: forecast.Start{
			Place: 1, Doubt: forecast.Scattered, Soonest: noon.Add(15 * time.Minute), Latest: noon.Add(time.Hour),
		}},
		"another user may come first": {recent: rival, want: forecast.Start{
			Place: 1, Doubt: forecast.Scattered, Soonest: noon.Add(time.Hour), Latest: noon.Add(2 * time.Hour),
		}},
		"there is no time": {spent: 1, want: forecast.Start{Doubt: forecast.TooFarAhead}},
	} {
		if got := secondInLine(wholeNode(1, "ann"), 1, forecast.Scene{Recent: test.recent}, test.spent); got != test.want {
			t.Errorf("%s: got %+v, want %+v", name, got, test.want)
		}
	}
}

func TestAStagesFinishedTasksSayHowLongTheRestWillTake(t *testing.T) {
	const count, usual = 7200, time.Second / 2
	array := wholeNode(1, "ann")
	array.TimeLimit = 0
	stages := map[forecast.StageID]forecast.Stage{{Job: 1}: {Usual: usual}}
	got := secondInLine(array, count, forecast.Scene{Stages: stages}, 0)
	// The trials draw each task's time from within a tenth of the usual, and the middle trial counts.
	if wait := got.At.Sub(noon); got.Place != 2 || (wait-count*usual).Abs() > count*usual/100 {
		t.Errorf("got %+v, want place 2 and a wait of %v", got, count*usual)
	}
}
