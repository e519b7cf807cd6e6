// Package importer turns a YARN cluster's configuration into Rung's, and lists what it could not carry over.
package importer

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/rung/rung/yarn/conf"
)

const (
	siteFile     = "yarn-site.xml"
	coreFile     = "core-site.xml"
	capacityFile = "capacity-scheduler.xml"
	fairFile     = "fair-scheduler.xml"
)

// Result is the configuration files of the RM and of the agents.
type Result struct {
	RM, Agent []byte
	// Left has the settings that they lack or that mean something else in them.
	Left []Left
}

// Left is a setting that was not carried over as it was. It has no value, since that could be a password.
type Left struct{ File, Setting, Why string }

// importer is one import under way.
type importer struct {
	dir   string
	rm    rmFile
	agent agentFile
	left  []Left
}

func (im *importer) leave(file, setting, why string) {
	im.left = append(im.left, Left{file, setting, why})
}

// Import reads a directory such as $HADOOP_CONF_DIR.
func Import(dir string) (*Result, error) {
	im := &importer{dir: dir}
	if _, err := os.ReadDir(dir); err != nil {
		return nil, fmt.Errorf("%w; give the directory that has %s", err, siteFile)
	}
	if !slices.ContainsFunc([]string{siteFile, coreFile, capacityFile, fairFile}, im.has) {
		return nil, fmt.Errorf("%s has none of %s, %s and %s; give the ResourceManager's $HADOOP_CONF_DIR", dir, siteFile, capacityFile, fairFile)
	}
	core, err := im.read(coreFile, nil)
	if err != nil {
		return nil, err
	}
	site, err := im.read(siteFile, core)
	if err != nil {
		return nil, err
	}
	im.racks(core, site)
	im.cluster(site)
	im.nodes(site)
	if err := im.scheduler(site); err != nil {
		return nil, err
	}
	core.leaveRest(func(name string) bool { return strings.HasPrefix(name, "net.topology.") })
	site.leaveRest(func(string) bool { return true })
	if err := cmp.Or(core.err, site.err); err != nil {
		return nil, err
	}
	slices.SortStableFunc(im.left, func(a, b Left) int { return strings.Compare(a.File, b.File) })
	result := &Result{Left: slices.Compact(im.left)}
	if result.RM, err = encode(im.rm); err != nil {
		return nil, err
	}
	result.Agent, err = encode(im.agent)
	return result, err
}

func (im *importer) has(file string) bool {
	_, err := os.Stat(filepath.Join(im.dir, file))
	return err == nil
}

// read reads a file of properties, whose values may refer to those of an earlier one.
func (im *importer) read(file string, earlier *settings) (*settings, error) {
	own, err := conf.ReadSite(im.dir, file)
	return newSettings(im, file, own, earlier), err
}

// scheduler imports the queues of the scheduler that yarn-site.xml names. Without a name it is Hadoop's default, unless
// only the other has a file.
func (im *importer) scheduler(site *settings) error {
	const key = "yarn.resourcemanager.scheduler.class"
	class := site.text(key)
	switch {
	case strings.HasSuffix(class, ".FairScheduler"), class == "" && !im.has(capacityFile) && im.has(fairFile):
		im.leaveFile(capacityFile, "the cluster uses the Fair Scheduler")
		return im.fair(site)
	case strings.HasSuffix(class, ".CapacityScheduler"), class == "":
		im.leaveFile(fairFile, "the cluster uses the Capacity Scheduler, as "+key+" names no other")
		return im.capacity(site)
	}
	site.leave(key, "only the Capacity and Fair Schedulers are read; Rung shares one queue fairly among users")
	return nil
}

func (im *importer) leaveFile(file, why string) {
	if im.has(file) {
		im.leave(file, "all of it", why)
	}
}

func encode[T rmFile | agentFile](file T) ([]byte, error) {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(file); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return bytes.TrimPrefix(text.Bytes(), []byte("{}\n")), err
}
