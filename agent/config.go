package agent

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/health"
	"github.com/rung/rung/health/janitor"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/yamlfile"
	"github.com/rung/rung/isolation"
	"github.com/rung/rung/isolation/device"
	"github.com/rung/rung/isolation/image"
)

// Config is an agent's configuration file. Start from DefaultConfig. docs/reference/settings.md explains each setting.
type Config struct {
	Name string `yaml:"name"`
	// RM holds one or more addresses, with commas between.
	RM string `yaml:"rm"`
	// CPU and Memory are the room for work. Zero means every core, and the memory less the reserve and the system's headroom.
	CPU     resource.Millicores `yaml:"cpu"`
	Memory  resource.Bytes      `yaml:"memory"`
	Reserve Reserve             `yaml:"reserve"`
	// Resources are the node's own counted resources, and Devices those that are served by devices, with their CDI kinds.
	Resources resource.Counts   `yaml:"resources"`
	Devices   map[string]string `yaml:"devices"`
	CDIDirs   []string          `yaml:"cdi_dirs"`
	PinCores  bool              `yaml:"pin_cores"`
	Labels    map[string]string `yaml:"labels"`
	// Address is where peers reach the node's tasks. Empty means this host's own on the way to the RM.
	Address string `yaml:"address"`
	// OpenGangPorts lets anyone reach the ports of the node's gangs.
	OpenGangPorts bool `yaml:"open_gang_ports"`
	// Account is a name or a numeric uid. Empty means rung-task, or nobody where that does not exist.
	Account       string            `yaml:"account"`
	Mounts        []Mount           `yaml:"mounts"`
	Env           map[string]string `yaml:"env"`
	WorkDirs      []string          `yaml:"work_dirs"`
	LogDir        string            `yaml:"log_dir"`
	LogCap        resource.Bytes    `yaml:"log_cap"`
	Logs          janitor.Limits    `yaml:"logs"`
	FileCacheSize resource.Bytes    `yaml:"file_cache_size"`
	Images        image.Config      `yaml:"images"`
	CgroupParent  string            `yaml:"cgroup_parent"`
	Health        health.Config     `yaml:"health"`
}

// Reserve is the room that only cleanups take.
type Reserve struct {
	CPU    resource.Millicores `yaml:"cpu"`
	Memory resource.Bytes      `yaml:"memory"`
}

// Mount is a host path, with all that is under it, that tasks may ask for.
type Mount struct {
	Path string `yaml:"path"`
	// Users may mount it. "*" stands for everyone, and @NAME for a group on the RM's host.
	Users    []string `yaml:"users" people:"users"`
	Writable bool     `yaml:"writable"`
	// AsUser runs a task that mounts it with its user's own uid and groups.
	AsUser bool `yaml:"as_user"`
	// Group is a name or a gid that tasks with this mount get as a supplementary group.
	Group string `yaml:"group"`
}

// DefaultConfig is the configuration of an agent that has no file.
func DefaultConfig() Config {
	name, _ := os.Hostname() // Validate asks for a name if there is none.
	return Config{
		Name: name, RM: api.DefaultSocket, Reserve: Reserve{CPU: lane.DefaultReserve.CPU, Memory: lane.DefaultReserve.Memory},
		LogCap: isolation.DefaultLogCap, Logs: janitor.DefaultLimits(),
		FileCacheSize: 10 * resource.GiB, Images: image.DefaultConfig(),
		Health: health.DefaultConfig(), CDIDirs: device.DefaultDirs(),
	}
}

const (
	minLogCap = 4 * resource.KiB
	minCPU    = 10
	minMemory = 4 * resource.MiB
)

var addressPattern = regexp.MustCompile(`^([A-Za-z0-9._-]{0,253}|[0-9A-Fa-f.]*:[0-9A-Fa-f.]*:[0-9A-Fa-f:.]*)$`)

// Validate reports the first setting that cannot work.
func (c Config) Validate() error {
	tooLittleCPU := fmt.Sprintf("must be at least %s", resource.Millicores(minCPU))
	tooLittleMemory := fmt.Sprintf("must be at least %s", minMemory)
	_, mountErr := resolveMounts(c.Mounts)
	return cmp.Or(
		yamlfile.Require(api.IsNodeName(c.Name), "name",
			fmt.Sprintf("%.60q cannot name a node; use letters, digits, dots, dashes and underscores, as in a host's name", c.Name)),
		yamlfile.Require(strings.TrimSpace(c.RM) != "", "rm", "must give the RM's socket or HOST:PORT"),
		yamlfile.Require(c.CPU == 0 || c.CPU >= minCPU, "cpu", tooLittleCPU),
		yamlfile.Require(c.Memory == 0 || c.Memory >= minMemory, "memory", tooLittleMemory),
		yamlfile.Require(c.Reserve.CPU >= minCPU, "reserve.cpu", tooLittleCPU),
		yamlfile.Require(c.Reserve.Memory >= minMemory, "reserve.memory", tooLittleMemory),
		yamlfile.Require(addressPattern.MatchString(c.Address), "address", "must be a host's name or IP address, with no port"),
		yamlfile.Require(c.LogDir == "" || filepath.IsAbs(c.LogDir), "log_dir", "must be an absolute path"),
		yamlfile.Require(c.LogCap >= minLogCap, "log_cap", fmt.Sprintf("must be at least %s", minLogCap)),
		validateWorkDirs(c.WorkDirs),
		validateEnv(c.Env),
		c.validateDevices(),
		mountErr,
		yamlfile.Under("logs", c.Logs.Validate()),
		yamlfile.Under("images", c.Images.Validate()),
		yamlfile.Under("health", c.Health.Validate()),
	)
}

func validateEnv(env map[string]string) error {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		path := "env." + name
		if err := cmp.Or(
			yamlfile.Require(jobspec.IsVariableName(name), path, jobspec.BadVariableName),
			yamlfile.Require(!strings.HasPrefix(name, "RUNG_"), path, "begins with RUNG_, which is kept for Rung's own variables; rename it"),
			yamlfile.Require(!strings.Contains(env[name], "\x00"), path, "holds a NUL byte, which no variable can"),
		); err != nil {
			return err
		}
	}
	return nil
}

// needRestart names the settings in which next differs from c, and which hold for the life of an agent.
func (c Config) needRestart(next Config) []string {
	var names []string
	for name, same := range map[string]bool{
		"name": c.Name == next.Name, "rm": c.RM == next.RM, "cpu": c.CPU == next.CPU, "memory": c.Memory == next.Memory,
		"reserve": c.Reserve == next.Reserve, "address": c.Address == next.Address, "account": c.Account == next.Account,
		"log_dir": c.LogDir == next.LogDir, "work_dirs": slices.Equal(c.WorkDirs, next.WorkDirs), "cgroup_parent": c.CgroupParent == next.CgroupParent,
		"pin_cores": c.PinCores == next.PinCores, "open_gang_ports": c.OpenGangPorts == next.OpenGangPorts,
	} {
		if !same {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
