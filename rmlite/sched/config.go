package sched

import (
	"fmt"
	"time"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/yamlfile"
)

// DefaultQueue names the queue that exists when none is configured.
const DefaultQueue = "default"

const maxBacklog = 1024

// Config is the scheduler's part of the RM's configuration. Start from DefaultConfig.
type Config struct {
	Queues []QueueConfig `yaml:"queues"`
	// DefaultQueues are tried in order for a job that names no queue.
	DefaultQueues []DefaultQueueRule `yaml:"default_queues"`
	// Resources are the counted resources of the whole cluster, such as licences.
	Resources resource.Counts `yaml:"resources"`
	// HalfLife is how fast past use is forgotten. With 0 it does not count.
	HalfLife time.Duration `yaml:"half_life"`
	// PreemptUsersAfter is how long a user waits below their share before they take room from others.
	PreemptUsersAfter Wait `yaml:"preempt_users_after"`
	// PreemptAfter is how long a queue waits below its guarantee before it takes room back.
	PreemptAfter time.Duration `yaml:"preempt_after"`
	// GatherAfter is how long a large task or a gang waits before room is reserved for it.
	GatherAfter time.Duration `yaml:"gather_after"`
	// HostWait and then RackWait are how long a stage declines other nodes for the ones that it prefers.
	HostWait time.Duration `yaml:"host_wait"`
	RackWait time.Duration `yaml:"rack_wait"`
	// RetryWait is how long a retry declines the nodes on which it failed.
	RetryWait time.Duration `yaml:"retry_wait"`
	// MasterShare is the part of the cluster, of a node and of a queue's cap that application masters may hold.
	MasterShare float64 `yaml:"master_share"`
	// Backlog is the most tasks that a full node is sent ahead of time.
	Backlog int `yaml:"backlog"`
}

// DefaultConfig has one queue that is open to everyone.
func DefaultConfig() Config {
	return Config{
		Queues:            []QueueConfig{{Name: DefaultQueue, Weight: 1}},
		HalfLife:          24 * time.Hour,
		PreemptUsersAfter: Wait(5 * time.Minute),
		PreemptAfter:      15 * time.Second,
		GatherAfter:       10 * time.Second,
		HostWait:          2 * time.Second,
		RackWait:          2 * time.Second,
		RetryWait:         5 * time.Second,
		MasterShare:       0.5,
		Backlog:           64,
	}
}

// Validate reports the first setting that cannot be used.
func (c Config) Validate() error {
	waits := []time.Duration{c.HalfLife, c.PreemptAfter, c.GatherAfter, c.HostWait, c.RackWait, c.RetryWait}
	for i, name := range []string{"half_life", "preempt_after", "gather_after", "host_wait", "rack_wait", "retry_wait"} {
		if waits[i] < 0 {
			return invalid(name, "is %s; write a duration of 0s or more", waits[i])
		}
	}
	if !(c.MasterShare > 0 && c.MasterShare < 1) {
		return invalid("master_share", "is %v; write a fraction above 0 and below 1, such as 0.5", c.MasterShare)
	}
	if c.Backlog < 0 || c.Backlog > maxBacklog {
		return invalid("backlog", "is %d; write a number from 0 to %d", c.Backlog, maxBacklog)
	}
	if _, share := promised(c.Queues); exceeds(share, 1) {
		return invalid("queues", "are guaranteed %s of the cluster together; lower a guarantee_share", percent(share))
	}
	return c.validateQueues()
}

func invalid(key, format string, args ...any) error {
	return &yamlfile.Invalid{Path: key, Reason: fmt.Sprintf(format, args...)}
}
