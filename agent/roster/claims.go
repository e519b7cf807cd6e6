package roster

import (
	"fmt"
	"time"

	"github.com/rung/rung/agent/allot"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

// SetDevices takes the devices that have passed their checks. `counted` names the counted resources that are devices.
func (r *Roster) SetDevices(devices []*allot.Device, counted []string, now time.Time) {
	r.ledger.SetDevices(devices, counted)
	r.resize()
	r.giveBackUnfit(now)
}

// resize follows a change in the node's devices or counts.
func (r *Roster) resize() {
	room := r.config.Room.Add(r.ledger.Room()).Add(resource.Room{Counts: r.site.Counts})
	if room != r.room {
		r.room = room
		r.lanes.Resize(room)
		r.offer()
	}
}

// ownPart leaves out of a size the counts that this node does not have, which are the cluster's and the RM's to count.
func (r *Roster) ownPart(size resource.Room) resource.Room {
	for name := range size.Counts.All() {
		if kind := resource.Counted(name); r.site.Counts.Of(name) == 0 && !r.ledger.IsDevice(kind) {
			size = size.With(kind, 0)
		}
	}
	return size
}

// lacks says which of its devices or counts the node no longer has enough of for an attempt.
func (r *Roster) lacks(t *attempt) string {
	if wanted := t.request.Size.Extra(); !wanted.Fits(r.room) {
		return fmt.Sprintf("it asks for %s, and the node now has %s", wanted.AsLimit(), r.room)
	}
	return ""
}

// claim gives an attempt its devices and cores. A cleanup, and a task that may burst, run on any core.
func (r *Roster) claim(t *attempt) (err error) {
	t.claim, err = r.ledger.Take(t.request.Size, t.request.Lane == lane.Cleanup || t.assignment.GetStage().GetBurst())
	return err
}

func (r *Roster) unclaim(t *attempt) {
	claim := t.claim
	t.claim = nil
	r.ledger.Release(claim)
	if claim.HasDevices() {
		r.resize()
	}
}
