package rmlite

import (
	"cmp"
	"time"

	"github.com/rung/rung/health"
	"github.com/rung/rung/internal/yamlfile"
	"github.com/rung/rung/rmlite/blacklist"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/election"
	"github.com/rung/rung/rmlite/sched"
	"github.com/rung/rung/rmlite/topology"
)

// Config is the RM's configuration file.
type Config struct {
	// Name tells this RM from the others. Empty means the host's name.
	Name string `yaml:"name"`
	// Socket is the unix socket's path. Empty means rm.sock in the RM's directory.
	Socket string `yaml:"socket"`
	// Blobs is a directory or an s3:// URL. Empty means beneath the RM's directory.
	Blobs string              `yaml:"blobs"`
	Etcd  election.EtcdConfig `yaml:"etcd"`
	// Failover is "auto" or "manual".
	Failover string `yaml:"failover"`

	NodeExpiry time.Duration    `yaml:"node_expiry"`
	Ports      PortRange        `yaml:"ports"`
	Limits     Limits           `yaml:"limits"`
	Scheduling sched.Config     `yaml:"scheduling"`
	Blacklist  blacklist.Config `yaml:"blacklist"`
	Racks      topology.Config  `yaml:"racks"`
	Health     health.Config    `yaml:"health"`
}

// PortRange bounds the ports that tasks are allotted.
type PortRange struct {
	First uint16 `yaml:"first"`
	Last  uint16 `yaml:"last"`
}

// Limits hold for each user.
type Limits struct {
	QueuedJobs int `yaml:"queued_jobs"`
}

// DefaultConfig is the configuration of an RM that has no file.
func DefaultConfig() Config {
	defaults := cluster.DefaultConfig()
	return Config{
		Failover:   "auto",
		NodeExpiry: defaults.NodeExpiry,
		Ports:      PortRange{uint16(defaults.FirstPort), uint16(defaults.LastPort)},
		Limits:     Limits{QueuedJobs: defaults.MaxQueuedJobs},
		Scheduling: defaults.Scheduling,
		Blacklist:  defaults.Blacklist,
		Racks:      topology.DefaultConfig(),
		Health:     health.DefaultConfig(),
	}
}

// LoadConfig reads a configuration file over the defaults.
func LoadConfig(path string) (Config, error) {
	config := DefaultConfig()
	source, err := yamlfile.Load(path, &config)
	if err != nil {
		return config, err
	}
	return config, source.Locate(config.Validate())
}

// Validate reports the first setting that cannot work.
func (c Config) Validate() error {
	switch {
	case c.Failover != "auto" && c.Failover != "manual":
		return &yamlfile.Invalid{Path: "failover", Reason: "must be auto or manual"}
	case c.NodeExpiry < time.Second:
		return &yamlfile.Invalid{Path: "node_expiry", Reason: "must be at least 1s"}
	case c.Ports.First < 1024 || c.Ports.Last < c.Ports.First:
		return &yamlfile.Invalid{Path: "ports", Reason: "first must be at least 1024, and last at least first"}
	case c.Limits.QueuedJobs < 1:
		return &yamlfile.Invalid{Path: "limits.queued_jobs", Reason: "must be at least 1"}
	}
	return cmp.Or(
		yamlfile.Under("scheduling", c.Scheduling.Validate()),
		yamlfile.Under("blacklist", c.Blacklist.Validate()),
		yamlfile.Under("racks", c.Racks.Validate()),
		yamlfile.Under("health", c.Health.Validate()),
	)
}

func (c Config) cluster() cluster.Config {
	return cluster.Config{
		NodeExpiry: c.NodeExpiry, MaxQueuedJobs: c.Limits.QueuedJobs, FirstPort: uint32(c.Ports.First), LastPort: uint32(c.Ports.Last),
		Scheduling: c.Scheduling, Blacklist: c.Blacklist,
	}
}
