package blacklist

import "time"

// windowHalf is how many successes a window stays current for. It then counts as many more, so that a
// failure is compared with results from both sides of it. Windows are measured in successes, not time, to
// suit tasks of any length; and so all the failures of an outage fall in one window.
const windowHalf = 32

// peers follows how a group of like attempts fares: those of a stage, a user or the cluster.
type peers struct{ previous, current *window }

type window struct {
	successes, failures int
	succeededOn         []*node          // nil once closed
	shares              map[*node]*share // of the nodes that failed; nil once closed
}

// share is one node's part of a window.
type share struct {
	successes, failures int
	bursts              int
	failedAt            time.Time // the latest
	inOutage            bool      // most other nodes failed during or after one of the failures
}

// sample ties a failure to the window that it fell in, whose counts go on growing for a while.
type sample struct {
	window  *window
	own     *share
	earlier int // failures of the same node before it in the window
	bursts  int // the same, with each burst as one
}

func (p *peers) succeeded(n *node) {
	p.open().succeeded(n)
	if p.previous != nil {
		p.previous.succeeded(n)
	}
	if p.current.successes == windowHalf {
		if p.previous != nil {
			p.previous.succeededOn, p.previous.shares = nil, nil
		}
		p.previous, p.current = p.current, nil
		if len(p.previous.shares) == 0 {
			p.previous = nil // No failure refers to it.
		}
	}
}

func (p *peers) failed(f *failure) sample {
	if p.previous != nil {
		p.previous.failed(f.node)
	}
	own := p.open().failed(f.node)
	if own.failedAt = f.At; f.echo == 0 {
		own.bursts++
	}
	return sample{p.current, own, own.failures - 1, max(own.bursts-1, 0)}
}

func (p *peers) open() *window {
	if p.current == nil {
		p.current = &window{}
	}
	return p.current
}

func (w *window) succeeded(n *node) {
	w.successes++
	w.succeededOn = append(w.succeededOn, n)
	if own := w.shares[n]; own != nil {
		own.successes++
	}
}

func (w *window) failed(n *node) *share {
	own := w.shares[n]
	if own == nil {
		own = &share{}
		for _, other := range w.succeededOn {
			if other == n {
				own.successes++
			}
		}
		if w.shares == nil {
			w.shares = map[*node]*share{}
		}
		w.shares[n] = own
	}
	own.failures++
	w.failures++
	return own
}

func (s sample) successesElsewhere() int { return s.window.successes - s.own.successes }

func (s sample) failuresElsewhere() int { return s.window.failures - s.own.failures }

// failsOnlyHere reports whether the group has failed more than once on this node, and has worked on every other.
func (s sample) failsOnlyHere() bool {
	return (s.earlier > 0 || s.own.failures > 1) && s.failuresElsewhere() == 0 && s.successesElsewhere() >= leastSiblings
}

// failsOn reports whether the group often fails, on so many other nodes. A closed window is too old to tell.
func (s sample) failsOn(nodes int) bool {
	const often = 10 // one in so many
	return len(s.window.shares)-1 >= nodes && often*s.failuresElsewhere() > s.window.successes
}

// failsOnMost reports whether the group mostly fails, and on most of the other nodes. The window must be open.
func (s sample) failsOnMost(nodes int) bool {
	return 2*(len(s.window.shares)-1) > nodes-1 && s.failuresElsewhere() > s.window.successes
}

// failedOnMostSince reports whether the group has failed on most of the other nodes from that time on.
func (s sample) failedOnMostSince(nodes int, since time.Time) bool {
	others := 0
	for _, share := range s.window.shares {
		if share != s.own && !share.failedAt.Before(since) {
			if others++; 2*others > nodes-1 {
				return true
			}
		}
	}
	return false
}

// chance estimates how likely a healthy node was to fail such an attempt. The prior stands in while there
// are few results. The node's own earlier failures count too: if it is healthy, they show a flaky group.
func (s sample) chance(prior float64) float64 {
	const priorWeight = 2 // in results
	failures := float64(s.failuresElsewhere() + s.earlier)
	return (failures + priorWeight*prior) / (failures + float64(s.window.successes) + priorWeight)
}

// explain takes a barred node's failures out of the window, where they would excuse other bad nodes.
func (s sample) explain() {
	if s.window != nil {
		s.window.failures -= s.own.failures
		s.own.failures = 0
	}
}
