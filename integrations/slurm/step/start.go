package step

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
)

// Limits are what a process passes on to its job or its step, beside its environment.
type Limits struct {
	Umask       int
	Stack, Core uint64
}

// OwnLimits returns this process's.
func OwnLimits() Limits {
	var stack, core syscall.Rlimit
	// Neither can fail for a resource that exists.
	_, _ = syscall.Getrlimit(syscall.RLIMIT_STACK, &stack), syscall.Getrlimit(syscall.RLIMIT_CORE, &core)
	mask := syscall.Umask(0o077)
	syscall.Umask(mask)
	return Limits{Umask: mask, Stack: stack.Cur, Core: core.Cur}
}

// Adopt makes them this process's, as far as its hard limits allow.
func (l Limits) Adopt() {
	syscall.Umask(l.Umask)
	for kind, soft := range map[int]uint64{syscall.RLIMIT_STACK: l.Stack, syscall.RLIMIT_CORE: l.Core} {
		var limit syscall.Rlimit
		if syscall.Getrlimit(kind, &limit) == nil {
			limit.Cur = min(soft, limit.Max)
			_ = syscall.Setrlimit(kind, &limit) // Any soft limit up to the hard one is allowed.
		}
	}
}

// starting keeps one task's limits from another, since Go can only pass on those of the whole process.
var starting sync.Mutex

// Start starts a task in a process group of its own.
func (t *Task) Start(stdin, stdout, stderr *os.File) (*os.Process, error) {
	if _, err := os.Stat(t.Dir + "/."); err != nil {
		return nil, fmt.Errorf("cannot enter %s: %w", t.Dir, errors.Unwrap(err))
	}
	starting.Lock()
	defer starting.Unlock()
	t.Limits.Adopt()
	process, err := os.StartProcess(t.Program(), t.Argv, &os.ProcAttr{
		Dir: t.Dir, Env: t.Env, Files: []*os.File{stdin, stdout, stderr}, Sys: &syscall.SysProcAttr{Setpgid: true},
	})
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = fmt.Errorf("execve(): %s: %w", t.Argv[0], cause.Err)
	}
	return process, err
}

// Program is the path of the task's program. Like Slurm, it looks in the task's directory after its PATH.
func (t *Task) Program() string {
	within := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return t.Dir + "/" + path
	}
	if !strings.Contains(t.Argv[0], "/") {
		for _, dir := range filepath.SplitList(Lookup(t.Env, "PATH")) {
			path := within(filepath.Join(dir, t.Argv[0]))
			if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0 {
				return path
			}
		}
	}
	return within(t.Argv[0])
}

// Lookup returns a variable of an environment.
func Lookup(env []string, name string) string {
	for _, entry := range slices.Backward(env) {
		if value, found := strings.CutPrefix(entry, name+"="); found {
			return value
		}
	}
	return ""
}

// OfTheNode reports whether a variable, or an entry of an environment, holds only on the node that set it.
func OfTheNode(entry string) bool {
	name, _, _ := strings.Cut(entry, "=")
	return strings.HasPrefix(name, "RUNG_") || isDeviceList(name) || name == "HOSTNAME"
}

func isDeviceList(name string) bool { return strings.HasSuffix(name, "_VISIBLE_DEVICES") }

// localEnv gives a task this node's own variables in place of srun's, and only its own GPUs.
func localEnv(t *Task, own []string) []string {
	env := slices.DeleteFunc(slices.Clone(t.Env), OfTheNode)
	for _, entry := range own {
		name, value, _ := strings.Cut(entry, "=")
		if devices := strings.Split(value, ","); isDeviceList(name) && len(t.GPUs) > 0 && slices.Max(t.GPUs) < len(devices) {
			var chosen []string
			for _, gpu := range t.GPUs {
				chosen = append(chosen, devices[gpu])
			}
			entry = name + "=" + strings.Join(chosen, ",")
		}
		if OfTheNode(name) {
			env = append(env, entry)
		}
	}
	return env
}
