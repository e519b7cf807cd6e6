package health

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/rung/rung/health/alert"
	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/version"
)

// Monitor looks after one daemon. Its methods are safe for concurrent use, and none waits for a probe.
type Monitor struct {
	options  Options
	started  time.Time
	disks    []*disk
	alerts   *alert.Sender
	endpoint *endpoint

	ctx                   context.Context
	stop                  context.CancelFunc
	probing, announcing   sync.WaitGroup
	tellOwner, tellPeople chan struct{}

	mu      sync.Mutex
	config  Config
	mounts  []*mount
	runners []*runner
	// enoughDisks has no runner, since it follows from the other checks.
	enoughDisks checkState
	healthy     bool
	since       time.Time
}

// Start opens the endpoint and starts the checks. It waits up to a second for their first readings,
// so that a daemon on a full disk does not begin by taking work.
func Start(config Config, options Options) (*Monitor, error) {
	options.Log = cmp.Or(options.Log, slog.Default())
	now := time.Now()
	m := &Monitor{
		options: options, started: now, healthy: true, since: now,
		tellOwner: make(chan struct{}, 1), tellPeople: make(chan struct{}, 1),
		alerts: alert.Start(config.Alerts, string(options.Daemon)+" "+options.Name, options.Log),
	}
	m.disks = disksOf(options, m.tellOwner)
	m.ctx, m.stop = context.WithCancel(context.Background())
	m.endpoint = newEndpoint(m)
	m.mounts = mountsOf(options.Mounts, nil)
	if err := m.Reconfigure(config); err != nil {
		m.Close()
		return nil, err
	}
	m.announcing.Go(m.callOwner)
	m.announcing.Go(m.alertPeople)
	m.awaitFirstReadings()
	return m, nil
}

func (m *Monitor) awaitFirstReadings() {
	m.mu.Lock()
	runners := m.runners
	m.mu.Unlock()
	patience := time.After(time.Second)
	for _, r := range runners {
		select {
		case <-r.probed:
		case <-patience:
			return
		}
	}
}

// Reconfigure puts a new configuration in force, listeners included. After an error the old one stays.
// Checks that remain keep their state.
func (m *Monitor) Reconfigure(config Config) error {
	if err := config.Validate(); err != nil {
		return err
	}
	if err := m.endpoint.listen(config); err != nil {
		return err
	}
	m.alerts.Reconfigure(config.Alerts)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.config = config
	m.arrange()
	return nil
}

// SetMounts changes the allowed mounts that are checked.
func (m *Monitor) SetMounts(mounts []Mount) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mounts = mountsOf(mounts, m.mounts)
	m.arrange()
}

// arrange gives each wanted check a runner, and stops the others.
func (m *Monitor) arrange() {
	var runners []*runner
	for _, c := range m.checks() {
		at := slices.IndexFunc(m.runners, func(r *runner) bool {
			return r.check.code == c.code && r.check.mount == c.mount && r.check.disk == c.disk
		})
		if at >= 0 {
			m.runners[at].check = c
			poke(m.runners[at].wake)
			runners = append(runners, m.runners[at])
			continue
		}
		ctx, stop := context.WithCancel(m.ctx)
		r := &runner{check: c, stop: stop, wake: make(chan struct{}, 1), probed: make(chan struct{})}
		r.latest.Check = report.Check{Code: c.code, Mount: c.mount, Disk: c.disk.label(), Devices: c.devices, State: report.Pending, Since: time.Now()}
		m.probing.Go(func() { m.run(ctx, r) })
		runners = append(runners, r)
	}
	for _, r := range m.runners {
		if !slices.Contains(runners, r) {
			r.stop()
		}
	}
	m.runners = runners
	m.changed()
}

// CheckNow runs the checks with these codes without waiting for their turn, as after a launch has failed.
func (m *Monitor) CheckNow(codes ...string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, r := range m.runners {
		if slices.Contains(codes, r.check.code) {
			poke(r.wake)
		}
	}
}

// Status returns the checks that fail or warn now.
func (m *Monitor) Status() Status {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.status()
}

func (m *Monitor) status() Status {
	status := Status{Disks: m.taskDisks()}
	for _, check := range m.checkResults() {
		switch check.State {
		case report.Failing:
			status.Failing = append(status.Failing, check)
		case report.Warning:
			status.Warnings = append(status.Warnings, check)
		}
	}
	return status
}

// changed is called with the lock whenever the set of checks that fail or warn may have changed.
func (m *Monitor) changed() {
	m.countDisks()
	if healthy := m.status().Healthy(); healthy != m.healthy {
		m.healthy, m.since = healthy, time.Now()
	}
	poke(m.tellOwner)
	poke(m.tellPeople)
}

// Report is what /health says.
func (m *Monitor) Report() report.Report {
	r := report.Report{Daemon: string(m.options.Daemon), Name: m.options.Name, Version: version.String()}
	if m.options.Lanes != nil {
		r.Lanes = m.options.Lanes()
	}
	if m.options.Restrictions != nil {
		r.Restrictions = m.options.Restrictions()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	r.Healthy, r.Since, r.Reason = m.healthy, m.since, m.status().Reason()
	r.Checks, r.Disks = m.checkResults(), m.taskDisks()
	return r
}

// Alert sends an alert of the owner's, such as a lost node, as alert.Sender.Forward does.
func (m *Monitor) Alert(ctx context.Context, a alert.Alert, done func()) {
	m.alerts.Forward(ctx, a, done)
}

// Send sends an alert of the owner's that nothing keeps for another try.
func (m *Monitor) Send(a alert.Alert) { m.alerts.Send(a) }

// Addr is where the endpoint listens, or "" if it does not.
func (m *Monitor) Addr() string { return m.endpoint.addr() }

// Close stops everything, and OnChange is not called after it. A probe that hangs in the kernel
// cannot be stopped, and is left behind after a second.
func (m *Monitor) Close() {
	m.stop()
	m.endpoint.close()
	m.announcing.Wait()
	stopped := make(chan struct{})
	go func() {
		m.probing.Wait()
		close(stopped)
	}()
	select {
	case <-stopped:
	case <-time.After(time.Second):
	}
	m.alerts.Close()
}
