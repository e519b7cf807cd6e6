package agent

import (
	"fmt"
	"slices"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/health"
)

// probePatience bounds what a look at its disk adds to the end of a failed task.
const probePatience = time.Second

// blameDisk makes a failure neither the task's nor the node's, if a work disk that the task used is at fault.
// It must come while the task's files are still there.
func (a *Agent) blameDisk(t *attempt, end *api.Ended) {
	result := end.GetResult()
	mayBeTheDisk := []api.Cause{api.Cause_CAUSE_EXITED, api.Cause_CAUSE_BAD_JOB, api.Cause_CAUSE_NODE_FAULT}
	if result.Succeeded() || !slices.Contains(mayBeTheDisk, result.GetCause()) {
		return
	}
	for _, d := range slices.Compact([]*workDisk{t.on, t.jobDirOn}) {
		if d == nil || d == a.disks.home {
			continue
		}
		answer := make(chan string, 1)
		go func() { answer <- faultOf(d, t) }()
		select {
		case fault := <-answer:
			if fault != "" {
				d.blamed.Store(true)
				a.disks.checkNow()
				result.Cause = api.Cause_CAUSE_LOST
				if end.GetStartedAt() == nil {
					result.Cause = api.Cause_CAUSE_NO_SPACE
				}
				result.Reason = clip(fmt.Sprintf("the node's disk %s %s: %s", d.dir, fault, result.Reason), maxReason)
				return
			}
		case <-time.After(probePatience):
		}
	}
}

// faultOf says what is wrong with a disk, unless that is nothing or the task's own doing. It may hang.
func faultOf(d *workDisk, t *attempt) string {
	err := health.TryWrite(d.own)
	if err != nil && !health.IsFull(err) {
		return fmt.Sprintf("refuses writes (%v)", err)
	}
	// Root may still write where a task cannot.
	free, floor := spaceOf(d.dir)
	if err == nil && free >= floor {
		return ""
	}
	if t.process != nil && d == t.on {
		if used, _ := t.process.DiskUsage(); used > floor {
			return ""
		}
	}
	return "is full"
}
