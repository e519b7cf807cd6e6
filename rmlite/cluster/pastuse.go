package cluster

import (
	"time"

	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/sched"
)

// savePastUse runs at each tick, and stores in the first of each period. So a restart loses one period at most.
func (c *Cluster) savePastUse(lastTick time.Time) {
	if period := c.sched.FadeEvery(); c.now.Truncate(period).Equal(lastTick.Truncate(period)) {
		return
	}
	for _, use := range c.sched.PastUse(c.now) {
		c.write(record.Put(record.HotPastUse+use.Queue, &record.PastUse{UnixSeconds: c.now.Unix(), Queue: use.Average, Users: use.Users}))
	}
}

// loadPastUse takes in a stored record, or deletes it if its queue is gone.
func (c *Cluster) loadPastUse(key string, value []byte) error {
	saved := &record.PastUse{}
	if err := record.Decode(key, value, saved); err != nil {
		return err
	}
	use := sched.PastUse{Queue: key[len(record.HotPastUse):], Average: saved.Queue, Users: saved.Users}
	if !c.sched.RestorePastUse(use, time.Unix(saved.UnixSeconds, 0)) {
		c.write(record.Delete(key))
	}
	return nil
}
