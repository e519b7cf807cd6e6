package agent

import (
	"encoding/json"

	"github.com/rung/rung/agent/allot"
	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// note is what the agent needs to know of an attempt for all its life, even once it has lost the assignment.
type note struct {
	Stage, User  string
	Lane         lane.Lane
	Size         resource.Room
	Disk, LogCap resource.Bytes
	JobDir       jobDirNote
}

func noteOf(assignment *api.Assignment, logCap resource.Bytes) note {
	stage := assignment.GetStage()
	return note{
		Stage: stage.GetName(), User: assignment.GetUser(), Lane: api.LaneOf(assignment.GetKind(), stage),
		Size: stage.GetSize().Value(), Disk: resource.Bytes(stage.GetDiskBytes()), LogCap: logCap, JobDir: jobDirNoteOf(assignment),
	}
}

// savedNote is kept in the attempt's record. Its numbers are plain, since the units read themselves as people write them.
type savedNote struct {
	Version                          int
	Stage, User                      string
	Lane                             lane.Lane
	Millicores, Memory, Disk, LogCap int64
	GPUs                             int64            `json:",omitempty"`
	Counts                           map[string]int64 `json:",omitempty"`
	Claim                            *allot.Claim     `json:",omitempty"`
	InReserve                        bool             `json:",omitempty"`
	Item                             string           `json:",omitempty"`
	// Files and Image name what the caches must keep.
	Files []string `json:",omitempty"`
	Image string   `json:",omitempty"`
	// Given says where the task's files and inputs are, for the links that it leaves under $RUNG_OUT.
	Given  map[string]string `json:",omitempty"`
	JobDir jobDirNote        `json:",omitzero"`
}

func (t *attempt) saveNote(inReserve bool) ([]byte, error) {
	n := t.note
	saved := savedNote{
		Version: formatVersion, Stage: n.Stage, User: n.User, Lane: n.Lane,
		Millicores: int64(n.Size.CPU), Memory: int64(n.Size.Memory), Disk: int64(n.Disk), LogCap: int64(n.LogCap),
		GPUs: int64(n.Size.GPUs), Counts: n.Size.Counts.Map(), Claim: t.claim,
		InReserve: inReserve, Item: t.item, Image: t.image, Given: t.given, JobDir: n.JobDir,
	}
	for _, file := range t.assignment.GetFiles() {
		saved.Files = append(saved.Files, file.GetHash())
	}
	return json.Marshal(saved)
}

func (s savedNote) note() note {
	return note{
		Stage: s.Stage, User: s.User, Lane: s.Lane, Disk: resource.Bytes(s.Disk), LogCap: resource.Bytes(s.LogCap), JobDir: s.JobDir,
		Size: resource.Room{
			CPU: resource.Millicores(s.Millicores), Memory: resource.Bytes(s.Memory), GPUs: resource.GPUs(s.GPUs), Counts: resource.NewCounts(s.Counts),
		},
	}
}
