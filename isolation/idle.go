package isolation

import (
	"slices"
	"time"
)

// EndIdle ends the sandboxes that wait for their job's next attempt. Until then, the files that they show take
// their space on the disk even if they have been removed.
func (h *Host) EndIdle() {
	ended, gone := h.pool.endUsed(), make(chan struct{})
	go func() {
		defer close(gone)
		for _, sb := range ended {
			// The wait fails only for an init that has been cleared away.
			sb.anchor.drop(sb.process.wait() == nil)
		}
	}()
	select {
	case <-gone:
	case <-time.After(time.Second): // One may hang on a dead mount.
	}
}

// endUsed kills the idle sandboxes that show a job's files, and returns them.
func (p *pool) endUsed() []*sandbox {
	p.mu.Lock()
	defer p.mu.Unlock()
	used := slices.DeleteFunc(slices.Clone(p.idle), func(sb *sandbox) bool { return sb.fit.view == "" })
	for _, sb := range used {
		p.removeIdle(sb)
		sb.process.kill()
	}
	return used
}
