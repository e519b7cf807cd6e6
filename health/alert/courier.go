package alert

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxWaiting leaves room for every node of a large cluster to be lost at once.
	maxWaiting = 5000
	// The pause doubles from firstPause to longestPause, so maxTries span about an hour.
	maxTries     = 20
	firstPause   = time.Second
	longestPause = 5 * time.Minute
	tryTimeout   = 30 * time.Second
)

// errRefused marks a failure that another try would not mend.
var errRefused = errors.New("refused")

type parcel struct {
	alert Alert
	// withdrawn gives an error once the sender has taken the alert back. Otherwise done is called at its end.
	withdrawn func() error
	done      func()
	tries     int
	due       time.Time
}

// courier delivers to one destination, one alert at a time. Alerts on one subject keep their order,
// and one that keeps failing holds up no other subject.
type courier struct {
	deliver func(context.Context, Alert) error
	log     *slog.Logger
	added   chan struct{}
	closing chan struct{}
	dropped atomic.Int64

	mu      sync.Mutex
	waiting []*parcel
}

func newCourier(log *slog.Logger, deliver func(context.Context, Alert) error) *courier {
	return &courier{deliver: deliver, log: log, added: make(chan struct{}, 1), closing: make(chan struct{})}
}

func (c *courier) add(p *parcel) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = append(c.waiting, p)
	if len(c.waiting) > maxWaiting {
		// Users can fail jobs at will, so those alerts give way first.
		oldest := max(0, slices.IndexFunc(c.waiting, func(p *parcel) bool { return p.alert.Kind == Job }))
		c.waiting[oldest].done()
		c.waiting = slices.Delete(c.waiting, oldest, oldest+1)
		c.dropped.Add(1)
	}
	select {
	case c.added <- struct{}{}:
	default:
	}
}

// next returns a parcel that may go now, or else a channel that fires when one may.
func (c *courier) next(now time.Time) (*parcel, <-chan time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waiting = slices.DeleteFunc(c.waiting, func(p *parcel) bool { return p.withdrawn() != nil })
	if len(c.waiting) == 0 {
		return nil, nil
	}
	held, pause := map[topic]bool{}, longestPause
	for _, p := range c.waiting {
		if held[p.alert.topic()] {
			continue
		}
		if !p.due.After(now) {
			return p, nil
		}
		held[p.alert.topic()], pause = true, min(pause, p.due.Sub(now))
	}
	return nil, time.After(pause)
}

func (c *courier) run(ctx context.Context) {
	for closing := false; ctx.Err() == nil; {
		p, later := c.next(time.Now())
		if p != nil {
			c.try(ctx, p)
			continue
		}
		if closing {
			return
		}
		select {
		case <-c.added:
		case <-later:
		case <-c.closing:
			closing = true
		}
	}
}

func (c *courier) try(ctx context.Context, p *parcel) {
	ctx, cancel := context.WithTimeout(ctx, tryTimeout)
	defer cancel()
	err := c.deliver(ctx, p.alert)
	p.tries++
	if err != nil && p.tries < maxTries && !errors.Is(err, errRefused) {
		if p.tries == 1 {
			c.log.Warn("could not deliver an alert; it will be tried again", "alert", p.alert.Summary, "error", err)
		}
		p.due = time.Now().Add(min(firstPause<<(p.tries-1), longestPause))
		return
	}
	if err != nil {
		c.dropped.Add(1)
		c.log.Error("gave up on an alert; check health.alerts", "alert", p.alert.Summary, "error", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.Index(c.waiting, p); i >= 0 { // It may have given way meanwhile.
		c.waiting = slices.Delete(c.waiting, i, i+1)
		p.done()
	}
}
