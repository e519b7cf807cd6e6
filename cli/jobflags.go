package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/shebang"
)

// stageFlags describe one stage.
type stageFlags struct {
	flags         *pflag.FlagSet
	stage         *api.StageSpec
	size          resource.Room
	disk, jobDir  resource.Bytes
	each, eachRow string
	env           map[string]string
	mounts        []string
	// here is the current directory, if --here was given.
	here string
}

func addStageFlags(command *cobra.Command) *stageFlags {
	stage := &api.StageSpec{Constraints: map[string]string{}}
	f := &stageFlags{flags: pflag.NewFlagSet("stage", pflag.ContinueOnError), stage: stage, env: map[string]string{}}
	flags := f.flags
	flags.SortFlags, command.Flags().SortFlags = false, false
	f.size, f.disk = resource.Room{CPU: jobspec.DefaultCPU, Memory: jobspec.DefaultMemory}, jobspec.DefaultDisk
	flags.Var(&f.size.CPU, "cpu", "cores for each task, such as 2 or 0.5")
	flags.Var(&f.size.Memory, "memory", "memory for each task, such as 256MiB")
	flags.Var(&f.size.GPUs, "gpus", "give each task `N` GPUs of its own")
	flags.Var(&f.size.Counts, "resource", "hold some of a counted resource for each task, as `NAME=N`")
	flags.Uint32Var(&stage.Count, "count", 1, "run `N` tasks, each with its own $RUNG_INDEX")
	flags.StringVar(&f.each, "each", "", "run a task for each line of `FILE` (- for stdin), with the line in $RUNG_ITEM")
	flags.StringVar(&f.eachRow, "each-row", "", "run a task for each row of a CSV `FILE`, with a variable for each column")
	flags.Uint32Var(&stage.MaxRunning, "max-running", 0, "run at most `N` tasks at once")
	durationFlag(flags, &stage.TimeLimit, "time", "stop an attempt after this `duration`, such as 10m")
	flags.Uint32Var(&stage.Retries, "retries", 0, "try a task that fails `N` more times")
	flags.Func("env", "set a variable, as `NAME=VALUE`; NAME alone passes on your own", func(text string) error {
		name, value, err := parseVariable(text)
		f.env[name] = value
		return err
	})
	flags.StringVar(&stage.Image, "image", "", "run in the OCI image `REF`; with no command, run the image's own")
	flags.StringArrayVar(&f.mounts, "mount", nil, "show a host path that the admin allows, as `PATH[:rw]`")
	flags.StringVar(&stage.Workdir, "workdir", "", "start the command in `DIR`")
	flags.BoolFunc("here", "mount the current directory for writing, and start there", func(text string) error {
		here, err := strconv.ParseBool(text)
		if here {
			f.here, err = syscall.Getwd() // Unlike $PWD, it has no link in it.
		}
		return err
	})
	flags.BoolVar(&stage.WritableFiles, "writable-files", false, "give each task its own copies of the job's files, to change or build in")
	flags.BoolVar(&stage.Burst, "burst", false, "let a task use idle CPU beyond --cpu")
	flags.Var(&f.disk, "disk", "the most that a task may hold on the node's disk")
	flags.Func("job-dir", "give the tasks $RUNG_JOB_DIR, which holds up to `SIZE` on each node until the job ends", func(text string) error {
		if err := f.jobDir.Set(text); err != nil || f.jobDir > 0 {
			return err
		}
		return errors.New("the size must be more than 0")
	})
	flags.Uint32Var(&stage.Pids, "pids", jobspec.DefaultPids, "allow a task `N` processes and threads")
	durationFlag(flags, &stage.Grace, "grace", "the `duration` between TERM and KILL (default "+jobspec.DefaultGrace.String()+")")
	flags.BoolVar(&stage.NoRerun, "no-rerun", false, "fail a task whose node is lost, and never preempt it")
	f.addPlacement()
	command.Flags().AddFlagSet(flags)
	return f
}

func (f *stageFlags) addPlacement() {
	flags, stage := f.flags, f.stage
	flags.StringVar(&stage.Node, "node", "", "run only on the node `NAME`")
	labelFlag(flags, stage.Constraints, "constraint", "run only on nodes with this `LABEL=VALUE`")
	flags.Func("prefer", "wait a short while for this `HOST`, or /RACK", func(text string) error {
		for place := range strings.SplitSeq(text, ",") {
			if strings.HasPrefix(place, "/") {
				stage.PreferRacks = append(stage.PreferRacks, place)
			} else {
				stage.PreferHosts = append(stage.PreferHosts, place)
			}
		}
		return nil
	})
	flags.BoolVar(&stage.Spread, "spread", false, "spread the tasks over racks")
	flags.BoolVar(&stage.Gang, "gang", false, "start the tasks together or not at all")
	flags.BoolVar(&stage.Leader, "leader", false, "end the gang when task 0 exits")
	flags.BoolVar(&stage.Service, "service", false, "restart the tasks until they are cancelled")
	flags.Uint32Var(&stage.Ports, "ports", 0, "allot `N` ports to each task")
}

// allMounts are those of --mount, and that of --here unless they have its path.
func (f *stageFlags) allMounts() []*api.Mount {
	all := &api.StageSpec{Mounts: client.ParseMounts(f.mounts)}
	if f.here != "" {
		client.Inherit(all, nil, []*api.Mount{{Path: filepath.Clean(f.here), Writable: true}})
	}
	return all.Mounts
}

// build returns the stage that runs command, and its items if it has any.
func (f *stageFlags) build(command []string) (stage *api.StageSpec, items *client.Items, err error) {
	if slices.Contains([]int64{int64(f.stage.Count), int64(f.size.CPU), int64(f.size.Memory), int64(f.disk), int64(f.stage.Pids)}, 0) {
		return nil, nil, misuse("--count, --cpu, --memory, --disk and --pids must each be more than 0")
	}
	stage = f.stage
	stage.Command, stage.Size, stage.DiskBytes = command, api.NewRoom(f.size), int64(f.disk)
	stage.JobDirBytes = int64(f.jobDir)
	if f.here != "" && stage.Workdir != "" {
		return nil, nil, misuse("--here and --workdir both say where to start; keep one, and use --mount .:rw for the mount alone")
	}
	stage.Workdir = cmp.Or(stage.Workdir, f.here)
	client.Inherit(stage, f.env, f.allMounts())
	each, eachRow := f.flags.Changed("each"), f.flags.Changed("each-row")
	switch {
	case each && eachRow || (each || eachRow) && f.flags.Changed("count"):
		err = misuse("--count, --each and --each-row all set the number of tasks; keep one")
	case each:
		items, err = client.ReadLines(f.each)
	case eachRow:
		items, err = client.ReadRows(f.eachRow)
	}
	return stage, items, err
}

// jobFlags describe a job of one stage, or add to a job file.
type jobFlags struct {
	*stageFlags
	command *cobra.Command
	spec    *api.JobSpec
	files   []string
	secrets []string
	cleanup string
	logins  bool
	note    func(string, ...string)
}

func (a *app) addJobFlags(command *cobra.Command) *jobFlags {
	f := &jobFlags{stageFlags: addStageFlags(command), command: command, spec: &api.JobSpec{}, note: a.note}
	flags := command.Flags()
	f.flags.BoolVar(&f.stage.Master, "master", false, "let the task add stages to its job")
	flags.AddFlag(f.flags.Lookup("master"))
	flags.StringArrayVar(&f.files, "file", nil, "send the file or folder `PATH` to each task's work directory")
	flags.StringArrayVar(&f.secrets, "secret", nil, "pass on your variable `NAME`, which nothing shows or stores unencrypted")
	flags.BoolVar(&f.logins, "registry-auth", false, "send your docker login for the registries of the job's images")
	flags.StringVar(&f.cleanup, "cleanup", "", "run this shell `COMMAND` last, however the job ends")
	flags.StringVar(&f.spec.Name, "name", "", "the job's `NAME`")
	flags.StringVar(&f.spec.Queue, "queue", "", "submit to the queue `NAME`")
	flags.StringVar(&f.spec.Project, "project", "", "charge the job's usage to the project `NAME`")
	flags.Int32Var(&f.spec.Priority, "priority", 0, "go before your jobs with a lower `N`")
	flags.Func("after", "begin only when `JOB` has succeeded; or end:JOB, failure:JOB, start:JOB, task:JOB", func(text string) error {
		for entry := range strings.SplitSeq(text, ",") {
			if err := client.AddAfter(f.spec, entry); err != nil {
				return err
			}
		}
		return nil
	})
	flags.BoolVar(&f.spec.Hold, "hold", false, "start only when the job is released")
	flags.BoolVar(&f.spec.Notify, "notify", false, "send a failure through the admin's alert hooks")
	flags.BoolVar(&f.spec.Singleton, "singleton", false, "refuse the job while you have an unfinished one of the same name")
	completeFlag(command, "node", a.completeNodes)
	completeFlag(command, "after", a.completeJobs())
	return f
}

// submission returns the job that the command line describes, and whether it came from a job file.
func (f *jobFlags) submission(ctx context.Context, c *client.Client, args []string) (s *client.Submission, fromFile bool, err error) {
	if len(args) == 0 && f.stage.Image == "" {
		return nil, false, misuse("say what to run: a job file, an --image, or -- and then a command")
	}
	if dash := f.command.ArgsLenAtDash(); dash == 0 || len(args) == 0 {
		s, err = f.fromCommand(args)
	} else if batch, refusal := checkDirectives(f.command.CommandPath(), args[0]); refusal != nil {
		return nil, false, refusal
	} else if batch {
		s, err = f.fromBatch(ctx, c, args)
	} else if refusal := checkSaved(args[0]); refusal != nil {
		return nil, false, refusal
	} else if command := scriptCommand(args[0], f.here != "" || f.stage.Workdir != ""); command != nil {
		f.files, f.spec.Name = append(f.files, args[0]), cmp.Or(f.spec.Name, filepath.Base(args[0]))
		s, err = f.fromCommand(append(command, args[1:]...))
	} else if dash > 0 || len(args) > 1 {
		err = misuse(fmt.Sprintf("give one job file, or put -- before the command: %s -- %.60s ...", f.command.CommandPath(), args[0]))
	} else {
		s, err = f.fromFile(args[0])
		fromFile = true
	}
	if err == nil {
		err = f.finish(s)
	}
	if err != nil {
		return nil, false, err
	}
	for _, stage := range s.Spec.Stages {
		if hint := hintCommand(stage, s.Spec.Files, f.each != ""); hint != "" {
			f.note(hint)
		}
	}
	return s, fromFile, nil
}

// scriptCommand returns the command that runs a file which begins with #!, and nil for any other.
// The file is sent to the work directory, and the command may start elsewhere.
func scriptCommand(path string, elsewhere bool) []string {
	interpreter := shebang.Interpreter(path)
	if interpreter == nil {
		return nil
	}
	dir := "."
	if elsewhere {
		dir = api.WorkDirInTask
	}
	return append(interpreter, dir+"/"+filepath.Base(path))
}

func (f *jobFlags) fromCommand(command []string) (*client.Submission, error) {
	stage, items, err := f.build(command)
	if err != nil {
		return nil, err
	}
	s := client.NewSubmission(&api.JobSpec{Stages: []*api.StageSpec{stage}})
	if items != nil {
		err = s.SetItems(stage, items)
	}
	return s, err
}

func (f *jobFlags) fromFile(path string) (s *client.Submission, err error) {
	if _, err := os.Stat(path); err == nil && slices.Contains([]string{".sh", ".py", ".r", ".pl", ".jl", ".rb", ".js"}, strings.ToLower(filepath.Ext(path))) {
		return nil, fmt.Errorf("%s does not begin with #!, which would say how to run it; add such a line, or write: %s --file %[1]s -- PROGRAM %[3]s",
			path, f.command.CommandPath(), filepath.Base(path))
	}
	f.flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && !slices.Contains([]string{"env", "mount", "here"}, flag.Name) {
			err = misuse(fmt.Sprintf("--%s describes one stage, so with a job file set it in the file", flag.Name))
		}
	})
	if err != nil {
		return nil, err
	}
	s, err = client.Load(path)
	if _, missing := os.Stat(path); errors.Is(missing, os.ErrNotExist) {
		if _, unknown := exec.LookPath(path); unknown == nil {
			err = fmt.Errorf("there is no job file %q; to run the command, write: %s -- %[1]s", path, f.command.CommandPath())
		}
	}
	return s, err
}

// finish applies the flags that concern the whole job, and checks it.
func (f *jobFlags) finish(s *client.Submission) error {
	spec, mounts := s.Spec, f.allMounts()
	if err := jobspec.CheckShared(&api.StageSpec{Env: f.env, Mounts: mounts}); err != nil {
		return err
	}
	spec.Name, spec.Queue = cmp.Or(f.spec.Name, spec.Name), cmp.Or(f.spec.Queue, spec.Queue)
	spec.Project = cmp.Or(f.spec.Project, spec.Project)
	spec.After, spec.Depends = append(spec.After, f.spec.After...), append(spec.Depends, f.spec.Depends...)
	spec.Notify, spec.Singleton = spec.Notify || f.spec.Notify, spec.Singleton || f.spec.Singleton
	spec.Hold = spec.Hold || f.spec.Hold
	if f.command.Flags().Changed("priority") {
		spec.Priority = f.spec.Priority
	}
	if f.cleanup != "" {
		if spec.Cleanup != nil {
			return misuse("the job file has a cleanup already; remove --cleanup")
		}
		// It takes neither the node nor the image, whose loss must not keep it from running.
		if spec.Cleanup = (&api.StageSpec{Command: []string{"/bin/sh", "-c", f.cleanup}}); f.stage.Image == "" {
			spec.Cleanup.Workdir = f.stage.Workdir
		}
	}
	for _, stage := range append([]*api.StageSpec{spec.Setup, spec.Cleanup}, spec.Stages...) {
		if stage != nil {
			client.Inherit(stage, f.env, mounts)
			stage.Workdir = cmp.Or(stage.Workdir, f.here)
		}
	}
	for _, name := range f.secrets {
		if err := client.AddSecret(spec, name); err != nil {
			return err
		}
	}
	if err := s.AddFile(f.files...); err != nil {
		return err
	}
	if f.logins {
		if err := s.AddRegistryLogins(); err != nil {
			return err
		}
	}
	return s.Check()
}
