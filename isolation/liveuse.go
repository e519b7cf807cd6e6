package isolation

import (
	"time"

	"github.com/rung/rung/internal/resource"
)

// Reading is an attempt's counters at one moment.
type Reading struct {
	At time.Time
	// CPU counts from no fixed start, so only the difference of two readings means anything.
	CPU time.Duration
	// Memory leaves out the cache that the kernel could drop.
	Memory resource.Bytes
}

// Read returns the attempt's counters, unless it has ended.
func (a *Attempt) Read() (reading Reading, running bool) {
	group := a.group()
	reading = Reading{CPU: group.Usage(0).CPU, At: time.Now(), Memory: resource.Bytes(group.NeededMemory())}
	// This comes last, since the group may serve another attempt after this one.
	return reading, !a.ended()
}
