package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/health/janitor"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation"
)

// note is what the agent needs to know of an attempt for all its life, even once it has lost the assignment.
type note struct {
	Stage, User  string
	Lane         lane.Lane
	Size         resource.Room
	Disk, LogCap resource.Bytes
}

func noteOf(assignment *api.Assignment, logCap resource.Bytes) note {
	stage := assignment.GetStage()
	return note{
		Stage: stage.GetName(), User: assignment.GetUser(), Lane: api.LaneOf(assignment.GetKind(), stage),
		Size: stage.GetSize().Value(), Disk: resource.Bytes(stage.GetDiskBytes()), LogCap: logCap,
	}
}

// savedNote is kept in the attempt's record. Its numbers are plain, since the units read themselves as people write them.
type savedNote struct {
	Version                          int
	Stage, User                      string
	Lane                             lane.Lane
	Millicores, Memory, Disk, LogCap int64
	InReserve                        bool   `json:",omitempty"`
	Item                             string `json:",omitempty"`
	// Files and Image name what the caches must keep.
	Files []string `json:",omitempty"`
	Image string   `json:",omitempty"`
}

func (t *attempt) saveNote(inReserve bool) ([]byte, error) {
	n := t.note
	saved := savedNote{
		Version: formatVersion, Stage: n.Stage, User: n.User, Lane: n.Lane,
		Millicores: int64(n.Size.CPU), Memory: int64(n.Size.Memory), Disk: int64(n.Disk), LogCap: int64(n.LogCap),
		InReserve: inReserve, Item: t.item, Image: t.image,
	}
	for _, file := range t.assignment.GetFiles() {
		saved.Files = append(saved.Files, file.GetHash())
	}
	return json.Marshal(saved)
}

func (s savedNote) note() note {
	return note{
		Stage: s.Stage, User: s.User, Lane: s.Lane, Disk: resource.Bytes(s.Disk), LogCap: resource.Bytes(s.LogCap),
		Size: resource.Room{CPU: resource.Millicores(s.Millicores), Memory: resource.Bytes(s.Memory)},
	}
}

// adopt takes up the attempts of an earlier agent, and removes what it left of those that it never launched.
func (n *node) adopt(recovery isolation.Recovery) (err error) {
	var keys []string
	for _, process := range recovery.Attempts {
		if err := n.adoptOne(process); err != nil {
			return err
		}
		keys = append(keys, process.Key)
	}
	if n.janitor, err = janitor.Open(n.dirs.logs, n.opened.Logs, keys); err != nil {
		return err
	}
	entries, err := os.ReadDir(n.dirs.inputs)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !slices.Contains(keys, entry.Name()) {
			n.workers.Go(func() { n.removeInputs(entry.Name()) })
		}
	}
	for _, t := range n.attempts {
		n.workers.Go(func() { n.see(t) })
	}
	return nil
}

func (n *node) adoptOne(process *isolation.Attempt) error {
	var saved savedNote
	id, err := api.ParseKey(process.Key)
	if err = errors.Join(err, json.Unmarshal(process.Note, &saved)); saved.Version > formatVersion {
		return fmt.Errorf("the attempt %s in %s has format %d, and this Rung reads %d; upgrade it", process.Key, n.dirs.tasks, saved.Version, formatVersion)
	}
	if id == nil {
		return fmt.Errorf("%s holds a record that no agent made: %w", n.dirs.tasks, err)
	}
	if err != nil || saved.Lane < 0 || saved.Lane >= lane.Count {
		n.log.Warn("part of an attempt's record is damaged; it runs on, with no room counted and no disk limit", "attempt", process.Key)
		saved = savedNote{Lane: lane.Work}
	}
	t := n.holdLaunched(id, saved, process.Launched())
	t.process = process
	close(t.launched)
	for _, hash := range saved.Files {
		t.releases = append(t.releases, n.files.Pin(hash))
	}
	if saved.Image != "" {
		if pinned, err := n.images.Pin(saved.Image); err == nil {
			t.holdImage(pinned)
		}
	}
	t.releases = append(t.releases, func() { n.removeInputs(t.key) })
	return nil
}

func (n *node) holdLaunched(id *api.AttemptID, saved savedNote, at time.Time) *attempt {
	t := n.hold(id, saved.note())
	t.item, t.phase, t.inReserve, t.startedAt = saved.Item, running, saved.InReserve, timestamppb.New(at)
	n.lanes.Adopt(t, t.request(), saved.InReserve)
	return t
}

func (a *Agent) removeInputs(key string) {
	if err := os.RemoveAll(filepath.Join(a.dirs.inputs, key)); err != nil {
		a.log.Warn("cannot remove an attempt's inputs", "error", err)
	}
}
