// Package jobspec fills in a job's defaults and checks it. The client does so to point at a line of a job file,
// and the RM does so again because it trusts no client.
package jobspec

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/imageref"
	"github.com/rung/rung/internal/resource"
)

// The names of stages that a user does not choose.
const (
	SetupName   = "setup"
	CleanupName = "cleanup"
	// MainName is the name of a job's only stage, if it is given none.
	MainName = "main"
)

// What a task gets when it asks for nothing.
const (
	DefaultCPU    = resource.Core
	DefaultMemory = resource.GiB
	DefaultDisk   = 20 * resource.GiB
	DefaultPids   = 4096
	DefaultGrace  = 10 * time.Second
)

// The limits of a job.
const (
	MaxSpecBytes   = 512 * resource.KiB
	MaxTasks       = 10_000_000
	MaxStages      = 100
	MaxAddedStages = 10_000
	MaxMembers     = 4096 // Of a gang or a service.
	MaxFiles       = 256  // Top-level entries.
	MaxUploadBytes = 8 * resource.GiB
	MaxOutputBytes = 8 * resource.GiB // Of one task.
	MaxAfter       = 1000
	MaxPriority    = 1000 // And as far below zero.
	MaxNameBytes   = 255

	MaxRetries  = 100
	MaxPorts    = 64
	MaxPids     = 65536
	MaxEnvBytes = 256 * resource.KiB
	// MaxWordBytes is the kernel's limit on one argument or variable, less its NUL.
	MaxWordBytes = 128*resource.KiB - 1
	MaxInputs    = 256
	MaxMounts    = 64
	MaxHints     = 256 // Constraints, preferred hosts and preferred racks, each.

	// MinCPU is the least quota that the kernel takes in a period of 100 ms.
	MinCPU    = 10 * resource.Millicores(1)
	MaxCPU    = 100_000 * resource.Core
	MinMemory = resource.MiB
	MaxMemory = 1024 * resource.TiB
	MinDisk   = 4 * resource.KiB
	MaxDisk   = 1024 * resource.TiB

	MaxTimeLimit = 10 * 365 * 24 * time.Hour
	MaxGrace     = time.Hour
	// MaxCleanupGrace keeps a cleanup that ignores TERM from holding the reserve long past its time limit.
	MaxCleanupGrace = time.Minute
)

// Fault is what is wrong with a job, and where.
type Fault struct {
	// Path is in the job file's keys, such as ["stages", "0", "memory"].
	Path []string
	// Message makes sense without the path.
	Message string
}

func (f *Fault) Error() string { return f.Message }

// A checker keeps the first fault, so that rules read as a list.
type checker struct {
	path    []string
	subject string
	first   **Fault
}

func newChecker() checker { return checker{first: new(*Fault)} }

// within returns a checker whose faults lie under keys and begin with subject.
func (c checker) within(subject string, keys ...string) checker {
	return checker{path: slices.Concat(c.path, keys), subject: subject + ": ", first: c.first}
}

// at returns a checker whose faults lie under keys.
func (c checker) at(keys ...string) checker {
	c.path = slices.Concat(c.path, keys)
	return c
}

func (c checker) fail(message string) {
	if *c.first == nil {
		*c.first = &Fault{Path: c.path, Message: c.subject + message}
	}
}

func (c checker) refuse(wrong bool, key, message string) {
	if wrong {
		c.at(key).fail(message)
	}
}

func (c checker) err() error {
	if *c.first == nil {
		return nil
	}
	return *c.first
}

func inRange[T ~int | ~int32 | ~int64 | ~uint32](c checker, key string, value, least, most T) {
	if value < least || value > most {
		c.at(key).fail(fmt.Sprintf("%s is %v, but must be from %v to %v", key, value, least, most))
	}
}

// atMost reports whether a list is short enough to be worth reading.
func (c checker) atMost(key string, length, most int) bool {
	if length > most {
		c.at(key).fail(fmt.Sprintf("%s has %d entries; the limit is %d", key, length, most))
	}
	return length <= most
}

func (c checker) text(what, text string, most resource.Bytes) {
	switch {
	case resource.Bytes(len(text)) > most:
		c.fail(fmt.Sprintf("%s is %d bytes long; the limit is %d", what, len(text), int64(most)))
	case strings.ContainsRune(text, 0):
		c.fail(what + " holds a NUL byte; remove it")
	case !utf8.ValidString(text):
		c.fail(what + " is not UTF-8 text")
	}
}

// fits reports whether a message is small enough to store.
func (c checker) fits(what string, message proto.Message) bool {
	if size := resource.Bytes(proto.Size(message)); size > MaxSpecBytes {
		c.fail(fmt.Sprintf("the %s takes %s; the limit is %s, so move long scripts and data into files", what, size, MaxSpecBytes))
		return false
	}
	return true
}

// IsHash reports whether text is a SHA-256 in lower-case hex, and so is safe as the name of a blob.
func IsHash(text string) bool { return len(text) == 64 && strings.Trim(text, "0123456789abcdef") == "" }

// Normalize fills in a job's defaults and checks it. A second call changes nothing. Its error is a *Fault.
func Normalize(job *api.JobSpec) error {
	c := newChecker()
	if len(job.GetStages()) == 0 {
		c.at("stages").fail("the job has nothing to run; give it a command, or stages")
		return c.err()
	}
	if !c.fits("job", job) || !c.atMost("stages", len(job.Stages), MaxStages) {
		return c.err()
	}
	normalizeStages(c, job)
	if c.err() != nil {
		return c.err()
	}
	c.refuse(job.Singleton && job.Name == "", "singleton", "singleton compares names, so give the job one")
	if job.Name == "" {
		job.Name = programName(job.Stages[0])
	}
	c.at("name").text("the job's name", job.Name, MaxNameBytes)
	c.at("queue").text("the queue's name", job.Queue, MaxNameBytes)
	c.at("project").text("the project's name", job.Project, MaxNameBytes)
	inRange(c, "priority", job.Priority, -MaxPriority, MaxPriority)
	checkAfter(c, job)
	loneMaster := len(job.Stages) == 1 && job.Stages[0].Master
	c.refuse(job.Attached && !Attachable(job) && !loneMaster, "attached", "only a job of one ordinary task, or of one master, can be attached")
	checkFiles(c, job.Files)
	checkAnnotations(c, job.Annotations)
	checkLogins(c, job.RegistryLogins)
	checkSecrets(c, job.SecretEnv)
	c.text("the login's path", job.LoginPath, maxPathBytes)
	c.fits("job", job) // The defaults take room too.
	return c.err()
}

// Attachable reports whether a client may hold the streams of a normalized job's work.
func Attachable(job *api.JobSpec) bool {
	stage := job.Stages[0]
	return len(job.Stages) == 1 && stage.Count == 1 && !stage.Service && !stage.Master
}

// NormalizeStage is Normalize for a stage that a master adds. The caller checks that its inputs name stages of the job.
func NormalizeStage(stage *api.StageSpec) error {
	c := newChecker()
	if stage.GetName() == "" {
		c.at("name").fail("an added stage needs a name, by which adding it twice is harmless")
	} else if c.fits("stage", stage) {
		c = c.within(subjectOf(stage.Name))
		checkStageName(c, stage.Name)
		c.refuse(stage.Master, "master", "a master cannot add another master")
		if stage.OnDemand {
			normalizeOnDemand(c, stage)
		} else {
			normalizeStage(c, stage)
		}
	}
	return c.err()
}

func subjectOf(stage string) string { return fmt.Sprintf("stage %.70q", stage) }

func normalizeStages(c checker, job *api.JobSpec) {
	var earlier []*api.StageSpec
	add := func(c checker, stage *api.StageSpec) {
		c.refuse(stage.OnDemand, "on_demand", "only a stage that a master adds can be on demand")
		normalizeStage(c, stage)
		checkInputs(c, stage, earlier)
		earlier = append(earlier, stage)
	}
	if job.Setup != nil {
		add(normalizeSingle(c, job.Setup, SetupName), job.Setup)
	}
	tasks := 0
	for i, stage := range job.Stages {
		if stage == nil {
			c.at("stages", strconv.Itoa(i)).fail("a stage is empty; give it a command")
			return
		}
		if stage.Name == "" {
			stage.Name = MainName
			if len(job.Stages) > 1 {
				stage.Name = fmt.Sprintf("stage-%d", i+1)
			}
		}
		c := c.within(subjectOf(stage.Name), "stages", strconv.Itoa(i))
		checkStageName(c, stage.Name)
		c.refuse(slices.ContainsFunc(earlier, func(s *api.StageSpec) bool { return s.Name == stage.Name }),
			"name", "an earlier stage has this name; rename one")
		c.refuse(stage.Service && i < len(job.Stages)-1, "service", "a service runs until it is cancelled, so it must be the last stage")
		add(c, stage)
		tasks += int(stage.Count)
		c.refuse(tasks > MaxTasks, "count", fmt.Sprintf("the job has %d tasks; the limit is %d", tasks, MaxTasks))
	}
	if job.Cleanup != nil {
		c := normalizeSingle(c, job.Cleanup, CleanupName)
		normalizeCleanup(c, job.Cleanup)
		add(c, job.Cleanup)
	}
}

func isProgram(name string) bool {
	odd := func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.+-", r)
	}
	return len(name) <= 64 && strings.Trim(name, ".") != "" && !strings.ContainsFunc(name, odd)
}

// programName names a job for what it runs, without showing arguments, which others may not see.
func programName(stage *api.StageSpec) string {
	command := stage.Command
	if len(command) == 0 {
		command = []string{imageref.ShortName(stage.Image)}
	}
	program := command[0]
	if len(command) >= 3 && command[1] == "-c" && strings.HasSuffix(program, "sh") {
		first, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimSpace(command[2]), "exec "), " ")
		if !strings.Contains(first, "=") && isProgram(path.Base(first)) {
			program = first
		}
	}
	if name := path.Base(program); isProgram(name) {
		return name
	}
	return "job"
}

func checkFiles(c checker, files []*api.File) {
	if !c.atMost("files", len(files), MaxFiles) {
		return
	}
	seen := map[string]bool{}
	for i, file := range files {
		c, name := c.at("files", strconv.Itoa(i)), file.GetName()
		c.text("a file's name", name, MaxNameBytes)
		switch {
		case name == "" || name == "." || name == ".." || strings.Contains(name, "/"):
			c.fail(fmt.Sprintf("%q cannot be a file's name in the work directory", name))
		case seen[name]:
			c.fail(fmt.Sprintf("two files would both be named %q in the work directory; rename one", name))
		case !IsHash(file.GetHash()):
			c.fail(fmt.Sprintf("the hash of %q is not a SHA-256 in hex", name))
		}
		seen[name] = true
	}
}
