package jobspec

import "github.com/rung/rung/api"

// CheckUpdate holds the new values for a job to the limits that a new job has.
func CheckUpdate(request *api.UpdateRequest) error {
	c := newChecker()
	if request.TimeLimit.AsDuration() != 0 {
		checkDuration(c, "time", request.TimeLimit, MaxTimeLimit)
	}
	inRange(c, "priority", request.GetPriority(), -MaxPriority, MaxPriority)
	inRange(c, "max_running", request.GetMaxRunning(), 0, MaxTasks)
	c.refuse(request.Stage != "" && request.TimeLimit == nil && request.MaxRunning == nil, "stage",
		"only the time limit and max_running belong to a stage; give one of them, or name no stage")
	return c.err()
}
