package health

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rung/rung/health/report"
)

// check is what a runner needs to know. Zero times mean the configured ones.
type check struct {
	code, mount string
	disk        *disk
	probe       func(ctx context.Context, failing bool) reading
	// subject and hungAdvice word a missed deadline.
	subject, hungAdvice string
	every, deadline     time.Duration
	// retry, if set, replaces every while the check fails.
	retry             time.Duration
	warnOnly, devices bool
}

// runner is one check's goroutine. It probes in that goroutine, so a probe that hangs in the kernel holds
// one thread and no second probe follows it. The Monitor's lock guards check, latest, round and began.
type runner struct {
	check  check
	latest checkState
	round  int
	// began is when the probe that is under way did.
	began time.Time
	stop  context.CancelFunc
	wake  chan struct{}
	// probed is closed after the first reading.
	probed chan struct{}
}

func (m *Monitor) run(ctx context.Context, r *runner) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-r.wake:
		}
		every := m.probe(ctx, r)
		// Checks share one beat, so that an idle daemon wakes once for all of them.
		timer.Reset(every - time.Since(m.started)%every)
	}
}

// probe takes one reading, and returns how often the check now wants to run.
func (m *Monitor) probe(ctx context.Context, r *runner) time.Duration {
	m.mu.Lock()
	c, round, failing := r.check, r.round, r.latest.State == report.Failing
	every, deadline := cmp.Or(c.every, m.config.Interval), cmp.Or(c.deadline, m.config.Timeout)
	r.began = time.Now()
	m.mu.Unlock()

	late := func() {
		m.record(ctx, r, round, passed("no answer", fmt.Sprintf("no answer in %s", deadline)).
			fail(fmt.Sprintf("%s did not answer in %s", c.subject, deadline), c.hungAdvice))
	}
	limited, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	stopWatching := context.AfterFunc(limited, late)
	found := c.probe(limited, failing)
	if stopWatching() && limited.Err() == nil {
		m.record(ctx, r, round, found)
	} else {
		late()
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	r.began = time.Time{}
	if r.latest.State == report.Failing && c.retry > 0 {
		return min(every, c.retry)
	}
	return every
}

// record takes the first word on a round, be it the probe's or the deadline's.
func (m *Monitor) record(ctx context.Context, r *runner, round int, found reading) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if r.round != round || ctx.Err() != nil {
		return
	}
	r.round++
	if r.round == 1 {
		close(r.probed)
	}
	passesNeeded := 2
	if r.check.every > m.config.Interval {
		passesNeeded = 1 // A slow check cannot flap quickly, and should not keep a node out for two of its rounds.
	}
	if r.check.warnOnly || slices.Contains(m.config.WarnOnly, r.check.code) {
		passesNeeded = 1
		if found.state == report.Failing {
			found.state = report.Warning
		}
	}
	before, said := r.latest.State, r.latest.Message
	r.latest = r.latest.after(found, passesNeeded, time.Now())
	if before != r.latest.State || r.check.devices && said != r.latest.Message {
		m.changed()
	}
}

// poke wakes the goroutine that waits on a channel with room for one, and never blocks.
func poke(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}
