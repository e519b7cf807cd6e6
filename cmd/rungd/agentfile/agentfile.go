// Package agentfile reads agent.yaml, which holds the agent's own settings and those of the services beside it.
package agentfile

import (
	"cmp"

	"github.com/rung/rung/agent"
	"github.com/rung/rung/internal/userlist"
	"github.com/rung/rung/internal/yamlfile"
	"github.com/rung/rung/yarn/shuffle"
)

// File is the whole configuration.
type File struct {
	agent.Config `yaml:",inline"`
	YARN         shuffle.Config `yaml:"yarn"`
}

// Default is the configuration of an agent that has no file.
func Default() File { return File{Config: agent.DefaultConfig(), YARN: shuffle.DefaultConfig()} }

// Load reads and validates a file. What it leaves out has its default.
func Load(path string) (File, error) {
	file := Default()
	source, err := yamlfile.Load(path, &file)
	if err != nil {
		return File{}, err
	}
	return file, source.Locate(cmp.Or(userlist.CheckSpelling(file, source), file.Validate(), yamlfile.Under("yarn", file.YARN.Validate())))
}

// Locate gives the line in a file to a fault that was found after it was loaded, as by an RM.
func Locate(path string, fault error) error {
	if fault == nil {
		return nil
	}
	source, _ := yamlfile.Load(path, new(File)) // If the file has changed since, the fault only lacks its line.
	return source.Locate(fault)
}
