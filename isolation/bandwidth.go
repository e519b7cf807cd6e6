package isolation

import (
	"os"
	"time"

	"github.com/rung/rung/isolation/fairio"
)

// SharesBandwidth reports whether tasks get fair shares of the disks, which needs the io controller of cgroup v2.
func (h *Host) SharesBandwidth() bool {
	_, err := os.Stat(h.node.inits().CPU + "/io.max")
	return h.node.Unified && err == nil
}

// shareBandwidth runs until the host closes.
func (h *Host) shareBandwidth() {
	h.warn("lift the caps on tasks' writes", fairio.Lift(h.lasting(time.Now())))
	ticker := time.NewTicker(fairio.Tick)
	defer ticker.Stop()
	var governor fairio.Governor
	for complained := false; ; {
		select {
		case now := <-ticker.C:
			// An attempt that ends within a tick is never looked at.
			err := governor.Step(now, h.lasting(now.Add(-fairio.Tick)), h.cfg.Hurried != nil && h.cfg.Hurried())
			if !complained {
				h.warn("share a disk's bandwidth", err)
			}
			complained = err != nil
		case <-h.closed:
			h.warn("lift the caps on tasks' writes", governor.Step(time.Now(), nil, false))
			return
		}
	}
}

// lasting lists the running attempts that were launched before a time.
func (h *Host) lasting(before time.Time) (tasks []fairio.Task) {
	for _, sb := range h.pool.list() {
		if a := sb.current(); a != nil && !a.ended() && a.record.Launched.Before(before) {
			tasks = append(tasks, fairio.Task{Key: a.Key, Group: a.group().CPU, Urgent: a.record.Reserve})
		}
	}
	return tasks
}
