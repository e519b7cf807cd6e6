package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rung/rung/agent/filecache"
	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/isolation"
)

func (t *attempt) needsPreparing() bool {
	stage := t.stage()
	return len(t.assignment.GetFiles())+len(stage.GetInputs())+len(t.assignment.GetPeers()) > 0 || stage.GetItems() != "" || stage.GetImage() != "" ||
		t.order.GetFailedFiles()
}

// prepare fetches all that the attempt needs, while it waits in its lane.
func (a *Agent) prepare(t *attempt) (spec isolation.Spec, err error) {
	stage := t.stage()
	spec = isolation.Spec{
		Key: t.key, Job: strconv.FormatUint(uint64(t.id.GetCluster()), 16) + "-" + strconv.FormatUint(t.id.GetJob(), 10),
		User: t.note.User, Last: t.id.GetIndex()+1 >= stage.GetCount(),
		Argv: stage.GetCommand(), Dir: stage.GetWorkdir(), Mounts: t.mounts, Rules: a.settings.Load().allowed.rules(t.user()),
		Room: t.note.Size, Burst: stage.GetBurst(), Pids: int(stage.GetPids()),
		TimeLimit: stage.GetTimeLimit().AsDuration(), Grace: stage.GetGrace().AsDuration(),
		LogCap: t.note.LogCap, Attached: t.assignment.GetAttached(),
	}
	spec.As, spec.Rules = t.person, append(spec.Rules, t.loginRules(t.person)...)
	a.admitMaster(t, &spec)
	var item map[string]string
	if t.needsPreparing() {
		if item, err = a.item(t); err != nil {
			return spec, fmt.Errorf("cannot read the task's item: %w", err)
		}
		for _, step := range []func(*attempt, *isolation.Spec) error{a.addFiles, a.addInputs, a.addPrevious, a.addHosts, a.addGang, a.addImage} {
			if err := step(t, &spec); err != nil {
				return spec, err
			}
		}
		if stage.GetWritableFiles() {
			makeFilesWritable(&spec)
		}
		a.measureHeadroom()
		a.post(func(n *node) { n.roster.Prepared(t.id) })
	}
	spec.Env = a.environment(t, item, spec.Env)
	return spec, nil
}

func (a *Agent) addFiles(t *attempt, spec *isolation.Spec) error {
	a.prefetch(t)
	for _, file := range t.assignment.GetFiles() {
		if file.GetImage() {
			continue // addImage fetches it, for the stages that run in it.
		}
		source, err := a.file(t, file)
		if err != nil {
			return fmt.Errorf("cannot fetch the job's file %q: %w", file.GetName(), err)
		}
		spec.Files = append(spec.Files, isolation.File{Source: source, Name: file.GetName()})
	}
	return nil
}

func (a *Agent) file(t *attempt, file *api.File) (string, error) {
	name := file.GetName()
	if !jobspec.IsHash(file.GetHash()) || !filepath.IsLocal(name) || name == "." || strings.Contains(name, "/") {
		return "", badJob("its name or hash is not valid")
	}
	dir, err := a.cached(t, file.GetHash(), a.fillWith(t, file))
	if err != nil {
		return "", err
	}
	source := filepath.Join(dir, name)
	return source, checkShipped(source)
}

// cached holds an entry of the file cache for as long as the attempt lasts.
func (a *Agent) cached(t *attempt, key string, fill filecache.Fill) (string, error) {
	held, err := a.files.Get(t.ctx, key, fill)
	if err != nil {
		return "", err
	}
	t.releases, t.fetched = append(t.releases, held.Release), t.fetched+held.Bytes
	return held.Path, nil
}

// checkShipped refuses a link, which root would follow to whatever the user named on the host.
func checkShipped(path string) error {
	info, err := os.Lstat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && info.Mode()&fs.ModeSymlink != 0 {
		return badJob("what was uploaded has no file or folder of that name; submit the job again")
	}
	return err
}

// scratch makes a directory for the attempt alone, which goes when the attempt does.
func (a *Agent) scratch(t *attempt) (string, error) {
	if err := a.chooseDisk(t); err != nil {
		return "", err
	}
	t.releases = append(t.releases, func() { a.removeInputs(t.key) })
	if err := os.MkdirAll(a.dirs.inputs, 0o700); err != nil {
		return "", err
	}
	return a.host.Place(filepath.Join(a.dirs.inputs, t.key), t.on.own)
}

func (a *Agent) addInputs(t *attempt, spec *isolation.Spec) error {
	if len(t.stage().GetInputs()) == 0 {
		return nil
	}
	dir, err := a.scratch(t)
	if err == nil {
		spec.In = filepath.Join(dir, "in")
		var size resource.Bytes
		size, err = a.fetch(t, &api.FetchRequest{}, spec.In, 0)
		if t.on == a.disks.home {
			t.fetched += size
		}
	}
	if err != nil {
		return fmt.Errorf("cannot fetch the task's inputs: %w", err)
	}
	return nil
}

func (a *Agent) addHosts(t *attempt, spec *isolation.Spec) error {
	peers := t.assignment.GetPeers()
	if len(peers) == 0 {
		return nil
	}
	dir, err := a.scratch(t)
	if err != nil {
		return err
	}
	path := filepath.Join(dir, "hosts")
	spec.Files = append(spec.Files, isolation.File{Source: path, Name: hostsFile})
	if err := os.WriteFile(path, hosts(t.id.GetJob(), peers), 0o600); err != nil {
		return fmt.Errorf("cannot write the gang's hosts file: %w", err)
	}
	return os.Chmod(path, 0o644)
}
