package agent

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// dirs is where an agent keeps things. docs/how/agent.md describes each.
type dirs struct {
	top, identity, diskList, tasks, logs, files, images, inputs, shared string
}

func layOut(top string, config Config) (dirs, error) {
	if top == "" {
		return dirs{}, errors.New("the agent needs a directory of its own; give --dir")
	}
	top, err := filepath.Abs(top)
	in := func(name string) string { return filepath.Join(top, name) }
	d := dirs{
		top: top, identity: in("node.json"), diskList: in("disks.json"), tasks: in("tasks"), logs: in("logs"),
		files: in("files"), images: in("images"), inputs: in("inputs"), shared: in("shared/rung"),
	}
	if config.LogDir != "" {
		// The janitor deletes from its directory, so it must share that with nothing.
		d.logs = filepath.Join(config.LogDir, "rung-"+config.Name)
	}
	return d, err
}

func (d dirs) create() error {
	// The agent deletes from its subdirectories, so it takes over none that it did not make.
	if _, err := os.Stat(d.identity); err != nil {
		for _, dir := range []string{d.files, d.images, d.inputs, filepath.Join(d.top, "logs")} {
			if entries, _ := os.ReadDir(dir); len(entries) > 0 {
				return fmt.Errorf("%s is not empty, and %s is not an agent's directory; give --dir a new one", dir, d.top)
			}
		}
	}
	bin := filepath.Join(d.shared, "bin")
	if err := errors.Join(os.MkdirAll(d.inputs, 0o700), os.MkdirAll(bin, 0o700)); err != nil {
		return err
	}
	return errors.Join(os.Chmod(d.shared, 0o755), os.Chmod(bin, 0o755))
}

func (d dirs) remove() error {
	return errors.Join(os.RemoveAll(d.files), os.RemoveAll(d.images), os.RemoveAll(d.inputs), os.RemoveAll(d.shared), os.RemoveAll(d.diskList))
}
