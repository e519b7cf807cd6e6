package container

import (
	"cmp"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rung/rung/yarn/app"
	"github.com/rung/rung/yarn/conf"
	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/shuffle"
)

const (
	jobDirVariable = "RUNG_JOB_DIR"
	// loggingFile is named by MapReduce's commands. In Hadoop it comes with the NodeManager.
	loggingFile = "container-log4j.properties"
)

//go:embed container-log4j.properties
var logging []byte

// findShuffleKey returns nil for a launch that does not ask for the shuffle service.
func findShuffleKey(manifest *app.Manifest, context *hadooppb.ContainerLaunchContext) ([]byte, error) {
	for _, service := range context.GetServiceData() {
		switch {
		case service.GetKey() != shuffle.Service:
		case manifest.ShufflePort == 0:
			return nil, errors.New("the container asks for MapReduce's shuffle service, which only applications of the types MAPREDUCE and TEZ get; submit it with one of those")
		default:
			return shuffle.KeyOf(service.GetValue())
		}
	}
	return nil, nil
}

// prepareMapReduce adds what only MapReduce's containers need.
func (p *Plan) prepareMapReduce(root *os.Root) error {
	if p.ShuffleKey != nil {
		if err := shuffle.Prepare(os.Getenv(jobDirVariable), p.ShuffleKey); err != nil {
			return fmt.Errorf("cannot prepare the job's directory for its map outputs: %w", err)
		}
		if err := announceRecovery(root); err != nil {
			return err
		}
	}
	if !strings.Contains(p.Script, loggingFile) {
		return nil
	}
	// The work directory is first on the class path, so Rung's file would hide the site's own.
	for _, dir := range []string{root.Name(), ConfDir(root.Name())} {
		if _, err := os.Stat(filepath.Join(dir, loggingFile)); err == nil {
			return nil
		}
	}
	return root.WriteFile(loggingFile, logging, 0o644)
}

// announceRecovery turns on yarn.nodemanager.recovery.enabled. A reducer then retries a fetch that an agent's restart
// has cut off, and does not have the map repeated. The setting is final, since the job's own file has Hadoop's default.
func announceRecovery(root *os.Root) error {
	const name = "yarn-site.xml"
	from := ConfDir(root.Name())
	if _, err := root.Lstat(name); err == nil {
		from = root.Name()
	}
	site, err := conf.ReadSite(from, name)
	if err = cmp.Or(err, root.RemoveAll(name)); err != nil {
		return err
	}
	return root.WriteFile(name, site.With(conf.Properties{{Name: "yarn.nodemanager.recovery.enabled", Value: "true", Final: true}}).Encode(), 0o600)
}
