package rmlite

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/rung/rung/api"
)

type metrics struct {
	registry *prometheus.Registry
	commits  prometheus.Histogram
	results  prometheus.Counter
	jobs     *prometheus.CounterVec
}

func newMetrics(rm *RM) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(activityCollector{rm})
	with := promauto.With(registry)
	return &metrics{
		registry: registry,
		commits: with.NewHistogram(prometheus.HistogramOpts{
			Name: "rung_rm_commit_seconds", Help: "Time to make a batch of changes durable.", Buckets: prometheus.ExponentialBuckets(0.00025, 2, 14),
		}),
		results: with.NewCounter(prometheus.CounterOpts{Name: "rung_rm_results_total", Help: "Results of attempts that nodes have reported."}),
		jobs:    with.NewCounterVec(prometheus.CounterOpts{Name: "rung_rm_jobs_ended_total", Help: "Jobs that have ended."}, []string{"state"}),
	}
}

var (
	leaderDesc  = prometheus.NewDesc("rung_rm_leader", "1 if this RM leads.", nil, nil)
	nodesDesc   = prometheus.NewDesc("rung_nodes", "Nodes in each state.", []string{"state"}, nil)
	jobsDesc    = prometheus.NewDesc("rung_rm_unfinished_jobs", "Jobs that have not ended.", nil, nil)
	heldDesc    = prometheus.NewDesc("rung_rm_attempts", "Attempts that nodes hold.", nil, nil)
	waitingDesc = prometheus.NewDesc("rung_rm_waiting_tasks", "Tasks that wait for room.", []string{"lane"}, nil)
)

// activityCollector reads the cluster at each scrape.
type activityCollector struct{ rm *RM }

func (activityCollector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{leaderDesc, nodesDesc, jobsDesc, heldDesc, waitingDesc} {
		descs <- desc
	}
}

func (a activityCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	l := a.rm.standing.Load().leader
	if l == nil {
		gauge(leaderDesc, 0)
		return
	}
	activity, err := l.measure()
	if err != nil {
		gauge(leaderDesc, 0)
		return
	}
	gauge(leaderDesc, 1)
	gauge(jobsDesc, activity.Jobs)
	gauge(heldDesc, int(activity.Sample.Running))
	for state := api.NodeState_NODE_STATE_READY; state <= api.NodeState_NODE_STATE_LOST; state++ {
		gauge(nodesDesc, activity.Nodes[state], state.Word())
	}
	for _, lane := range activity.Lanes {
		gauge(waitingDesc, int(lane.Waiting), lane.Lane)
	}
}
