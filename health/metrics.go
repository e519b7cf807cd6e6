package health

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rung/rung/health/report"
)

// collector reads the Monitor at each scrape, so that an idle daemon spends nothing on metrics.
type collector struct{ m *Monitor }

// Describe sends nothing, because the set of checks changes with the configuration.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	s, r := samples(out), c.m.Report()
	s.gauge("rung_healthy", "1 if no check stops the daemon's work.", oneIf(r.Healthy), prometheus.Labels{"daemon": r.Daemon})
	for _, check := range r.Checks {
		labels := prometheus.Labels{"check": check.Code, "mount": report.Printable(check.Mount + check.Disk)}
		s.gauge("rung_health_check_failing", "1 if the check fails.", oneIf(check.State == report.Failing), labels)
		s.gauge("rung_health_check_warning", "1 if the check warns.", oneIf(check.State == report.Warning), labels)
	}
	for _, lane := range r.Lanes {
		labels := prometheus.Labels{"lane": lane.Name}
		s.gauge("rung_lane_depth", "Attempts that wait in the lane.", float64(lane.Depth), labels)
		s.gauge("rung_lane_running", "Attempts of the lane that run.", float64(lane.Running), labels)
		s.gauge("rung_lane_oldest_wait_seconds", "How long the oldest attempt in the lane has waited.", lane.WaitSeconds, labels)
	}
	for _, d := range c.m.disks {
		if usage := d.latest.Load(); usage != nil {
			labels := prometheus.Labels{"disk": cmp.Or(report.Printable(d.label()), d.name)}
			s.gauge("rung_disk_size_bytes", "The disk's size, less what is reserved for root.", float64(usage.space.total), labels)
			s.gauge("rung_disk_free_bytes", "Bytes that tasks could still write.", float64(usage.space.free), labels)
			s.gauge("rung_disk_free_inodes", "Inodes that are free.", float64(usage.inodes.free), labels)
		}
	}
	if logs := c.m.options.Janitor; logs != nil {
		usage := logs.Usage()
		s.gauge("rung_log_entries", "Attempts that have a place in the log directory.", float64(usage.Entries), nil)
		s.gauge("rung_log_bytes", "The size of the log directory.", float64(usage.Bytes), nil)
		s.gauge("rung_log_uncopied_entries", "Finished attempts whose logs the RM has no copy of.", float64(usage.Uncopied), nil)
		s.counter("rung_log_pruned_total", "Entries that the janitor removed.", usage.Pruned)
		s.counter("rung_log_lost_total", "Entries that the janitor removed before the RM had a copy.", usage.Lost)
	}
	s.counter("rung_alerts_dropped_total", "Deliveries of alerts that were given up.", c.m.alerts.Dropped())
}

type samples chan<- prometheus.Metric

func (s samples) gauge(name, help string, value float64, labels prometheus.Labels) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, labels), prometheus.GaugeValue, value)
}

func (s samples) counter(name, help string, value int64) {
	s <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, nil), prometheus.CounterValue, float64(value))
}

func oneIf(truth bool) float64 {
	if truth {
		return 1
	}
	return 0
}
