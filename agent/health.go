package agent

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/health"
	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/lane"
)

const (
	sandboxCheck = "sandbox"
	linkCheck    = "rm"
	socketsCheck = "abstract_sockets"
)

// localChecks are not told to the RM. That there is no link is out of date whenever the RM can hear it, and a warning
// that every kernel before 6.12 gives would leave whole clusters in need of attention for good.
var localChecks = []string{linkCheck, socketsCheck}

// fatalChecks are those whose failure leaves the node unable to run even a cleanup.
var fatalChecks = []string{sandboxCheck, "disk." + homeCheck + ".write"}

func (a *Agent) startMonitor() error {
	monitor, err := health.Start(a.opened.Health, health.Options{
		Daemon: health.Agent, Name: a.name, Log: a.log,
		Disks:   a.diskChecks(),
		Janitor: a.janitor,
		Mounts:  a.settings.Load().allowed.checks(),
		Checks: append([]health.Check{{
			Code: sandboxCheck, Probe: a.host.Probe, Every: time.Minute, Deadline: 30 * time.Second,
			Advice: "Look in the agent's log and in dmesg for why cgroups, namespaces or mounts cannot be made.",
		}, {
			Code: linkCheck, Probe: func(context.Context) error { return a.rms.check() }, WarnOnly: true, Every: 2 * time.Second,
			Advice: "Check that the RM runs, and that this host can reach its address. Tasks go on meanwhile, and their results are kept.",
		}}, slices.Concat(a.deviceChecks(), a.networkChecks())...),
		OnChange: func(status health.Status) {
			fitness := fitnessOf(status)
			a.post(func(n *node) { n.roster.Checked(fitness, time.Now()) })
		},
		LargestTasks: a.diskUsers,
		Lanes:        a.laneReport,
		Restrictions: a.restrictionReport,
		Metrics:      a.metrics.registry,
	})
	if err != nil {
		return err
	}
	a.monitor = monitor
	a.disks.monitor.Store(monitor)
	a.post(func(n *node) { n.probeSandbox = func() { monitor.CheckNow(sandboxCheck) } })
	return nil
}

func fitnessOf(status health.Status) *api.Offer {
	offer := &api.Offer{Unhealthy: clip(status.Reason(), maxReason), FailingMounts: status.BadMounts(), Disks: disksOnOffer(status.Disks)}
	offer.NoCleanups = !status.Healthy() && !slices.ContainsFunc(status.Disks, func(d report.Disk) bool { return d.Writable })
	for _, check := range status.Failing {
		offer.NoCleanups = offer.NoCleanups || slices.Contains(fatalChecks, check.Code)
	}
	for _, check := range status.Checks() {
		if !slices.Contains(localChecks, check.Code) {
			check.Text, check.Advice = clip(check.Text, maxReason), clip(check.Advice, maxReason)
			offer.Checks = append(offer.Checks, check)
		}
	}
	return offer
}

func (a *Agent) restrictionReport() (all []report.Restriction) {
	for _, condition := range a.restrictions.Load().GetConditions() {
		all = append(all, report.Restriction{Code: condition.Code, Text: condition.Text, Advice: condition.Advice})
	}
	return all
}

func (a *Agent) laneReport() []report.Lane {
	var lanes []report.Lane
	if a.ask(a.ctx, func(n *node) {
		for i, stats := range n.roster.Lanes(time.Now()) {
			lanes = append(lanes, report.Lane{
				Name: lane.Lane(i).String(), Depth: stats.Queued, Running: stats.Running, WaitSeconds: stats.Oldest.Seconds(),
			})
		}
	}) != nil {
		return nil
	}
	return lanes
}

type metrics struct {
	registry *prometheus.Registry
	waits    [lane.Count]prometheus.Observer
	ends     map[api.Cause]prometheus.Counter
	failures prometheus.Counter
}

func newMetrics(a *Agent) *metrics {
	m := &metrics{registry: prometheus.NewRegistry(), ends: map[api.Cause]prometheus.Counter{}}
	m.registry.MustRegister(collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), useCollector{a.host})
	with := promauto.With(m.registry)
	waits := with.NewHistogramVec(prometheus.HistogramOpts{
		Name: "rung_lane_wait_seconds", Help: "Time from an attempt's arrival on the node to its launch.",
		Buckets: prometheus.ExponentialBuckets(0.001, 4, 10),
	}, []string{"lane"})
	for l := range lane.Lane(lane.Count) {
		m.waits[l] = waits.WithLabelValues(l.String())
	}
	ends := with.NewCounterVec(prometheus.CounterOpts{Name: "rung_node_attempts_ended_total", Help: "Attempts that ended, by cause."}, []string{"cause"})
	for number := range api.Cause_name {
		if cause := api.Cause(number); cause != api.Cause_CAUSE_UNSPECIFIED {
			m.ends[cause] = ends.WithLabelValues(cause.Word())
		}
	}
	m.failures = with.NewCounter(prometheus.CounterOpts{Name: "rung_node_attempts_failed_total", Help: "Attempts that started and did not succeed."})
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "rung_file_cache_bytes", Help: "The size of the cache of jobs' files."},
		func() float64 { return float64(a.files.Size()) })
	with.NewGaugeFunc(prometheus.GaugeOpts{Name: "rung_image_cache_bytes", Help: "The size of the cache of images."},
		func() float64 { return float64(a.images.Size()) })
	return m
}

func (m *metrics) launched(l lane.Lane, waited time.Duration) { m.waits[l].Observe(waited.Seconds()) }

func (m *metrics) ended(end *api.Ended) {
	m.ends[end.GetResult().GetCause()].Inc()
	if end.GetStartedAt() != nil && !end.GetResult().Succeeded() {
		m.failures.Inc()
	}
}
