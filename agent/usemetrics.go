package agent

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/rung/rung/isolation"
)

// useCollector reads the cgroups of the room for work and of the reserve at each scrape.
type useCollector struct{ host *isolation.Host }

var (
	tasksCPU       = prometheus.NewDesc("rung_tasks_cpu_seconds_total", "CPU time that tasks have used.", []string{"room"}, nil)
	tasksMemory    = prometheus.NewDesc("rung_tasks_memory_bytes", "Memory that tasks hold, with their cached files.", []string{"room"}, nil)
	tasksProcesses = prometheus.NewDesc("rung_tasks_processes", "Processes and threads of tasks.", []string{"room"}, nil)
)

func (useCollector) Describe(out chan<- *prometheus.Desc) {
	out <- tasksCPU
	out <- tasksMemory
	out <- tasksProcesses
}

func (c useCollector) Collect(out chan<- prometheus.Metric) {
	for room, reserve := range map[string]bool{"work": false, "reserve": true} {
		use, err := c.host.Use(reserve)
		if err != nil {
			continue // The sandbox check reports a cgroup that has gone.
		}
		out <- prometheus.MustNewConstMetric(tasksCPU, prometheus.CounterValue, use.CPU.Seconds(), room)
		out <- prometheus.MustNewConstMetric(tasksMemory, prometheus.GaugeValue, float64(use.Memory), room)
		out <- prometheus.MustNewConstMetric(tasksProcesses, prometheus.GaugeValue, float64(use.Processes), room)
	}
}
