// Package monitor tells admins how the cluster does: by metrics, and by alerts about nodes and jobs.
package monitor

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
)

// Metrics lasts as long as the RM.
type Metrics struct {
	Registry *prometheus.Registry
	commits  prometheus.Histogram
	results  prometheus.Counter
	jobs     *prometheus.CounterVec
}

// NewMetrics registers the metrics. measure is called at each scrape, and reports whether this RM leads.
func NewMetrics(measure func() (cluster.Activity, bool)) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(activityCollector(measure))
	with := promauto.With(registry)
	return &Metrics{
		Registry: registry,
		commits: with.NewHistogram(prometheus.HistogramOpts{
			Name: "rung_rm_commit_seconds", Help: "Time to make a batch of changes durable.", Buckets: prometheus.ExponentialBuckets(0.00025, 2, 14),
		}),
		results: with.NewCounter(prometheus.CounterOpts{Name: "rung_rm_results_total", Help: "Results of attempts that nodes have reported."}),
		jobs:    with.NewCounterVec(prometheus.CounterOpts{Name: "rung_rm_jobs_ended_total", Help: "Jobs that have ended."}, []string{"state"}),
	}
}

// Committed counts a commit.
func (m *Metrics) Committed(took time.Duration) { m.commits.Observe(took.Seconds()) }

// Reported counts the results in a node's report.
func (m *Metrics) Reported(results int) { m.results.Add(float64(results)) }

var (
	leaderDesc  = prometheus.NewDesc("rung_rm_leader", "1 if this RM leads.", nil, nil)
	nodesDesc   = prometheus.NewDesc("rung_nodes", "Nodes in each state.", []string{"state"}, nil)
	amissDesc   = prometheus.NewDesc("rung_nodes_needing_attention", "Nodes that have a warning or a fault.", nil, nil)
	jobsDesc    = prometheus.NewDesc("rung_rm_unfinished_jobs", "Jobs that have not ended.", nil, nil)
	heldDesc    = prometheus.NewDesc("rung_rm_attempts", "Attempts that nodes hold.", nil, nil)
	waitingDesc = prometheus.NewDesc("rung_rm_waiting_tasks", "Tasks that wait for room.", []string{"lane"}, nil)
)

// activityCollector reads the cluster at each scrape.
type activityCollector func() (cluster.Activity, bool)

func (activityCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		leaderDesc, nodesDesc, amissDesc, jobsDesc, heldDesc, waitingDesc, capacityDesc, allocatedDesc,
		queueAllocatedDesc, queueGuaranteeDesc, queueCapDesc, queueShareDesc, queueRunningDesc, queueWaitingDesc, queueLongestDesc, queueWaitsDesc,
	} {
		descs <- desc
	}
}

func (measure activityCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	activity, leads := measure()
	if !leads {
		gauge(leaderDesc, 0)
		return
	}
	gauge(leaderDesc, 1)
	collectQueues(out, activity)
	gauge(amissDesc, activity.NeedAttention)
	gauge(jobsDesc, activity.Jobs)
	gauge(heldDesc, int(activity.Sample.Running))
	for state := api.NodeState_NODE_STATE_READY; state <= api.NodeState_NODE_STATE_LOST; state++ {
		gauge(nodesDesc, activity.Nodes[state], state.Word())
	}
	for _, lane := range activity.Lanes {
		gauge(waitingDesc, int(lane.Waiting), lane.Lane)
	}
}
