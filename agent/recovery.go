package agent

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/rung/rung/agent/allot"
	"github.com/rung/rung/agent/roster"
	"github.com/rung/rung/api"
	"github.com/rung/rung/health/janitor"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/isolation"
	"github.com/rung/rung/launcher"
)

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
		n.workers.Go(func() { n.supervise(t) })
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
		n.log.Warn("part of an attempt's record is damaged; it runs on, with no room counted and no disk limit, and no device is given out until it ends", "attempt", process.Key)
		saved = savedNote{Lane: lane.Work, Claim: &allot.Claim{Unknown: true}}
	}
	t := n.addAttempt(id, saved.note())
	t.process, t.item, t.given, t.claim = process, saved.Item, saved.Given, saved.Claim
	n.roster.Adopt(roster.Adopted{
		ID: id, Request: launcher.Request{Lane: t.note.Lane, User: t.note.User, Size: t.note.Size},
		InReserve: saved.InReserve, Leased: process.Leased(), Launched: process.Launched(), Claim: saved.Claim,
	})
	if claim := saved.Claim; claim != nil {
		n.host.Refence(process, isolation.Fence{Cores: claim.Cores, SharesCores: claim.SharesCores})
	}
	close(t.launched)
	n.disks.adopt(t)
	n.adoptJobDir(t)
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

func (a *Agent) removeInputs(key string) {
	if err := a.host.Remove(filepath.Join(a.dirs.inputs, key)); err != nil {
		a.log.Warn("cannot remove an attempt's inputs", "error", err)
	}
}
