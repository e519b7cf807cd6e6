package e2e

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/rung/rung/internal/testenv"
)

// wantForecast waits for a job's place in line and its expected wait, since the RM may answer from an earlier forecast.
// A wait of 0 stands for none.
func (f *farm) wantForecast(job string, place int, wait time.Duration) {
	f.T.Helper()
	testenv.Eventually(f.T, "the forecast of job "+job, func() bool { return f.forecasts(job, place, wait) })
}

func (f *farm) forecasts(job string, place int, wait time.Duration) bool {
	f.T.Helper()
	var why struct {
		Place int
		Start time.Time `json:"expected_start"`
	}
	if err := json.Unmarshal([]byte(f.Must("why", "--json", job)), &why); err != nil {
		f.T.Fatal(err)
	}
	return why.Place == place && why.Start.IsZero() == (wait == 0) && (wait == 0 || (time.Until(why.Start)-wait).Abs() < min(5*time.Minute, wait/12))
}

func TestWhyGivesThePlaceInLineAndAnEstimateOrSaysThatItCannot(t *testing.T) {
	f := newFarm(t, 1, scheduledBy(""))
	running := hold(f.Cluster, 4)
	f.WaitRunning(running, 4)
	first := f.Submit(f.WriteFile("job.yaml", "stages: [{name: a, command: sleep 3600, cpu: 4, time: 2h}, {name: b, command: x, cpu: 4, time: 3h}]"))
	second := hold(f.Cluster, 1, "--cpu", "4", "--time", "1h")
	f.wantForecast(second, 2, 0)
	shows(f.Cluster, "cannot tell when it will start: it waits for tasks that have no time limit", "why", second)

	f.Must("update", running, "--time", "1h")
	f.wantForecast(first, 1, time.Hour)
	f.wantForecast(second, 2, 6*time.Hour)
	shows(f.Cluster, "it is number 2 in line", "why", second)

	// Its first stage would not end before the maintenance, and the other job would.
	f.Must("drain", "--all", "--at", "150m", "--for", "10h")
	f.wantForecast(second, 1, time.Hour)
	f.wantForecast(first, 2, 150*time.Minute+10*time.Hour)
}

func TestAStagesFinishedTasksGiveAnEstimate(t *testing.T) {
	f := newFarm(t, 1, scheduledBy(""))
	array := f.Submit("--count", "1200", "--cpu", "4", "--", "sleep", "0.5")
	next := hold(f.Cluster, 1, "--cpu", "4")
	f.nthStart(2)
	rm := f.Client()
	// That is ten minutes, or more if the host is slow.
	testenv.Eventually(t, "the forecast to follow the tasks' mean time", func() bool {
		job, err := rm.Job(t.Context(), 1)
		if err != nil {
			t.Fatal(err)
		}
		mean := job.Usage.GetWallTime().AsDuration() / time.Duration(job.Tasks.Succeeded)
		return mean >= time.Second/2 && f.forecasts(next, 2, time.Duration(job.Tasks.Pending)*mean)
	})
	shows(f.Cluster, "its next task is first in line", "why", array)
}

func TestAnAdminMovesAJobToTheFront(t *testing.T) {
	f := newFarm(t, 1, scheduledBy(""))
	ann, bob := f.Login("ann"), f.Login("bob")
	running := hold(ann, 4)
	f.WaitRunning(running, 4)
	// Bob holds nothing and his task is small, so he would get the first room that comes free.
	small, large := hold(bob, 1), hold(ann, 1, "--cpu", "2")
	f.Must("update", large, "--front")
	shows(ann, "Moved to the front", "status", large)
	ann.Must("cancel", "--wait", running, "--index", "0")
	ann.Must("cancel", "--wait", running, "--index", "1")
	if started := f.nthStart(4); started != large {
		t.Errorf("job %s started before the one at the front", started)
	}
	ann.Must("cancel", running, "--index", "2")
	f.WaitRunning(small, 1)
}
