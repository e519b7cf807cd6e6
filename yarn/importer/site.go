package importer

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// rmFile and agentFile have the keys that an import can set.
type rmFile struct {
	Admins     []string      `yaml:"admins,omitempty,flow"`
	NodeExpiry time.Duration `yaml:"node_expiry,omitempty"`
	History    struct {
		MaxAge time.Duration `yaml:"max_age,omitempty"`
	} `yaml:"history,omitempty"`
	Racks struct {
		Table       string `yaml:"table,omitempty"`
		Script      string `yaml:"script,omitempty"`
		ScriptHosts int    `yaml:"script_hosts,omitempty"`
	} `yaml:"racks,omitempty"`
	Scheduling struct {
		MasterShare       float64        `yaml:"master_share,omitempty"`
		PreemptAfter      time.Duration  `yaml:"preempt_after,omitempty"`
		PreemptUsersAfter time.Duration  `yaml:"preempt_users_after,omitempty"`
		DefaultQueues     []defaultQueue `yaml:"default_queues,omitempty"`
		Queues            []*queue       `yaml:"queues,omitempty"`
	} `yaml:"scheduling,omitempty"`
}

type agentFile struct {
	CPU           float64   `yaml:"cpu,omitempty"`
	Memory        megabytes `yaml:"memory,omitempty"`
	WorkDirs      []string  `yaml:"work_dirs,omitempty"`
	LogDir        string    `yaml:"log_dir,omitempty"`
	FileCacheSize megabytes `yaml:"file_cache_size,omitempty"`
	YARN          struct {
		Enabled bool `yaml:"enabled,omitempty"`
	} `yaml:"yarn,omitempty"`
	Health struct {
		Disk struct {
			UnhealthyAbove string    `yaml:"unhealthy_above,omitempty"`
			HealthyBelow   string    `yaml:"healthy_below,omitempty"`
			MinFree        megabytes `yaml:"min_free,omitempty"`
		} `yaml:"disk,omitempty"`
		Scripts []script `yaml:"scripts,omitempty"`
	} `yaml:"health,omitempty"`
}

type script struct {
	Name     string        `yaml:"name"`
	Command  []string      `yaml:"command,flow"`
	Style    string        `yaml:"style"`
	Interval time.Duration `yaml:"interval,omitempty"`
	Timeout  time.Duration `yaml:"timeout,omitempty"`
}

// megabytes is YARN's unit of memory, which is binary.
type megabytes int64

func (m megabytes) MarshalText() ([]byte, error) {
	if m%1024 == 0 {
		return fmt.Appendf(nil, "%dGiB", m/1024), nil
	}
	return fmt.Appendf(nil, "%dMiB", m), nil
}

func (s *settings) megabytes(name string) megabytes { return megabytes(max(s.number(name), 0)) }

// racks reads the topology, which the RM takes from either file.
func (im *importer) racks(files ...*settings) {
	racks, mapping := &im.rm.Racks, ""
	for _, s := range files {
		const class = "net.topology.node.switch.mapping.impl"
		if named := s.text(class); strings.HasSuffix(named, "TableMapping") || strings.HasSuffix(named, "ScriptBasedMapping") {
			mapping = named
		} else if named != "" {
			s.leave(class, "Rung runs no Java class; write its answers as a table, and name that in `racks`")
		}
	}
	for _, s := range files {
		const table, program = "net.topology.table.file.name", "net.topology.script.file.name"
		used, unused, into := program, table, &racks.Script
		if strings.HasSuffix(mapping, "TableMapping") {
			used, unused, into = table, program, &racks.Table
		}
		if name := s.text(used); name != "" {
			*into = name
		}
		if s.text(unused) != "" {
			s.leave(unused, "net.topology.node.switch.mapping.impl does not use it")
		}
		if hosts := s.number("net.topology.script.number.args"); hosts > 0 {
			racks.ScriptHosts = int(hosts)
		}
	}
}

func (im *importer) cluster(site *settings) {
	im.rm.NodeExpiry = site.duration("yarn.nm.liveness-monitor.expiry-interval-ms", time.Millisecond)
	const retain, admins = "yarn.log-aggregation.retain-seconds", "yarn.admin.acl"
	if age := site.duration(retain, time.Second); age >= time.Hour {
		im.rm.History.MaxAge = age
	} else if site.text(retain) != "" {
		site.leave(retain, "`history.max_age` is an hour or longer, and never endless")
	}
	list, _ := site.raw(admins)
	if im.rm.Admins = accessList(list); slices.Contains(im.rm.Admins, everyone) {
		im.rm.Admins = nil
		site.leave(admins, "not everyone can be an admin; list users and @groups in `admins`")
	}
}

func (im *importer) nodes(site *settings) {
	const nm = "yarn.nodemanager."
	agent := &im.agent
	agent.CPU, agent.Memory = max(site.number(nm+"resource.cpu-vcores"), 0), site.megabytes(nm+"resource.memory-mb")
	agent.FileCacheSize = site.megabytes(nm + "localizer.cache.target-size-mb")
	agent.WorkDirs = site.dirs(nm+"local-dirs", "rung")
	if dirs := site.dirs(nm+"log-dirs", "rung-logs"); len(dirs) > 0 {
		agent.LogDir = dirs[0]
		if len(dirs) > 1 {
			site.leave(nm+"log-dirs", "an agent has one `log_dir`, so only the first is used")
		}
	}
	for _, service := range site.list(nm + "aux-services") {
		if service == "mapreduce_shuffle" || service == "mapreduce.shuffle" {
			agent.YARN.Enabled = true
		} else {
			site.leave(nm+"aux-services", "only MapReduce's shuffle is served")
		}
	}

	disk := &agent.Health.Disk
	disk.MinFree = site.megabytes(nm + "disk-health-checker.min-free-space-per-disk-mb")
	if full := site.number(nm + "disk-health-checker.max-disk-utilization-per-disk-percentage"); full > 0 {
		// YARN's own default is no gap, with which a disk at its limit flaps.
		low := full * 0.95
		if stated := site.number(nm + "disk-health-checker.disk-utilization-watermark-low-per-disk-percentage"); stated > 0 && stated < full {
			low = stated
		}
		disk.UnhealthyAbove, disk.HealthyBelow = fmt.Sprintf("%.4g%%", full), fmt.Sprintf("%.4g%%", low)
	}

	const checker = nm + "health-checker."
	names := site.list(checker + "scripts")
	if len(names) == 0 {
		names = []string{"script"}
	}
	for _, name := range names {
		program := site.text(checker + name + ".path")
		if program == "" {
			continue
		}
		every := func(key string) time.Duration {
			return cmp.Or(site.duration(checker+name+"."+key, time.Millisecond), site.duration(checker+key, time.Millisecond))
		}
		agent.Health.Scripts = append(agent.Health.Scripts, script{
			Name: name, Command: append([]string{program}, site.list(checker+name+".opts")...), Style: "hadoop",
			Interval: cmp.Or(every("interval-ms"), 10*time.Minute), Timeout: every("timeout-ms"),
		})
	}
}

// dirs gives Rung a directory inside each of YARN's, so that both can run on a host.
func (s *settings) dirs(name, inside string) []string {
	var dirs []string
	for _, dir := range s.list(name) {
		if dir = strings.TrimPrefix(dir, "file:"); path.IsAbs(dir) {
			dirs = append(dirs, path.Join(dir, inside))
		} else {
			s.leave(name, "it has a path that is not absolute")
		}
	}
	return dirs
}
