// Package flow bounds the bytes that one user's streams of logs have in flight, so that readers who stop reading
// cannot fill the RM's memory or a node's.
//
// No stream ever waits for another, since one that is stalled may be waiting for it in turn. Instead, a stream's window
// is the pool divided by the number of that user's streams that are busy. A window that was given cannot be taken
// back, so n streams that stall one after another hold at most pool/1 + pool/2 + ... + pool/n, which is under 16 MiB for 1,000.
package flow

import "sync"

const (
	// Least is the window of a stream that is idle, and no window is smaller. Such a frame fits a buffer of 4 KiB.
	Least = 4000
	// Most is enough for one stream to go at full speed.
	Most = 1 << 20
	pool = 2 * Most
)

// Budget has the windows of all users. Its zero value is ready.
type Budget struct {
	mu sync.Mutex
	// busy counts, by user, the streams that want more than Least.
	busy map[string]int64
}

// Window is one stream's part of its user's budget.
type Window struct {
	budget *Budget
	user   string
	busy   bool
}

// Open returns the window of a new stream, which must be closed.
func (b *Budget) Open(user string) *Window { return &Window{budget: b, user: user} }

// Fit returns how many bytes the stream may now have in flight. want includes those that it already has.
func (w *Window) Fit(want int64) int64 {
	b := w.budget
	b.mu.Lock()
	defer b.mu.Unlock()
	switch busy := want > Least; {
	case busy && !w.busy:
		if b.busy == nil {
			b.busy = map[string]int64{}
		}
		b.busy[w.user]++
	case w.busy && !busy:
		b.busy[w.user]--
		if b.busy[w.user] == 0 {
			delete(b.busy, w.user)
		}
	}
	w.busy = want > Least
	if !w.busy {
		return Least
	}
	return max(Least, min(want, Most, pool/b.busy[w.user]))
}

// Close gives the window back.
func (w *Window) Close() { w.Fit(0) }
