package cluster

import "github.com/rung/rung/api"

// kind says how a stage's tasks relate to each other and to their job. It is derived once, when the job is admitted,
// and nothing else in this package reads the flags that it comes from.
type kind int

const (
	// array is tasks that start, fail and are retried each by itself.
	array kind = iota
	// attachedTask is one task whose streams a client holds.
	attachedTask
	// gang is tasks that start together, and fail or start again as one.
	gang
	// ledGang is a gang that ends when its task 0 does.
	ledGang
	// attachedGang is a gang of one, whose streams a client holds.
	attachedGang
	// service is tasks that are started again whenever they end.
	service
	// serviceGang is a service whose tasks are a gang.
	serviceGang
	// master is one task that adds stages to its job.
	master
	// remoteMaster stands for a master that is the job's client. It has no task, and so holds no room.
	remoteMaster
	// onDemand is tasks for which a master is allocated room first, and gives the command later. See ondemand.go.
	onDemand
)

func kindOf(job *api.JobSpec, part api.StageKind, spec *api.StageSpec) kind {
	attached := job.GetAttached() && part == api.StageKind_STAGE_KIND_WORK
	switch {
	case spec.OnDemand:
		return onDemand
	case spec.Master && attached:
		return remoteMaster
	case spec.Master:
		return master
	case spec.Service && spec.Gang:
		return serviceGang
	case spec.Service:
		return service
	case spec.Gang && attached:
		return attachedGang
	case spec.Gang && spec.Leader:
		return ledGang
	case spec.Gang:
		return gang
	case attached:
		return attachedTask
	}
	return array
}

func (k kind) isGang() bool {
	return k == gang || k == ledGang || k == attachedGang || k == serviceGang
}

func (k kind) isService() bool { return k == service || k == serviceGang }

// isAttached reports whether a client holds the task's streams.
func (k kind) isAttached() bool { return k == attachedTask || k == attachedGang }

// keepsTasks reports whether a task that has ended stays in memory, because it may yet run again or its master has
// yet to hear of it.
func (k kind) keepsTasks() bool { return k.isGang() || k.isService() || k == onDemand }

// staysOpen reports whether the stage goes on when it has no task left, until it is stopped.
func (k kind) staysOpen() bool { return k.isService() || k == remoteMaster || k == onDemand }

// actsAsJob reports whether the tasks need a token and the job's secret, to reach each other or to add stages.
func (k kind) actsAsJob() bool { return k != array && k != attachedTask }

// afterMoving ends the reason of an attempt that the RM stops in order to have its room.
func (k kind) afterMoving() string {
	if k == onDemand {
		return "; its master decides whether it runs again"
	}
	return "; it will run again"
}
