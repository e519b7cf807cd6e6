package jobs

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/plural"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/forecast"
)

const (
	// A forecast takes at most forecastTime of CPU, and is followed by a rest that is forecastRest times what it took.
	// So however many users ask, forecasts take a twentieth of one core at most.
	forecastTime = time.Second
	forecastRest = 19
	// awaitRest is the longest rest that a caller waits out, in order to get a fresh forecast.
	awaitRest = 500 * time.Millisecond
)

// forecasts holds the latest forecast, which serves all jobs.
type forecasts struct {
	sync.Mutex
	starts         map[uint64]forecast.Start
	tooMany        bool
	made, restEnds time.Time
}

// forecast says when the next task of a job that waits for room will start.
func (j *Jobs) forecast(job uint64) (*api.Forecast, error) {
	asked, f := time.Now(), &j.forecasts
	f.Lock()
	defer f.Unlock()
	if rest := time.Until(f.restEnds); f.made.Before(asked) && rest < awaitRest {
		time.Sleep(rest)
		if err := j.refreshForecasts(); err != nil {
			return nil, err
		}
	}
	start, found := f.starts[job]
	view := &api.Forecast{Place: uint32(start.Place), Unknown: doubts[start.Doubt]}
	switch {
	case f.tooMany:
		view.Unknown = "too many jobs wait for the RM to work that out"
	case !found && f.made.Before(asked):
		view.Unknown = "the RM is so busy that it looks ahead only every few seconds, so ask again"
	case !found:
		return nil, nil // It has just got its room.
	case start.Doubt == forecast.Scattered:
		view.Unknown += "; " + describeTrials(start, time.Now())
	case !start.At.IsZero():
		view.Start = timestamppb.New(start.At)
	}
	return view, nil
}

func (j *Jobs) refreshForecasts() error {
	var (
		f     = &j.forecasts
		scene forecast.Scene
		ok    bool
		took  time.Duration
	)
	f.made = time.Now()
	if err := j.Loop.Do(func(c *cluster.Cluster, now time.Time) error {
		took = cpuTime(func(func() time.Duration) { scene, ok = c.Scene(now) })
		return nil
	}); err != nil {
		return err
	}
	f.starts, f.tooMany = nil, !ok
	if ok {
		took += cpuTime(func(used func() time.Duration) {
			f.starts = forecast.Run(scene, func() float64 { return float64(used()) / float64(forecastTime) })
		})
	}
	f.restEnds = time.Now().Add(forecastRest * took)
	return nil
}

var doubts = map[forecast.Doubt]string{
	forecast.BehindUnknownTasks: "it waits for tasks that have no time limit, and whose stages' finished tasks give no hint",
	forecast.TooFarAhead:        "there is too much work ahead of it to look that far",
	forecast.NoWay:              "it would not start even if all other work ended, for the reason above",
	forecast.Scattered:          "that depends on when tasks end and on which jobs come",
}

func describeTrials(start forecast.Start, now time.Time) string {
	soonest := "trials have it start " + inAbout(start.Soonest.Sub(now)) + " at the soonest"
	if start.Latest.IsZero() {
		return soonest
	}
	return soonest + ", and " + inAbout(start.Latest.Sub(now)) + " at the latest"
}

// describeForecast puts a forecast in words.
func describeForecast(view *api.Forecast, hasStarted bool, now time.Time) (lines []string) {
	subject := "it"
	if hasStarted {
		subject = "its next task"
	}
	if view.Place == 1 {
		lines = append(lines, subject+" is first in line")
	} else if view.Place > 1 {
		lines = append(lines, fmt.Sprintf("%s is number %d in line, behind %s", subject, view.Place, plural.Count(view.Place-1, "waiting job")))
	}
	if view.Start == nil {
		return append(lines, fmt.Sprintf("cannot tell when %s will start: %s", subject, view.Unknown))
	}
	return append(lines, fmt.Sprintf("%s is expected to start %s, if jobs come and tasks end as they have lately",
		subject, inAbout(view.Start.AsTime().Sub(now))))
}

// inAbout claims no more precision than an estimate has.
func inAbout(wait time.Duration) string {
	switch {
	case wait < time.Second:
		return "in a moment"
	case wait < 10*time.Minute:
		return "in about " + wait.Round(time.Second).String()
	}
	return "in about " + strings.TrimSuffix(wait.Round(time.Minute).String(), "0s")
}
