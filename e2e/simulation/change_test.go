package simulation

import (
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/indexes"
	"github.com/rung/rung/rmlite/forecast"
)

// changeJob holds, releases or updates a job, cancels some of its tasks, or plans maintenance under it.
func (w *world) changeJob(r *request, n *node) {
	var what string
	var err error
	switch w.rng.IntN(9) {
	case 0:
		what, err = "hold", w.hold(r.job, r.User)
	case 1:
		what, err = "release", w.release(r.job)
	case 2:
		request := &api.UpdateRequest{Job: r.job, MaxRunning: new(w.rng.Uint32N(4)), Priority: new(w.rng.Int32N(3))}
		what, err = request.String(), w.update(request, false)
	case 3:
		request := &api.UpdateRequest{Job: r.job, TimeLimit: durationpb.New(time.Duration(w.rng.IntN(3)) * time.Hour), Front: new(w.chance(50))}
		what, err = request.String(), w.update(request, true)
	case 4:
		start := w.now.Add(time.Duration(w.rng.IntN(3)) * time.Second)
		drain := &api.Drain{Start: timestamppb.New(start), Deadline: timestamppb.New(start), End: timestamppb.New(start.Add(2 * time.Second))}
		_, err = w.rm.Drain([]string{n.name}, drain, false, w.now)
		what = "maintenance of " + n.name
	case 5:
		what = fmt.Sprint("forecast ", w.forecast(r.job))
	case 6:
		request := &api.UpdateRequest{Job: r.job, Queue: queues[w.rng.IntN(len(queues))].Name}
		what, err = request.String(), w.update(request, false)
	default:
		first := w.rng.Uint32N(6)
		chosen := indexes.Of(&api.IndexRange{First: first, Last: first + w.rng.Uint32N(3)})
		what, err = fmt.Sprint("cancel ", chosen), w.rm.CancelTasks(r.job, fmt.Sprint("s", w.rng.IntN(2)), chosen, r.User, w.now)
	}
	w.log(fmt.Sprint("change ", r.job, ": ", what, ": ", err))
}

// forecast looks ahead from whatever state the faults have left, and must cover each job that waits for room.
func (w *world) forecast(job uint64) bool {
	scene, _ := w.rm.Scene(w.now)
	steps := 0
	_, covered := forecast.Run(scene, func() float64 { steps++; return float64(steps) / 200 })[job]
	if w.rm.WaitsForRoom(job) && !covered {
		broken(fmt.Sprintf("job %d waits for room, and has no forecast", job))
	}
	return covered
}
