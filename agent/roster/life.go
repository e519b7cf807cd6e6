package roster

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
)

// The events of an attempt's life. One that comes after the attempt's result is ignored.

func (r *Roster) unfinished(id *api.AttemptID) *attempt {
	if t := r.attempts[KeyOf(id)]; t != nil && t.phase != ended {
		return t
	}
	return nil
}

// Prepared says that an attempt has fetched all that it needs.
func (r *Roster) Prepared(id *api.AttemptID) { r.lanes.Prepared(r.unfinished(id)) }

// GiveTurns lets every attempt launch that can. Call it after each batch of events.
func (r *Roster) GiveTurns(now time.Time, uptime time.Duration) {
	for next, ok := r.lanes.Next(now); ok; next, ok = r.lanes.Next(now) {
		t := next.ID
		if t.leased && uptime >= t.leaseFrom+t.assignment.GetLease().GetLength().AsDuration() {
			r.giveBack(t, "its lease ended before it could start, because its node could reach no RM", now)
			continue
		}
		if err := r.claim(t); err != nil {
			r.giveBack(t, err.Error(), now)
			continue
		}
		r.backlog.add(t.id, -1)
		t.phase, t.inReserve = launching, next.InReserve
		r.do(t, Launch{next.InReserve, next.Waited, t.claim})
	}
}

// Started says that an attempt which had its turn was handed to its sandbox.
func (r *Roster) Started(id *api.AttemptID, at time.Time) {
	if t := r.unfinished(id); t != nil {
		t.phase, t.startedAt = running, timestamppb.New(at)
		r.lanes.Launched(t)
		r.outbox.started(&api.Held{Id: t.id, StartedAt: t.startedAt}, max(t.startDelay, r.backlog.patience(t.id)))
	}
}

// Stuck says that an attempt has survived KILL. The RM then stops counting it, so its room is withheld from the offer.
func (r *Roster) Stuck(id *api.AttemptID) {
	if t := r.unfinished(id); t != nil && !t.stuck {
		t.stuck = true
		r.offerLess(t, t.request.Size)
		r.outbox.stuck(t.id)
	}
}

// Exited frees an attempt's room, though its output may still have to be stored.
func (r *Roster) Exited(id *api.AttemptID) {
	t := r.unfinished(id)
	if t == nil {
		return
	}
	if t.phase == queued {
		r.backlog.add(t.id, -1)
	}
	t.phase = storing
	r.lanes.Remove(t)
	r.unclaim(t)
	if t.stuck {
		t.stuck = false
		r.offerLess(t, t.request.Size.Times(-1))
	}
}

// Finish keeps the first result of an attempt until the RM acknowledges it.
func (r *Roster) Finish(end *api.Ended) {
	t := r.unfinished(end.GetId())
	if t == nil {
		return
	}
	r.Exited(t.id)
	t.phase, t.end = ended, end
	var wait time.Duration
	if end.GetResult().Succeeded() {
		wait = r.backlog.patience(t.id)
	}
	r.outbox.ended(end, wait)
	r.do(t, End{end})
}
