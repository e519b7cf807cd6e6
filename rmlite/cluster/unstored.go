package cluster

import (
	"time"

	"github.com/rung/rung/api"
)

// OutputWaits takes the news that an attempt has exited, and that its output must wait for the RM's storage. Its room
// is handed on. Its node gets no more of that stage meanwhile, or their outputs would fill the node's disk too.
//
// This is not stored, since the node keeps trying and so tells the next leader.
func (c *Cluster) OutputWaits(id *api.AttemptID, now time.Time) {
	c.now = now
	t := c.holding(id)
	if t == nil || t.unstored {
		return
	}
	c.sched.Release(t.slot, now)
	t.unstored = true
	t.node.unstored[t.stage]++
}

// endOutputWait is called as a task's attempt leaves its node.
func (t *task) endOutputWait() {
	if !t.unstored {
		return
	}
	t.unstored = false
	t.node.unstored[t.stage]--
	if t.node.unstored[t.stage] == 0 {
		delete(t.node.unstored, t.stage)
	}
}

func (s *stage) countUnstored() (count uint32) {
	for _, t := range s.tasks {
		if t.unstored {
			count++
		}
	}
	return count
}
