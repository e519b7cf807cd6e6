package cluster_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/record"
)

// wantMinutes compares the core-minutes held in each hour, as a caller would be told them.
func (s *scene) wantMinutes(want ...float64) {
	s.t.Helper()
	rows := s.RecentUsage(s.now)
	for key, value := range s.store {
		if row := (&api.UsageRow{}); strings.HasPrefix(key, record.Usage) && rows[key] == nil {
			s.must(record.Decode(key, value, row))
			rows[key] = row
		}
	}
	hours := map[int64]float64{}
	for key, row := range rows {
		hours[record.UsageStart(key).Unix()] += row.Usage.GetCoreSeconds()
	}
	var got []float64
	for _, hour := range slices.Sorted(maps.Keys(hours)) {
		got = append(got, hours[hour]/60)
	}
	if !slices.Equal(got, want) {
		s.t.Errorf("the hours have %v minutes, want %v", got, want)
	}
}

func (s *scene) endAfter(a assigned, ran time.Duration) {
	s.report(&api.Report{Ended: []*api.Ended{{Id: a.Id, Result: &api.Result{Cause: api.Cause_CAUSE_EXITED, Usage: &api.Usage{WallTime: durationpb.New(ran)}}}}})
}

func sceneBeforeTheHour(t *testing.T, before time.Duration) *scene {
	s := newScene(t)
	s.pass(s.now.Truncate(time.Hour).Add(2*time.Hour-before).Sub(s.now), true)
	s.submit(&api.StageSpec{}, false)
	return s
}

func TestRunningWorkCountsOnceInTheHoursInWhichItRuns(t *testing.T) {
	s := sceneBeforeTheHour(t, 10*time.Minute)
	a := s.start()
	s.pass(5*time.Minute, true)
	s.wantMinutes(5)
	s.pass(25*time.Minute, true)
	s.wantMinutes(10, 20)
	s.restartRM()
	s.connect(a)
	s.pass(45*time.Minute, true)
	s.wantMinutes(10, 60, 5)
	s.endAfter(a, 75*time.Minute)
	s.pass(2*time.Hour, true)
	s.wantMinutes(10, 60, 5)
}

func TestAStartThatIsHeardLateStillCounts(t *testing.T) {
	s := sceneBeforeTheHour(t, 2*time.Minute)
	a, started := s.take(), timestamppb.New(s.now)
	s.pass(3*time.Minute, true)
	s.report(&api.Report{Started: []*api.Held{{Id: a.Id, StartedAt: started}}})
	s.restartRM()
	s.connect(a)
	s.report(&api.Report{Started: []*api.Held{{Id: a.Id, StartedAt: started}}})
	s.endAfter(a, 3*time.Minute)
	s.wantMinutes(2, 1)
}

func TestWorkThatEndedWhileTheRMWasDownCountsOnlyAsLongAsItRan(t *testing.T) {
	s := sceneBeforeTheHour(t, 10*time.Minute)
	a := s.start()
	s.pass(2*time.Second, true)
	s.now = s.now.Add(5 * time.Hour)
	s.restartRM()
	s.pass(2*time.Second, false)
	s.connect(a)
	s.pass(2*time.Second, true)
	s.endAfter(a, 7*time.Minute)
	s.pass(2*time.Second, true)
	s.wantMinutes(0, 7)
}
