package roster

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/paths"
	"github.com/rung/rung/internal/resource"
)

// Site is the part of the offer that the admin sets.
type Site struct {
	Labels map[string]string
	// Counts are the node's own counted resources.
	Counts resource.Counts
	// Mounts are the paths that tasks may mount, longest first.
	Mounts []string
	// AsUser are those of them whose tasks run as their users.
	AsUser []string
	// NeedsAccounts asks the RM for each task's user's account.
	NeedsAccounts bool
}

// Configure puts new settings in force.
func (r *Roster) Configure(site Site) {
	r.site = site
	r.resize()
	r.offer()
}

// Keep takes the whole list of the directories that the node keeps for jobs.
func (r *Roster) Keep(jobDirs []*api.KeptDir) {
	r.jobDirs = jobDirs
	r.offer()
}

// Checked takes a new result of the health checks, and gives back what can no longer start here.
func (r *Roster) Checked(fitness *api.Offer, now time.Time) {
	r.fitness = fitness
	r.offer()
	r.giveBackUnfit(now)
}

func (r *Roster) giveBackUnfit(now time.Time) {
	for _, t := range r.where(func(t *attempt) bool { return t.phase == queued }) {
		if reason := r.unfitFor(t); reason != "" {
			r.giveBack(t, reason, now)
		}
	}
}

// unfitFor says why the node's health keeps an attempt from starting, or nothing if it does not.
func (r *Roster) unfitFor(t *attempt) string {
	if r.fitness.GetUnhealthy() != "" && (t.request.Lane != lane.Cleanup || r.fitness.GetNoCleanups()) {
		return "the node is unhealthy: " + r.fitness.GetUnhealthy()
	}
	for _, mount := range t.assignment.GetStage().GetMounts() {
		covers := func(allowed string) bool { return paths.Within(path.Clean(mount.GetPath()), allowed) }
		if at := slices.IndexFunc(r.site.Mounts, covers); at >= 0 && slices.Contains(r.fitness.GetFailingMounts(), r.site.Mounts[at]) {
			return fmt.Sprintf("the node's check of %s is failing", r.site.Mounts[at])
		}
	}
	return r.lacks(t)
}

// offerLess withholds room from the part of the node that an attempt runs in.
func (r *Roster) offerLess(t *attempt, room resource.Room) {
	if t.inReserve {
		r.stuckReserve = r.stuckReserve.Add(room)
	} else {
		r.stuckRoom = r.stuckRoom.Add(room)
	}
	r.offer()
}

// offer tells the RM what the node can take, if that has changed.
func (r *Roster) offer() {
	offer := proto.CloneOf(r.fitness)
	offer.Room, offer.Reserve = roomLeft(r.room, r.stuckRoom), roomLeft(r.config.Reserve, r.stuckReserve)
	if stuck := r.stuckRoom.Add(r.stuckReserve); stuck != (resource.Room{}) {
		offer.Checks = append(offer.Checks, &api.Check{
			Code: "stuck", Failing: true, Text: "tasks that survived SIGKILL hold " + stuck.String(),
			Advice: "The agent's log names them. Look for a dead mount; the room returns when they end.",
		})
	}
	offer.Labels, offer.JobDirs = maps.Clone(r.site.Labels), r.jobDirs
	offer.AsUserMounts, offer.NeedsAccounts = r.site.AsUser, r.site.NeedsAccounts
	for _, mount := range r.site.Mounts {
		if !slices.Contains(offer.GetFailingMounts(), mount) {
			offer.Mounts = append(offer.Mounts, mount)
		}
	}
	if !proto.Equal(offer, r.offered) {
		r.offered = offer
		r.outbox.offer(offer)
	}
}

func roomLeft(room, stuck resource.Room) *api.Room {
	return api.NewRoom(room.Sub(stuck).Max(resource.Room{}))
}
