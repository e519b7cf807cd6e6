package slurm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rung/rung/api"
)

// A state is one of Slurm's, in the order in which squeue sorts them.
type state int

const (
	pending state = iota
	running
	completed
	cancelled
	failed
	timeout
	nodeFail
	outOfMemory
	// never stands for the states that no job of Rung's is ever in.
	never
)

var stateWords = [...]struct{ long, short, reason string }{
	pending: {"PENDING", "PD", "None"}, running: {"RUNNING", "R", "None"}, completed: {"COMPLETED", "CD", "None"},
	cancelled: {"CANCELLED", "CA", "None"}, failed: {"FAILED", "F", "NonZeroExitCode"}, timeout: {"TIMEOUT", "TO", "TimeLimit"},
	nodeFail: {"NODE_FAIL", "NF", "NodeDown"}, outOfMemory: {"OUT_OF_MEMORY", "OOM", "OutOfMemory"},
}

const neverWords = `BF BOOT_FAIL CF CONFIGURING CG COMPLETING DL DEADLINE PR PREEMPTED RD RESV_DEL_HOLD RF REQUEUE_FED RH REQUEUE_HOLD
	RQ REQUEUED RS RESIZING RV REVOKED SI SIGNALING SE SPECIAL_EXIT SO STAGE_OUT ST STOPPED S SUSPENDED`

func (s state) String() string { return stateWords[s].long }
func (s state) short() string  { return stateWords[s].short }
func (s state) reason() string { return stateWords[s].reason }
func (s state) ended() bool    { return s > running && s < never }

func stateOf(own api.State) state {
	switch own {
	case api.State_STATE_RUNNING:
		return running
	case api.State_STATE_SUCCEEDED:
		return completed
	case api.State_STATE_CANCELLED:
		return cancelled
	case api.State_STATE_FAILED:
		return failed
	default:
		return pending
	}
}

func failedBy(cause api.Cause) state {
	switch cause {
	case api.Cause_CAUSE_TIME_LIMIT:
		return timeout
	case api.Cause_CAUSE_OUT_OF_MEMORY:
		return outOfMemory
	case api.Cause_CAUSE_LOST, api.Cause_CAUSE_NODE_FAULT:
		return nodeFail
	default:
		return failed
	}
}

func parseStates(text string) (states []state, err error) {
	for _, word := range list(strings.ToUpper(text)) {
		before := len(states)
		for s, words := range stateWords {
			if word == "ALL" || word == words.long || word == words.short {
				states = append(states, state(s))
			}
		}
		if slices.Contains(strings.Fields(neverWords), word) {
			states = append(states, never)
		}
		if len(states) == before {
			return nil, fmt.Errorf("invalid job state %.40q; write PENDING, RUNNING, COMPLETED or the like", word)
		}
	}
	return states, nil
}
