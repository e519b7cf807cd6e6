package simulation

// A hardCase is something that the checks are there for. A run of many seeds must meet each.
type hardCase int

const (
	besideALostOne hardCase = iota
	besideAPausedOne
	wentOn
	takenUp
	outlivedCutOff
	givenUpForGood
	containersStarted
	containersLost
	roomUnused
	roomOutlivedRM
	besideHeldRoom
	mastersDone
	besideAnAdoptedClaim
	heldGPUsFailed
	foundNoDisk
	lostWithDisk
	jobDirsRemoved
	holdOutlivedRM
	placedUnderNewLimit
	retimed
	jobsMoved
	hardCases
)

var hardCaseNames = [hardCases]string{
	besideALostOne:       "starts beside a lost attempt",
	besideAPausedOne:     "starts beside a paused attempt",
	wentOn:               "paused attempts that went on",
	takenUp:              "lost attempts that were taken up again",
	outlivedCutOff:       "attempts that outlived a cut-off RM",
	givenUpForGood:       "attempts given up that may not run again",
	containersStarted:    "containers that started",
	containersLost:       "containers that were lost",
	roomUnused:           "held rooms that went back unused",
	roomOutlivedRM:       "containers that started in room from an earlier leader",
	besideHeldRoom:       "starts beside held room",
	mastersDone:          "masters that saw all their containers end",
	besideAnAdoptedClaim: "starts beside GPUs or cores that an earlier agent gave out",
	heldGPUsFailed:       "GPUs that failed under a task",
	foundNoDisk:          "attempts that found no disk",
	lostWithDisk:         "attempts that were lost with their disk",
	jobDirsRemoved:       "jobs' directories that were removed",
	holdOutlivedRM:       "holds that outlived the RM",
	placedUnderNewLimit:  "attempts placed under an updated max_running",
	retimed:              "running attempts that got a new time limit",
	jobsMoved:            "jobs that moved to a queue",
}
