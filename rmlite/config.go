package rmlite

import (
	"cmp"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/rung/rung/health"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/userlist"
	"github.com/rung/rung/internal/yamlfile"
	"github.com/rung/rung/rmlite/blacklist"
	"github.com/rung/rung/rmlite/blob"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/election"
	"github.com/rung/rung/rmlite/retention"
	"github.com/rung/rung/rmlite/sched"
	"github.com/rung/rung/rmlite/topology"
)

// Config is the RM's configuration file.
type Config struct {
	// Name tells this RM from the others. Empty means the host's name.
	Name string `yaml:"name"`
	// Socket is the unix socket's path. Empty means rm.sock in the RM's directory.
	Socket string `yaml:"socket"`
	// Listen is the HOST:PORT on which to serve TLS. Empty means only the socket.
	Listen string `yaml:"listen"`
	// Advertise is the HOST:PORT that tokens carry. Empty means Listen, or this host's first address if that is every one.
	Advertise string `yaml:"advertise"`
	// CertificateLifetime is how long a node or a login lasts without reaching an RM.
	CertificateLifetime time.Duration `yaml:"certificate_lifetime"`
	// Admins are admins on the socket and with any login, as root is on the socket.
	Admins []string `yaml:"admins" people:"users"`
	// SecretKey is the file with the key for jobs' secrets. Empty means secret.key beside the RM's store.
	SecretKey string `yaml:"secret_key"`
	// Blobs is a directory or an s3:// URL. Empty means beneath the RM's directory.
	Blobs string              `yaml:"blobs"`
	Etcd  election.EtcdConfig `yaml:"etcd"`
	// Failover is "auto" or "manual".
	Failover string `yaml:"failover"`

	NodeExpiry time.Duration    `yaml:"node_expiry"`
	TaskLease  time.Duration    `yaml:"task_lease"`
	Ports      PortRange        `yaml:"ports"`
	Limits     Limits           `yaml:"limits"`
	History    retention.Rules  `yaml:"history"`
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
	QueuedJobs     int `yaml:"queued_jobs"`
	CallsPerSecond int `yaml:"calls_per_second"`
	// StoredBytes bounds uploads, outputs and copies of logs together. Zero suits the storage.
	StoredBytes resource.Bytes `yaml:"stored_bytes"`
}

// DefaultConfig is the configuration of an RM that has no file.
func DefaultConfig() Config {
	defaults := cluster.DefaultConfig()
	return Config{
		CertificateLifetime: 90 * 24 * time.Hour,
		Failover:            "auto",
		NodeExpiry:          defaults.NodeExpiry,
		TaskLease:           defaults.TaskLease,
		Ports:               PortRange{uint16(defaults.FirstPort), uint16(defaults.LastPort)},
		Limits:              Limits{QueuedJobs: defaults.MaxQueuedJobs, CallsPerSecond: 10_000},
		History:             retention.Rules{MaxAge: 30 * 24 * time.Hour, MinAge: time.Hour},
		Scheduling:          defaults.Scheduling,
		Blacklist:           defaults.Blacklist,
		Racks:               topology.DefaultConfig(),
		Health:              health.DefaultConfig(),
	}
}

// LoadConfig reads a configuration file over the defaults.
func LoadConfig(path string) (Config, error) {
	config := DefaultConfig()
	source, err := yamlfile.Load(path, &config)
	if err != nil {
		return config, err
	}
	for _, notice := range source.Notices {
		slog.Warn(notice)
	}
	for queue := range config.Scheduling.AllQueues() {
		if key := "scheduling." + queue.Key + ".users"; source.Has(key) && queue.Users == nil {
			return config, source.Locate(&yamlfile.Invalid{Path: key, Reason: "lists nobody; write `users: []` to close the queue, or remove the key to open it to all"})
		}
	}
	return config, source.Locate(cmp.Or(userlist.CheckSpelling(config, source), config.Validate(), config.checkPeople()))
}

// Validate reports the first setting that cannot work.
func (c Config) Validate() error {
	switch {
	case c.Failover != "auto" && c.Failover != "manual":
		return &yamlfile.Invalid{Path: "failover", Reason: "must be auto or manual"}
	case c.NodeExpiry < time.Second:
		return &yamlfile.Invalid{Path: "node_expiry", Reason: "must be at least 1s"}
	case c.TaskLease < time.Second:
		return &yamlfile.Invalid{Path: "task_lease", Reason: "must be at least 1s"}
	case c.Ports.First < 1024 || c.Ports.Last < c.Ports.First:
		return &yamlfile.Invalid{Path: "ports", Reason: "first must be at least 1024, and last at least first"}
	case c.Listen != "" && !isHostPort(c.Listen, false):
		return &yamlfile.Invalid{Path: "listen", Reason: "must be HOST:PORT, such as 10.0.0.1:8040, or :8040 for every address"}
	case c.Advertise != "" && (c.Listen == "" || !isHostPort(c.Advertise, true)):
		return &yamlfile.Invalid{Path: "advertise", Reason: "must be one HOST:PORT at which other hosts reach this RM, and needs `listen`"}
	case c.CertificateLifetime < 3*time.Second:
		return &yamlfile.Invalid{Path: "certificate_lifetime", Reason: "must be at least 3s"}
	case c.Limits.CallsPerSecond < 1:
		return &yamlfile.Invalid{Path: "limits.calls_per_second", Reason: "must be at least 1"}
	case c.Limits.StoredBytes < 0:
		return &yamlfile.Invalid{Path: "limits.stored_bytes", Reason: "must not be negative"}
	case c.History.MinAge < time.Second:
		return &yamlfile.Invalid{Path: "history.min_age", Reason: "must be at least 1s"}
	case c.History.MaxAge < c.History.MinAge:
		return &yamlfile.Invalid{Path: "history.max_age", Reason: "must be at least history.min_age, which is " + c.History.MinAge.String()}
	case c.Limits.QueuedJobs < 1:
		return &yamlfile.Invalid{Path: "limits.queued_jobs", Reason: "must be at least 1"}
	}
	// Either may be left to a flag.
	if err := c.Etcd.Validate(); err != nil && len(c.Etcd.Endpoints) > 0 {
		return &yamlfile.Invalid{Path: "etcd", Reason: err.Error()}
	}
	if err := blob.CheckLocation(c.Blobs); err != nil && c.Blobs != "" {
		return &yamlfile.Invalid{Path: "blobs", Reason: err.Error()}
	}
	return cmp.Or(
		yamlfile.Under("scheduling", c.Scheduling.Validate()),
		yamlfile.Under("blacklist", c.Blacklist.Validate()),
		yamlfile.Under("racks", c.Racks.Validate()),
		yamlfile.Under("health", c.Health.Validate()),
	)
}

// isHostPort checks an address to listen on, or with toDial one that others can connect to.
func isHostPort(address string, toDial bool) bool {
	host, port, _ := net.SplitHostPort(address)
	number, err := strconv.ParseUint(port, 10, 16)
	anywhere := host == "" || net.ParseIP(host).IsUnspecified() || number == 0
	return err == nil && !strings.ContainsAny(host, "/, ") && (!toDial || !anywhere)
}

func (c Config) cluster() cluster.Config {
	return cluster.Config{
		NodeExpiry: c.NodeExpiry, TaskLease: c.TaskLease, MaxQueuedJobs: c.Limits.QueuedJobs,
		FirstPort: uint32(c.Ports.First), LastPort: uint32(c.Ports.Last),
		NamesGroups: len(userlist.Mentions(c.Scheduling)) > 0, Scheduling: c.Scheduling, Blacklist: c.Blacklist,
	}
}
