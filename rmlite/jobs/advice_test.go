package jobs

import (
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
)

func TestAdviceFollowsWhatTheWholeWorkUsed(t *testing.T) {
	const succeeded, failed = api.State_STATE_SUCCEEDED, api.State_STATE_FAILED
	used := func(wall, cpu, throttled time.Duration, peak resource.Bytes) *api.Usage {
		return &api.Usage{WallTime: durationpb.New(wall), CpuTime: durationpb.New(cpu), ThrottledTime: durationpb.New(throttled), PeakMemoryBytes: int64(peak)}
	}
	for name, row := range map[string]struct {
		stage *api.Stage
		want  resource.Room
	}{
		"too much":       {&api.Stage{State: succeeded, Usage: used(time.Minute, time.Minute, 0, 300*resource.MiB)}, resource.Room{CPU: 2 * resource.Core, Memory: 512 * resource.MiB}},
		"about right":    {&api.Stage{State: succeeded, Usage: used(time.Minute, 3*time.Minute, 0, 2*resource.GiB)}, resource.Room{}},
		"throttled":      {&api.Stage{State: succeeded, Usage: used(time.Minute, 4*time.Minute, time.Minute, 2*resource.GiB)}, resource.Room{CPU: 8 * resource.Core, Memory: 4 * resource.GiB}},
		"too brief":      {&api.Stage{State: succeeded, Usage: used(time.Millisecond, 0, 0, resource.MiB)}, resource.Room{}},
		"failed early":   {&api.Stage{State: failed, Usage: used(time.Minute, 0, 0, resource.MiB)}, resource.Room{}},
		"ran out of RAM": {&api.Stage{State: failed, Failures: []*api.Failure{{Cause: api.Cause_CAUSE_OUT_OF_MEMORY}}}, resource.Room{CPU: 4 * resource.Core, Memory: 8 * resource.GiB}},
	} {
		row.stage.Size = api.NewRoom(resource.Room{CPU: 4 * resource.Core, Memory: 4 * resource.GiB})
		var got resource.Room
		if advice := advise(&api.Job{State: row.stage.State, Stages: []*api.Stage{row.stage}}); len(advice) > 0 {
			got = advice[0].Size.Value()
		}
		if got != row.want {
			t.Errorf("%s: got %v, want %v", name, got, row.want)
		}
	}
}
