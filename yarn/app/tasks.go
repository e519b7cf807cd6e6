package app

import (
	"fmt"
	"math"

	"github.com/rung/rung/api"
	"github.com/rung/rung/yarn/ids"
)

// MasterStage is the job's own stage. The attempts of its one task are the application's, with the same numbers.
const MasterStage = "master"

// The master's container is number 1, and the task with index 0 is the next.
const (
	masterNumber = 1
	firstNumber  = 2
)

// Job is the number of an application's job.
func Job(id ids.Application) uint64 { return uint64(max(id.Number, 0)) }

// ContainerStage names the stage that holds an attempt's containers.
func ContainerStage(attempt int32) string {
	if attempt == 1 {
		return "containers"
	}
	return fmt.Sprintf("containers-%d", attempt)
}

// MasterContainer is the container in which an attempt's master runs.
func MasterContainer(attempt ids.Attempt) ids.Container {
	return ids.Container{Attempt: attempt, Number: masterNumber}
}

// Container is the container that a task of an attempt's ContainerStage stands for.
func Container(attempt ids.Attempt, index uint32) ids.Container {
	return ids.Container{Attempt: attempt, Number: int64(index) + firstNumber}
}

// Index is the reverse of Container. It is false for the master's container.
func Index(id ids.Container) (uint32, bool) {
	index := id.Number - firstNumber
	return uint32(index), index >= 0 && index <= math.MaxUint32
}

// YARN's exit statuses for a container that did not end by itself.
const (
	ExitInvalid         = -1000
	ExitAborted         = -100
	ExitPreempted       = -102
	ExitOverMemory      = -104
	ExitStoppedByMaster = -105
)

// ExitStatus is YARN's exit status for a task's result. Any task that the RM stopped counts as preempted, because masters
// do not count preemptions as failures. The sidecar corrects this for containers that the master itself stopped.
func ExitStatus(result *api.Result) int32 {
	const killed = 128 + 9
	switch result.GetCause() {
	case api.Cause_CAUSE_EXITED:
		return result.ExitCode
	case api.Cause_CAUSE_OUT_OF_MEMORY:
		return ExitOverMemory
	case api.Cause_CAUSE_TIME_LIMIT, api.Cause_CAUSE_DISK_LIMIT:
		return killed
	case api.Cause_CAUSE_STOPPED:
		return ExitPreempted
	case api.Cause_CAUSE_LOST, api.Cause_CAUSE_NODE_FAULT, api.Cause_CAUSE_NOT_STARTED:
		return ExitAborted
	default:
		return ExitInvalid
	}
}
