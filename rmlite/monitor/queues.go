package monitor

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/cluster"
)

// The values of every label here come from what admins configure: queues, and the resources that the cluster offers.
// None is a user's or a job's, so the number of series does not grow with use.

func queueDesc(name, help string, more ...string) *prometheus.Desc {
	return prometheus.NewDesc("rung_queue_"+name, help, append([]string{"queue", "leaf"}, more...), nil)
}

var (
	capacityDesc  = prometheus.NewDesc("rung_cluster_capacity", "What the nodes that are not lost offer: cores, bytes or a count.", []string{"resource"}, nil)
	allocatedDesc = prometheus.NewDesc("rung_cluster_allocated", "What tasks hold of the capacity.", []string{"resource"}, nil)

	queueAllocatedDesc = queueDesc("allocated", "What the queue's tasks hold: cores, bytes or a count.", "resource")
	queueGuaranteeDesc = queueDesc("guarantee", "What the queue is guaranteed, if anything.", "resource")
	queueCapDesc       = queueDesc("cap", "The most that the queue may hold, if it has a cap.", "resource")
	queueShareDesc     = queueDesc("share_ratio", "The queue's dominant share of the cluster.")
	queueRunningDesc   = queueDesc("running_tasks", "Tasks that hold room.")
	queueWaitingDesc   = queueDesc("waiting_tasks", "Tasks that wait for room.")
	queueLongestDesc   = queueDesc("longest_wait_seconds", "The longest that a task which still waits has done so.")
	queueWaitsDesc     = prometheus.NewDesc("rung_queue_wait_seconds", "How long the attempts that started had waited.", []string{"queue"}, nil)
)

// inBaseUnits gives cores, and not thousandths of them.
func inBaseUnits(room *api.Room, d resource.Dimension) float64 {
	amount := float64(room.Value().Amount(d))
	if d == resource.CPU {
		return amount / float64(resource.Core)
	}
	return amount
}

func collectQueues(out chan<- prometheus.Metric, activity cluster.Activity) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	offered := append([]resource.Dimension{resource.CPU, resource.Memory}, activity.Sample.Room.Value().Extra().Dimensions()...)
	for _, d := range offered {
		gauge(capacityDesc, inBaseUnits(activity.Sample.Room, d), d.Key)
		gauge(allocatedDesc, inBaseUnits(activity.Sample.Used, d), d.Key)
	}
	for _, q := range activity.Queues {
		leaf := strconv.FormatBool(!q.HasChildren)
		gauge(queueShareDesc, q.Share.Fraction, q.Name, leaf)
		gauge(queueRunningDesc, float64(q.Share.Running), q.Name, leaf)
		gauge(queueWaitingDesc, float64(q.Share.Waiting), q.Name, leaf)
		gauge(queueLongestDesc, q.Share.Wait.AsDuration().Seconds(), q.Name, leaf)
		for _, d := range offered {
			gauge(queueAllocatedDesc, inBaseUnits(q.Share.Used, d), q.Name, leaf, d.Key)
		}
		for _, d := range q.Guarantee.Value().Dimensions() {
			gauge(queueGuaranteeDesc, inBaseUnits(q.Guarantee, d), q.Name, leaf, d.Key)
		}
		for _, d := range q.Cap.Value().Dimensions() {
			gauge(queueCapDesc, inBaseUnits(q.Cap, d), q.Name, leaf, d.Key)
		}
		for _, forbidden := range q.Forbids {
			gauge(queueCapDesc, 0, q.Name, leaf, forbidden)
		}
		if !q.HasChildren {
			out <- waitHistogram(q.Name, activity.Waits[q.Name])
		}
	}
}

func waitHistogram(queue string, waits cluster.Waits) prometheus.Metric {
	buckets := map[float64]uint64{}
	for i, bound := range cluster.WaitBounds {
		buckets[bound.Seconds()] = waits.Within[i]
	}
	return prometheus.MustNewConstHistogram(queueWaitsDesc, waits.Count, waits.Seconds, buckets, queue)
}
