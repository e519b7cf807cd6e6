package agent

import (
	"fmt"
	"slices"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/lane"
)

// A task that found its job's directory empty would not know that files are missing, and might succeed with a part of
// the data. So a directory that has been used is not replaced: tasks wait for its disk, and fail if it is gone.

const placeMark = "@"

// takesEmptyJobDir is true of a cleanup, which must not wait, and of MapReduce, which runs a map again if its output
// cannot be fetched.
func (t *attempt) takesEmptyJobDir() bool {
	command := t.stage().GetCommand()
	return t.note.Lane == lane.Cleanup || len(command) > 1 && command[1] == api.YARNContainer
}

// choosePlace needs the lock.
func (a *Agent) choosePlace(t *attempt, d *jobDir) (*jobDirPlace, error) {
	if len(d.places) == 0 {
		return d.addPlace(t.on), nil
	}
	switch place := d.places[len(d.places)-1]; {
	case a.disks.usable(place.on, t.note.Lane):
		return place, nil
	case d.overflow != nil:
		return place, nil // It has filled its disk, and the cleanup may have come to read it or to shrink it.
	case t.takesEmptyJobDir(), place.users == 0 && !place.given.Load():
		return d.addPlace(t.on), nil
	case slices.Contains(a.disks.offered, place.on):
		return nil, &fault{api.Cause_CAUSE_NO_SPACE, fmt.Sprintf(
			"the job's directory is on the node's disk %s, which is left out; the task waits for that disk, or for another node", place.on.dir)}
	default:
		return nil, place.lost()
	}
}

// addPlace needs the lock.
func (d *jobDir) addPlace(on *workDisk) *jobDirPlace {
	place := &jobDirPlace{of: d, name: d.id.Key(), on: on}
	if len(d.places) > 0 {
		place.name += fmt.Sprintf("%s%06d", placeMark, len(d.places))
	}
	d.places = append(d.places, place)
	return place
}

func (place *jobDirPlace) lost() error {
	return badJob(fmt.Sprintf("the job's directory was lost with the node's disk %s; `rung retry` fills a new one", place.on.dir))
}
