package cluster

import "time"

// WaitBounds are the upper bounds of the buckets in which waits are counted.
var WaitBounds = [...]time.Duration{
	10 * time.Millisecond, 100 * time.Millisecond, time.Second, 10 * time.Second, time.Minute, 5 * time.Minute,
	30 * time.Minute, 2 * time.Hour, 8 * time.Hour, 24 * time.Hour,
}

// Waits counts how long a queue's tasks waited for their starts.
type Waits struct {
	Count   uint64
	Seconds float64
	// Within counts, for each of WaitBounds, the waits that were no longer.
	Within [len(WaitBounds)]uint64
}

func (c *Cluster) countWait(queue string, wait time.Duration) {
	if c.queueWaits == nil {
		c.queueWaits = map[string]Waits{}
	}
	waits := c.queueWaits[queue]
	waits.Count++
	waits.Seconds += wait.Seconds()
	for i, bound := range WaitBounds {
		if wait <= bound {
			waits.Within[i]++
		}
	}
	c.queueWaits[queue] = waits
}
