package isolation

import (
	"time"

	"github.com/rung/rung/isolation/internal/wire"
)

// SetTimeLimit gives the attempt another time limit, which counts from its start. Zero is none.
// It comes too late for an attempt that has had TERM.
func (a *Attempt) SetTimeLimit(limit time.Duration) {
	a.mu.Lock()
	// Once the attempt has ended, its record may be handed on.
	if a.ended() || a.stopped != nil || a.killing {
		a.mu.Unlock()
		return
	}
	if limit != a.record.TimeLimit {
		a.record.TimeLimit = limit
		a.host.warn("record a new time limit", wire.Append(a.host.dirs.record(a.Key), wire.Entry{TimeLimit: &limit}))
	}
	if a.overdue != nil {
		a.overdue.Stop()
		a.overdue = nil
	}
	a.mu.Unlock()
	if limit > 0 && !a.record.Leased { // Only init knows how far pauses have put the limit off.
		a.expectEnd(max(0, time.Until(a.record.Launched.Add(limit))) + a.record.Grace)
	}
	a.send(wire.Request{TimeLimit: &limit})
}
