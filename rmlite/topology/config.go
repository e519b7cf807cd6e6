package topology

import (
	"fmt"
	"os/exec"
	"time"

	"github.com/rung/rung/internal/yamlfile"
)

// Config says where racks come from. With both sources, the script is asked about the hosts that the table lacks.
type Config struct {
	// Table is the path of a table file.
	Table string `yaml:"table"`
	// Script is the path of a Hadoop topology script, which is given hosts and prints a rack for each.
	Script string `yaml:"script"`
	// ScriptHosts is the most hosts that one call is given.
	ScriptHosts int `yaml:"script_hosts"`
	// ScriptTime is the limit on one call.
	ScriptTime time.Duration `yaml:"script_time"`
	// CheckEvery is how often the table file is looked at, and a failed script is tried again.
	CheckEvery time.Duration `yaml:"check_every"`
}

// DefaultConfig puts every host in DefaultRack. A setting left at zero also takes its default.
func DefaultConfig() Config {
	return Config{ScriptHosts: 100, ScriptTime: 10 * time.Second, CheckEvery: time.Second}
}

// Validate checks the settings, and that the table can be read and the script found.
func (c Config) Validate() error {
	_, err := c.load()
	return err
}

func (c Config) load() (*Table, error) {
	const mostArguments = 5000
	switch {
	case c.ScriptHosts < 0 || c.ScriptHosts > mostArguments:
		return nil, &yamlfile.Invalid{Path: "script_hosts", Reason: fmt.Sprintf("must be from 1 to %d", mostArguments)}
	case c.ScriptTime < 0:
		return nil, &yamlfile.Invalid{Path: "script_time", Reason: "must be longer than 0s"}
	case c.CheckEvery < 0:
		return nil, &yamlfile.Invalid{Path: "check_every", Reason: "must be longer than 0s"}
	}
	if c.Script != "" {
		if _, err := exec.LookPath(c.Script); err != nil {
			return nil, yamlfile.Under("script", fmt.Errorf("%w; give the path of an executable file", err))
		}
	}
	if c.Table == "" {
		return nil, nil
	}
	table, err := LoadTable(c.Table)
	return table, yamlfile.Under("table", err)
}
