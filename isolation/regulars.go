package isolation

import (
	"sync"
	"time"
)

// regulars knows which users start attempts in quick succession. Only for them is it worth building a sandbox ahead.
type regulars struct {
	mu sync.Mutex
	// current holds the owners that have come since turned, and previous those of the idleLife before that.
	current, previous map[string]bool
	turned            time.Time
}

// arrive notes an owner's attempt, and reports whether another came a short while before.
func (r *regulars) arrive(owner string, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if since := now.Sub(r.turned); since > 2*idleLife {
		r.current, r.previous, r.turned = map[string]bool{}, nil, now
	} else if since > idleLife {
		r.current, r.previous, r.turned = map[string]bool{}, r.current, now
	}
	known := r.current[owner] || r.previous[owner]
	r.current[owner] = true
	return known && owner != ""
}
