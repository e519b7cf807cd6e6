// Package api is the contract between clients, the RM and agents: the protobuf messages, their generated code,
// and the few conversions that every side needs.
package api

import (
	"fmt"
	"strings"

	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// Protocol is the version of this contract. Every call states it in the metadata ProtocolKey.
const Protocol = 1

// The keys of call metadata.
const (
	ProtocolKey = "rung-protocol"
	TokenKey    = "rung-token"
	NodeKey     = "rung-node"
	CallKey     = "rung-call"
)

// DefaultSocket is where the installed RM listens, and where a task finds the RM from inside its sandbox.
const DefaultSocket = "/run/rung/rm.sock"

// RungInTask is where every task finds the rung command.
const RungInTask = "/run/rung/bin/rung"

// WorkDirInTask is where every task finds its job's files.
const WorkDirInTask = "/run/task/work"

// NoExitCode is the exit code of an attempt whose command never gave one.
const NoExitCode = -1

// NewRoom converts room for the wire.
func NewRoom(r resource.Room) *Room {
	return &Room{Millicores: int64(r.CPU), MemoryBytes: int64(r.Memory), Gpus: int64(r.GPUs), Counts: r.Counts.Map()}
}

// Value gives the room in its units. Nil is no room.
func (r *Room) Value() resource.Room {
	return resource.Room{
		CPU: resource.Millicores(r.GetMillicores()), Memory: resource.Bytes(r.GetMemoryBytes()),
		GPUs: resource.GPUs(r.GetGpus()), Counts: resource.NewCounts(r.GetCounts()),
	}
}

// Ended reports whether the state is final.
func (s State) Ended() bool { return s >= State_STATE_SUCCEEDED }

// Word is the state as people and scripts see it, such as "running".
func (s State) Word() string { return strings.ToLower(strings.TrimPrefix(s.String(), "STATE_")) }

// Word is the state as people and scripts see it, such as "ready".
func (s NodeState) Word() string {
	return strings.ToLower(strings.TrimPrefix(s.String(), "NODE_STATE_"))
}

// Word is the cause as scripts see it, such as "out_of_memory".
func (c Cause) Word() string { return strings.ToLower(strings.TrimPrefix(c.String(), "CAUSE_")) }

// Succeeded reports whether the attempt's command exited with 0 by itself.
func (r *Result) Succeeded() bool { return r.GetCause() == Cause_CAUSE_EXITED && r.GetExitCode() == 0 }

// Total is the number of tasks.
func (c *Counts) Total() uint32 {
	return c.GetPending() + c.GetRunning() + c.GetSucceeded() + c.GetFailed() + c.GetCancelled()
}

// LaneOf is the lane in which the tasks of a stage wait.
func LaneOf(kind StageKind, stage *StageSpec) lane.Lane {
	switch {
	case kind == StageKind_STAGE_KIND_CLEANUP:
		return lane.Cleanup
	case kind == StageKind_STAGE_KIND_SETUP || stage.GetMaster():
		return lane.Control
	default:
		return lane.Work
	}
}

const keyFormat = "%d-%d-%d-%d-%08x"

// Key names the attempt in a file name: JOB-STAGE-INDEX-SERIAL-CLUSTER.
func (id *AttemptID) Key() string {
	return fmt.Sprintf(keyFormat, id.GetJob(), id.GetStage(), id.GetIndex(), id.GetSerial(), id.GetCluster())
}

// ParseKey is the reverse of Key.
func ParseKey(key string) (*AttemptID, error) {
	id := &AttemptID{}
	if _, err := fmt.Sscanf(key, keyFormat, &id.Job, &id.Stage, &id.Index, &id.Serial, &id.Cluster); err != nil || id.Key() != key {
		return nil, fmt.Errorf("%q does not name an attempt", key)
	}
	return id, nil
}

// Word is the role as people and scripts see it, such as "admin".
func (r Role) Word() string { return strings.ToLower(strings.TrimPrefix(r.String(), "ROLE_")) }

// ShortIDLength is how much of a credential's id people see.
const ShortIDLength = 12

// ShortID is the start of the credential's id.
func (c *Credential) ShortID() string { return fmt.Sprintf("%.*s", ShortIDLength, c.GetId()) }
