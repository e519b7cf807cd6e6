package agent

import (
	"context"
	"errors"
	"math"

	"github.com/rung/rung/agent/diskspace"
	"github.com/rung/rung/api"
	"github.com/rung/rung/health"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// taskHeadroom is the space that the caches leave free for tasks: what those could write before the next sample.
const taskHeadroom = 2 * fastestWrite

// claimer returns a func that claims disk space for an attempt's next fetch. The func may be called after the attempt
// has ended, since the pull of an image goes on for others.
func (a *Agent) claimer(t *attempt, on *workDisk) func() *diskspace.Claim {
	measure, beside := func() diskspace.Space { return a.spaceFor(on, t.note.Lane) }, t.fetched
	if on != a.disks.home {
		beside = 0
	}
	return func() *diskspace.Claim { return on.space.Claim(measure, beside) }
}

// spaceFor leaves free what the node needs to stay healthy. A cleanup may take that too, since it must not wait for work.
func (a *Agent) spaceFor(on *workDisk, l lane.Lane) diskspace.Space {
	disk := health.MeasureDisk(on.dir)
	if !disk.Known() { // The write will tell, and the health checks.
		return diskspace.Space{Most: math.MaxInt64, Free: math.MaxInt64}
	}
	var floor resource.Bytes
	if l != lane.Cleanup {
		floor = a.opened.Health.Disk.Floor(disk)
	}
	return diskspace.Space{Most: disk.Size - floor, Free: disk.Free - floor}
}

func (a *Agent) freeCaches(ctx context.Context, want resource.Bytes) {
	freed := a.files.Free(ctx, want)
	if freed > 0 {
		a.host.EndIdle()
	}
	if freed < want {
		a.images.Free()
	}
}

// measureHeadroom returns how far the free space is below taskHeadroom, and sets lowOnSpace if it is.
func (a *Agent) measureHeadroom() resource.Bytes {
	lack := taskHeadroom - a.spaceFor(a.disks.home, lane.Work).Free
	a.lowOnSpace.Store(lack > 0)
	return lack
}

// makeWay removes idle files and images from a disk on which tasks may need their space.
func (a *Agent) makeWay() {
	if lack := a.measureHeadroom(); lack > 0 {
		a.freeCaches(a.ctx, lack)
	}
}

// shortage makes a fault of a claim that was refused, and is nil for any other error.
func (a *Agent) shortage(t *attempt, err error) error {
	short, ok := errors.AsType[*diskspace.Shortage](err)
	switch {
	case !ok:
		return nil
	// On a node that holds nothing else, no wait would help.
	case short.Never || !short.Contested && a.files.Size() <= t.fetched && len(a.running()) == 0:
		return &fault{api.Cause_CAUSE_TOO_LARGE, short.Error() +
			"; keep large data on a shared file system, or choose larger nodes with --node or --constraint"}
	default:
		return &fault{api.Cause_CAUSE_NO_SPACE, short.Error() + " just now; the task waits for others to end"}
	}
}
