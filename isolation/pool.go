package isolation

import (
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// spares is how many unused sandboxes are kept ready on each disk.
	spares = 2
	// While a spare is left, the next one is made only after refillAfter, so as not to take CPU from a short task.
	refillAfter = 5 * time.Millisecond
	// A used sandbox waits this long for its next attempt, and at most maxIdle wait at once.
	idleLife = 2 * time.Second
	maxIdle  = 64
	// A sandbox that has been idle this long probably gets no more attempts of its job, so it may be rebuilt.
	staleAfter = 20 * time.Millisecond
)

// pool knows every sandbox whose init lives, and which of them wait for an attempt.
type pool struct {
	regulars regulars

	mu sync.Mutex
	// all is false for a sandbox that is withdrawn.
	all map[*sandbox]bool
	// idle is in order of arrival.
	idle []*sandbox
	// refilling holds the disks for which spares are being made.
	refilling map[string]bool
	closed    bool

	// mounts signals a change to the host's mounts, after which a sandbox's copy of them is out of date.
	// It is a plain descriptor, because Go's poller would consume the event of an os.File.
	mounts     int
	watching   bool
	generation int
}

func (p *pool) start() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	var err error
	p.mounts, err = unix.Open("/proc/self/mountinfo", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	p.watching, p.refilling = err == nil, map[string]bool{}
	return os.NewSyscallError("open /proc/self/mountinfo", err)
}

// currentGeneration counts the changes to the host's mounts. The caller holds mu.
func (p *pool) currentGeneration() int {
	if p.watching {
		if changed, _ := unix.Poll([]unix.PollFd{{Fd: int32(p.mounts), Events: unix.POLLPRI}}, 0); changed > 0 {
			p.generation++
		}
	}
	return p.generation
}

func (p *pool) stamp() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.currentGeneration()
}

// add reports false once the pool is closed.
func (p *pool) add(sb *sandbox) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.all == nil {
		p.all = map[*sandbox]bool{}
	}
	p.all[sb] = true
	return !p.closed
}

func (p *pool) drop(sb *sandbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.all, sb)
}

// withdraw keeps a sandbox whose init is exiting from any new attempt.
func (p *pool) withdraw(sb *sandbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.all[sb] = false
	p.removeIdle(sb)
}

func (p *pool) removeIdle(sb *sandbox) bool {
	i := slices.Index(p.idle, sb)
	if i >= 0 {
		p.idle = slices.Delete(p.idle, i, i+1)
		if sb.expiry != nil {
			sb.expiry.Stop()
		}
	}
	return i >= 0
}

// take returns the latest of the idle sandboxes that suit an attempt best, or nil.
func (p *pool) take(want fit) *sandbox {
	p.mu.Lock()
	defer p.mu.Unlock()
	generation := p.currentGeneration()
	var best *sandbox
	for _, sb := range p.idle {
		switch saving := sb.fit.saves(want); {
		case sb.generation != generation:
			sb.process.kill()
		case saving > unfit && (best == nil || saving > best.fit.saves(want) || sb.fit == best.fit && !sb.fit.unused()):
			best = sb
		}
	}
	p.removeIdle(best)
	return best
}

// takeStale returns an idle sandbox that would suit attempts like this one if it were rebuilt, or nil. It is idle
// because its job has ended, or because each of that job's tasks needs other mounts.
func (p *pool) takeStale(want fit) *sandbox {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, sb := range p.idle {
		rebuilt := sb.fit
		rebuilt.view = ""
		if sb.fit.view != "" && rebuilt.saves(want) == sameInit && time.Since(sb.idleSince) >= staleAfter {
			p.removeIdle(sb)
			return sb
		}
	}
	return nil
}

// put offers a sandbox to the next attempt, or ends it if it cannot be kept.
func (p *pool) put(sb *sandbox) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.all[sb] || p.closed {
		sb.process.kill()
		return
	}
	if len(p.idle) >= maxIdle {
		oldest := p.idle[max(0, slices.IndexFunc(p.idle, func(sb *sandbox) bool { return !sb.fit.unused() }))]
		p.removeIdle(oldest)
		oldest.process.kill()
	}
	p.idle, sb.idleSince = append(p.idle, sb), time.Now()
	if !sb.fit.unused() {
		sb.expiry = time.AfterFunc(idleLife, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.removeIdle(sb) {
				sb.process.kill()
			}
		})
	}
}

// wantsSpare reports whether the caller should make a spare. Only one caller refills a disk at a time. It passes first
// when it begins, and asks again after each spare until the answer is no.
func (p *pool) wantsSpare(disk string, first bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if first && p.refilling[disk] {
		return false
	}
	p.refilling[disk] = !p.closed && p.ready(disk) < spares
	return p.refilling[disk]
}

func (p *pool) hasSpare(disk string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.ready(disk) > 0
}

// ready counts the spares. The caller holds mu.
func (p *pool) ready(disk string) (count int) {
	for _, sb := range p.idle {
		if sb.fit.unused() && sb.fit.disk == disk && sb.generation == p.generation {
			count++
		}
	}
	return count
}

func (p *pool) stopRefilling(disk string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refilling[disk] = false
}

func (p *pool) list() []*sandbox {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Keys(p.all))
}

func (p *pool) close() []*sandbox {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watching {
		unix.Close(p.mounts)
	}
	p.closed, p.watching = true, false
	return slices.Collect(maps.Keys(p.all))
}

// refill makes spare sandboxes in the background. It makes no more than a full set for each call,
// so inits that die at once cannot make it spin. An error is left for a launch to meet and report.
func (h *Host) refill(disk string) {
	if !h.pool.wantsSpare(disk, true) {
		return
	}
	h.tasks.Go(func() {
		if h.pool.hasSpare(disk) {
			select {
			case <-time.After(refillAfter):
			case <-h.closed:
			}
		}
		for range spares {
			sb, err := h.newSandbox(disk)
			if err != nil {
				break
			}
			h.pool.put(sb)
			if !h.pool.wantsSpare(disk, false) {
				return
			}
		}
		h.pool.stopRefilling(disk)
	})
}
