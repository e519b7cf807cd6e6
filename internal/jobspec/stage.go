package jobspec

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/resource"
)

const (
	maxPathBytes = 4095
	maxStageName = 63
	maxAvoided   = 10_000
)

var (
	// A stage's name is a directory of outputs, and part of globs.
	stageName = regexp.MustCompile(`^\w[\w.-]*$`)
	envName   = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_.-]*$`)
)

func checkStageName(c checker, name string) {
	c.refuse(len(name) > maxStageName || !stageName.MatchString(name), "name",
		"a stage's name takes at most 63 letters, digits, _, . and -, and cannot begin with . or -")
	c.refuse(name == SetupName || name == CleanupName, "name",
		fmt.Sprintf("the name is reserved; choose another, or move the stage to the top-level key %s", name))
}

// normalizeSingle names a setup or a cleanup, refuses what only a stage may have, and returns its checker.
func normalizeSingle(c checker, stage *api.StageSpec, name string) checker {
	c = c.within("the "+name, name)
	stage.Name = cmp.Or(stage.Name, name)
	c.refuse(stage.Name != name, "name", "it cannot be renamed; remove name")
	c.refuse(stage.Count > 1, "count", "it is one task; remove count")
	c.refuse(stage.Items != "", "each", "it is one task; remove each")
	c.refuse(stage.Gang, "gang", "only a stage can be a gang")
	c.refuse(stage.Service, "service", "only a stage can be a service")
	c.refuse(stage.Master, "master", "only a stage can be a master")
	return c
}

func normalizeCleanup(c checker, stage *api.StageSpec) {
	fillSize(stage, lane.DefaultCleanup)
	if stage.TimeLimit == nil {
		stage.TimeLimit = durationpb.New(lane.ReserveTimeLimit)
	}
	checkDuration(c, "grace", stage.Grace, MaxCleanupGrace)
	c.refuse(stage.Retries > 0, "retries", "it is always tried up to three times; remove retries")
	c.refuse(stage.NoRerun, "rerun", "it is always tried up to three times, so it must be safe to repeat; remove rerun")
}

func fillSize(stage *api.StageSpec, size resource.Room) {
	stage.Size = api.NewRoom(stage.Size.Value().Or(size))
}

var defaultSize = resource.Room{CPU: DefaultCPU, Memory: DefaultMemory}

func normalizeStage(c checker, stage *api.StageSpec) {
	fillSize(stage, defaultSize)
	stage.Count = cmp.Or(stage.Count, 1)
	stage.DiskBytes = cmp.Or(stage.DiskBytes, int64(DefaultDisk))
	stage.Pids = cmp.Or(stage.Pids, DefaultPids)
	if stage.Grace == nil {
		stage.Grace = durationpb.New(DefaultGrace)
	}
	if len(stage.Command) > 0 || stage.Image == "" {
		checkCommand(c, stage.Command)
	}
	checkLimits(c, stage)
	checkEnv(c, stage.Env)
	checkPaths(c, stage)
	checkPlacement(c, stage)
	checkKind(c, stage)
	c.refuse(stage.Items != "" && !IsHash(stage.Items), "each", "the hash of the items is not a SHA-256 in hex")
	if c.atMost("inputs", len(stage.Inputs), MaxInputs) {
		for i, text := range stage.Inputs {
			if _, err := ParseGlob(text, 0); err != nil {
				c.at("inputs", strconv.Itoa(i)).fail(err.Error())
			}
		}
	}
}

func checkCommand(c checker, command []string) {
	c.refuse(len(command) == 0 || strings.TrimSpace(command[0]) == "", "command", "there is no command; say what to run")
	c = c.at("command")
	for _, word := range command {
		c.text("a word of the command", word, MaxWordBytes)
	}
}

func checkSize(c checker, stage *api.StageSpec) {
	inRange(c, "cpu", stage.Size.Value().CPU, MinCPU, MaxCPU)
	inRange(c, "memory", stage.Size.Value().Memory, MinMemory, MaxMemory)
	inRange(c, "gpus", stage.Size.Value().GPUs, 0, resource.MaxGPUs)
	if err := resource.CheckCounts(stage.Size.Counts); err != nil {
		c.at("resources").fail(err.Error())
	}
}

func checkLimits(c checker, stage *api.StageSpec) {
	inRange(c, "count", stage.Count, 1, MaxTasks)
	checkSize(c, stage)
	inRange(c, "disk", resource.Bytes(stage.DiskBytes), MinDisk, MaxDisk)
	if stage.JobDirBytes != 0 {
		inRange(c, "job_dir", resource.Bytes(stage.JobDirBytes), MinDisk, MaxDisk)
	}
	inRange(c, "pids", stage.Pids, 1, MaxPids)
	inRange(c, "retries", stage.Retries, 0, MaxRetries)
	inRange(c, "ports", stage.Ports, 0, MaxPorts)
	inRange(c, "max_running", stage.MaxRunning, 0, MaxTasks)
	checkDuration(c, "time", stage.TimeLimit, MaxTimeLimit)
	checkDuration(c, "grace", stage.Grace, MaxGrace)
}

func checkDuration(c checker, key string, duration *durationpb.Duration, most time.Duration) {
	if duration != nil {
		c.refuse(!duration.IsValid(), key, key+" is not a valid length of time")
		inRange(c, key, duration.AsDuration(), 0, most)
	}
}

// BadVariableName follows a name that IsVariableName refuses.
const BadVariableName = "cannot name a variable; begin with a letter or _, and go on with those, digits, dots and hyphens"

// IsVariableName allows more than a shell does, since programs read names such as discovery.type.
func IsVariableName(name string) bool { return envName.MatchString(name) }

func checkEnv(c checker, env map[string]string) {
	size := 0
	for _, name := range slices.Sorted(maps.Keys(env)) {
		c, entry := c.at("env", name), name+"="+env[name]
		switch {
		case !IsVariableName(name):
			c.fail(fmt.Sprintf("%.70q %s", name, BadVariableName))
		case strings.HasPrefix(name, "RUNG_"):
			c.fail(fmt.Sprintf("variables that begin with RUNG_ are Rung's own; rename %.70s", name))
		}
		c.text(fmt.Sprintf("the variable %.70s", name), entry, MaxWordBytes)
		size += len(entry) + 1
	}
	c.refuse(resource.Bytes(size) > MaxEnvBytes, "env",
		fmt.Sprintf("the environment takes %s; the limit is %s, so move large values into files", resource.Bytes(size), MaxEnvBytes))
}

func checkPaths(c checker, stage *api.StageSpec) {
	c.at("image").text("the image", stage.Image, maxPathBytes)
	c.at("workdir").text("workdir", stage.Workdir, maxPathBytes)
	if !c.atMost("mounts", len(stage.Mounts), MaxMounts) {
		return
	}
	for i, mount := range stage.Mounts {
		c, dir := c.at("mounts", strconv.Itoa(i)), mount.GetPath()
		c.text("a mount's path", dir, maxPathBytes)
		switch {
		case !path.IsAbs(dir) || path.Clean(dir) != dir || dir == "/":
			c.fail(fmt.Sprintf("the mount %.200q must be an absolute path beneath /, without . or .. in it", dir))
		case strings.Contains(dir, ":/"):
			c.fail(fmt.Sprintf("the mount %.200q names two paths; a task sees a mount at its own path, so write PATH or PATH:rw", dir))
		case slices.ContainsFunc(stage.Mounts[:i], func(m *api.Mount) bool { return m.GetPath() == dir }):
			c.fail(fmt.Sprintf("%.200q is mounted twice; remove one", dir))
		}
	}
}

func checkPlacement(c checker, stage *api.StageSpec) {
	c.at("node").text("the node's name", stage.Node, MaxNameBytes)
	if c.atMost("constraints", len(stage.Constraints), MaxHints) {
		for _, label := range slices.Sorted(maps.Keys(stage.Constraints)) {
			c.refuse(label == "", "constraints", "a constraint names no label")
			c.at("constraints", label).text("a constraint", label+"="+stage.Constraints[label], 2*MaxNameBytes)
		}
	}
	if c.atMost("avoid_nodes", len(stage.AvoidNodes), maxAvoided) {
		for _, name := range stage.AvoidNodes {
			c.at("avoid_nodes").text("a node to avoid", name, MaxNameBytes)
		}
	}
	checkNames(c, "prefer_hosts", stage.PreferHosts)
	checkNames(c, "prefer_racks", stage.PreferRacks)
	if stage.TaskHosts != nil {
		checkTaskHosts(c.at("task_hosts"), stage)
	}
}

func checkNames(c checker, key string, names []string) {
	if c.atMost(key, len(names), MaxHints) {
		c.refuse(slices.Contains(names, ""), key, key+" has an empty entry; remove it")
		for _, name := range names {
			c.at(key).text("an entry of "+key, name, MaxNameBytes)
		}
	}
}

func checkKind(c checker, stage *api.StageSpec) {
	c.refuse(stage.Leader && !stage.Gang, "leader", "only a gang has a leader; add gang")
	c.refuse(stage.Apart && !stage.Gang, "apart", "only a gang's members can be kept apart; add gang")
	c.refuse(stage.Leader && stage.Service, "leader", "a service never ends, so it has no leader; remove one of them")
	c.refuse(stage.Master && stage.Count > 1, "count", "a master is one task; remove count")
	c.refuse(stage.Master && (stage.Gang || stage.Service), "master", "a master can be neither a gang nor a service")
	c.refuse(stage.Service && stage.NoRerun, "rerun", "a service is always started again; remove rerun")
	c.refuse(stage.Service && stage.Items != "", "each", "a service can be resized, so it has no list of items; use count")
	if stage.Gang || stage.Service {
		c.refuse(stage.Count > MaxMembers, "count", fmt.Sprintf("a gang or a service has at most %d tasks", MaxMembers))
		c.refuse(stage.MaxRunning > 0, "max_running", "all tasks of a gang or a service run at once; remove max_running")
	}
}

// checkInputs refuses a glob that can match nothing, whatever the earlier stages write.
func checkInputs(c checker, stage *api.StageSpec, earlier []*api.StageSpec) {
	if c.err() != nil {
		return
	}
	for i, text := range stage.Inputs {
		c := c.at("inputs", strconv.Itoa(i))
		last, _ := ParseGlob(text, stage.Count-1) // normalizeStage has parsed it.
		var tasks uint32
		names := []string{}
		for _, source := range earlier {
			names = append(names, source.Name)
			if last.MatchStage(source.Name) {
				tasks = max(tasks, source.Count)
			}
		}
		index, literal := last.Index()
		switch {
		case slices.ContainsFunc(earlier, (*api.StageSpec).GetMaster): // It may add stages of any name.
		case len(earlier) == 0:
			c.fail(fmt.Sprintf("the input %q matches nothing, since no stage runs earlier; to send your own files, use files", text))
		case tasks == 0:
			c.fail(fmt.Sprintf("the input %q matches no earlier stage; begin it with one of: %s", text, strings.Join(names, ", ")))
		case literal && index >= tasks:
			c.fail(fmt.Sprintf("the input %q needs task %d of a stage whose last task is %d", text, index, tasks-1))
		}
	}
}

// CheckShared checks the variables and mounts that a job file gives to all of its tasks.
func CheckShared(shared *api.StageSpec) error {
	c := newChecker()
	checkEnv(c, shared.Env)
	checkPaths(c, shared)
	return c.err()
}
