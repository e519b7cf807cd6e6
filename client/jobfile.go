package client

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/yamlfile"
)

// jobFile is a job as people write it. The doc tags become the JSON Schema's descriptions.
type jobFile struct {
	Name         string            `yaml:"name" doc:"The job's name. The default is the file's."`
	Files        []string          `yaml:"files" doc:"Files, folders or globs, relative to this file, that every task finds in its work directory."`
	Env          map[string]string `yaml:"env" doc:"Variables for every task."`
	Secrets      []string          `yaml:"secrets" doc:"Names of your own variables that every task gets, and that nothing shows or stores unencrypted."`
	Mounts       []string          `yaml:"mounts" doc:"Host paths for every task, as PATH or PATH:rw."`
	Setup        *stageFile        `yaml:"setup" doc:"One task that runs first."`
	Stages       []stageFile       `yaml:"stages" doc:"Arrays of tasks. Each begins when the one before has succeeded."`
	Cleanup      *stageFile        `yaml:"cleanup" doc:"One task that runs last, however the job ended."`
	Queue        string            `yaml:"queue" doc:"The queue whose share the job uses."`
	Project      string            `yaml:"project" doc:"What the job's usage is charged to."`
	Priority     int32             `yaml:"priority" doc:"Orders the job among your others. Higher goes first."`
	After        []dependency      `yaml:"after" doc:"Jobs that must succeed before this one begins. end:JOB, failure:JOB, start:JOB and task:JOB wait for other events."`
	Hold         bool              `yaml:"hold" doc:"The job starts only when it is released."`
	Notify       bool              `yaml:"notify" doc:"Sends a failure through the admin's alert hooks."`
	Singleton    bool              `yaml:"singleton" doc:"Refuses the job while you have an unfinished one of the same name."`
	RegistryAuth bool              `yaml:"registry_auth" doc:"Sends your docker login for the registries of the job's images."`
}

type stageFile struct {
	Name        string              `yaml:"name" doc:"The stage's name, which inputs and outputs use."`
	Command     yamlfile.Command    `yaml:"command" doc:"A string runs in sh -c. A list runs as it is. Without one, the image's ENTRYPOINT and CMD run."`
	Count       uint32              `yaml:"count" doc:"The number of tasks."`
	Each        string              `yaml:"each" doc:"A file with a line for each task, which gets it in RUNG_ITEM."`
	EachRow     string              `yaml:"each_row" doc:"A CSV file with a row for each task, which gets a variable for each column."`
	MaxRunning  uint32              `yaml:"max_running" doc:"The most tasks that run at once."`
	CPU         resource.Millicores `yaml:"cpu" doc:"Cores for each task, such as 2 or 0.5."`
	Memory      resource.Bytes      `yaml:"memory" doc:"Memory for each task, such as 512MiB."`
	GPUs        resource.GPUs       `yaml:"gpus" doc:"GPUs that each task has to itself."`
	Resources   resource.Counts     `yaml:"resources" doc:"How many of each counted resource, such as a licence, each task holds."`
	Burst       bool                `yaml:"burst" doc:"Lets a task use idle CPU beyond what it asked for."`
	Disk        resource.Bytes      `yaml:"disk" doc:"The most that a task may hold on the node's disk."`
	JobDir      resource.Bytes      `yaml:"job_dir" doc:"Gives the tasks RUNG_JOB_DIR, which the job keeps on each node until it ends, and is the most that it may hold."`
	Pids        uint32              `yaml:"pids" doc:"The most processes and threads of a task."`
	Time        *time.Duration      `yaml:"time" doc:"The time limit of an attempt, such as 10m."`
	Grace       *time.Duration      `yaml:"grace" doc:"The time between TERM and KILL."`
	Retries     uint32              `yaml:"retries" doc:"How many more times a task that fails is tried."`
	Rerun       *bool               `yaml:"rerun" doc:"If false, a task fails when its node is lost, and is never preempted."`
	Env         map[string]string   `yaml:"env" doc:"Variables for each task."`
	Inputs      []string            `yaml:"inputs" doc:"Globs of the form STAGE/INDEX/PATH over earlier outputs. {index} is the task's own."`
	Image       string              `yaml:"image" doc:"An OCI image to run in."`
	Mounts      []string            `yaml:"mounts" doc:"Host paths, as PATH or PATH:rw."`
	Workdir     string              `yaml:"workdir" doc:"Where the command starts."`
	Writable    bool                `yaml:"writable_files" doc:"Gives each task copies of the job's files, which it may change."`
	Node        string              `yaml:"node" doc:"The one node on which the tasks may run."`
	Constraints map[string]string   `yaml:"constraints" doc:"Labels that a node must have."`
	PreferHosts []string            `yaml:"prefer_hosts" doc:"Hosts for which a task waits a short while."`
	PreferRacks []string            `yaml:"prefer_racks" doc:"Racks for which a task waits a short while."`
	Spread      bool                `yaml:"spread" doc:"Spreads the tasks over racks."`
	Gang        bool                `yaml:"gang" doc:"The tasks start together or not at all."`
	Leader      bool                `yaml:"leader" doc:"In a gang, the exit of task 0 ends the stage."`
	Service     bool                `yaml:"service" doc:"The tasks are restarted until the job is cancelled."`
	Master      bool                `yaml:"master" doc:"The task may add stages to its job."`
	Ports       uint32              `yaml:"ports" doc:"How many ports each task is allotted."`
}

// Load reads a job file, and hashes the files that it names. Errors give the file and the line, as do those that
// Submission.Check and Client.Submit give later.
func Load(name string) (*Submission, error) {
	var file jobFile
	source, err := yamlfile.Load(name, &file)
	if err != nil {
		return nil, err
	}
	s := NewSubmission(&api.JobSpec{
		Name:  cmp.Or(file.Name, nameOf(name)),
		Queue: file.Queue, Project: file.Project, Priority: file.Priority, Hold: file.Hold, Notify: file.Notify, Singleton: file.Singleton,
	})
	s.source, s.dir = source, filepath.Dir(name)
	for i, text := range file.After {
		if err := AddAfter(s.Spec, string(text)); err != nil {
			return nil, source.Cite(fmt.Sprintf("after.%d", i), err)
		}
	}
	l := loader{s}
	if err := l.stages(file); err != nil {
		return nil, err
	}
	cite := func(i int, err error) error { return source.Cite(fmt.Sprintf("files.%d", i), err) }
	if err := s.addFiles(l.dir, file.Files, cite); err != nil {
		return nil, err
	}
	for i, name := range file.Secrets {
		if err := AddSecret(s.Spec, name); err != nil {
			return nil, source.Cite(fmt.Sprintf("secrets.%d", i), err)
		}
	}
	if file.RegistryAuth {
		if err := s.AddRegistryLogins(); err != nil {
			return nil, source.Cite("registry_auth", err)
		}
	}
	return s, nil
}

func nameOf(file string) string {
	if name := filepath.Base(file); utf8.ValidString(name) {
		return strings.TrimSuffix(name, filepath.Ext(name))
	}
	return ""
}

// A loader turns a job file into a submission.
type loader struct{ *Submission }

func (l loader) stages(file jobFile) (err error) {
	if len(file.Stages) > jobspec.MaxStages {
		return l.source.Cite("stages", fmt.Errorf("the job has %d stages; the limit is %d", len(file.Stages), jobspec.MaxStages))
	}
	// Checked here, a fault is cited at the top of the file and not in each stage that inherits it.
	shared := &api.StageSpec{Env: file.Env, Mounts: parseMountsFrom(l.dir, file.Mounts)}
	if err := l.locate(jobspec.CheckShared(shared)); err != nil {
		return err
	}
	if l.Spec.Setup, err = l.stage(jobspec.SetupName, file.Setup, shared); err != nil {
		return err
	}
	for i := range file.Stages {
		stage, err := l.stage(fmt.Sprintf("stages.%d", i), &file.Stages[i], shared)
		if err != nil {
			return err
		}
		l.Spec.Stages = append(l.Spec.Stages, stage)
	}
	l.Spec.Cleanup, err = l.stage(jobspec.CleanupName, file.Cleanup, shared)
	return err
}

func (l loader) stage(at string, f *stageFile, shared *api.StageSpec) (*api.StageSpec, error) {
	if f == nil {
		return nil, nil
	}
	// On the wire 0 means the default, which is not what someone who wrote it meant.
	zeros := map[string]bool{"count": f.Count == 0, "cpu": f.CPU == 0, "memory": f.Memory == 0, "disk": f.Disk == 0, "pids": f.Pids == 0, "job_dir": f.JobDir == 0}
	for _, key := range slices.Sorted(maps.Keys(zeros)) {
		if zeros[key] && l.source.Has(at+"."+key) {
			return nil, l.source.Cite(at+"."+key, fmt.Errorf("%s must be more than 0; remove it to get the default", key))
		}
	}
	stage := &api.StageSpec{
		Name: f.Name, Command: f.Command, Count: f.Count, MaxRunning: f.MaxRunning,
		Size:  api.NewRoom(resource.Room{CPU: f.CPU, Memory: f.Memory, GPUs: f.GPUs, Counts: f.Resources}),
		Burst: f.Burst, DiskBytes: int64(f.Disk), Pids: f.Pids,
		TimeLimit: optional(f.Time), Grace: optional(f.Grace), Retries: f.Retries, NoRerun: f.Rerun != nil && !*f.Rerun,
		Inputs: f.Inputs, Image: f.Image, Mounts: parseMountsFrom(l.dir, f.Mounts), Workdir: f.Workdir, JobDirBytes: int64(f.JobDir),
		Node: f.Node, Constraints: f.Constraints, PreferHosts: f.PreferHosts, PreferRacks: f.PreferRacks, Spread: f.Spread,
		Gang: f.Gang, Leader: f.Leader, Service: f.Service, Master: f.Master, Ports: f.Ports, WritableFiles: f.Writable,
	}
	Inherit(stage, shared.Env, shared.Mounts)
	maps.Copy(stage.Env, f.Env)
	return stage, l.items(at, f, stage)
}

func (l loader) items(at string, f *stageFile, stage *api.StageSpec) error {
	key, list, read := ".each", f.Each, ReadLines
	if f.EachRow != "" {
		key, list, read = ".each_row", f.EachRow, ReadRows
	}
	if list == "" {
		return nil
	}
	if f.Count > 0 || f.Each != "" && f.EachRow != "" {
		return l.source.Cite(at+key, errors.New("count, each and each_row all set the number of tasks; keep one"))
	}
	items, err := read(within(l.dir, list))
	if err == nil {
		err = l.SetItems(stage, items)
	}
	return l.source.Cite(at+key, err)
}

func optional(duration *time.Duration) *durationpb.Duration {
	if duration == nil {
		return nil
	}
	return durationpb.New(*duration)
}

// Inherit sets variables in a stage, and adds the mounts whose paths it does not have.
func Inherit(stage *api.StageSpec, env map[string]string, mounts []*api.Mount) {
	if stage.Env == nil {
		stage.Env = map[string]string{}
	}
	maps.Copy(stage.Env, env)
	for _, mount := range mounts {
		if !slices.ContainsFunc(stage.Mounts, func(own *api.Mount) bool { return own.Path == mount.Path }) {
			stage.Mounts = append(stage.Mounts, mount)
		}
	}
}
