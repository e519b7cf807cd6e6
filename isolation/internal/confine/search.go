package confine

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
)

// Search calls run with each program that argv[0] may mean, as execvp does, until one starts. The caller's root
// must be the sandbox's. It returns a *wire.Failure when the command is to blame, or else a Denied.
func Search(argv, env []string, dir string, run func(program string, argv []string) error) error {
	if argv[0] == shell {
		argv = slices.Concat(shellFor(env), argv[1:])
	}
	name := argv[0]
	if slices.ContainsFunc(slices.Concat(argv, env), func(word string) bool { return strings.ContainsRune(word, 0) }) {
		return CannotRun(wire.NotExecutable, name, "an argument or a variable holds a NUL byte, which Linux cannot pass")
	}
	var denied error
	for _, program := range Candidates(name, env) {
		// Any other error may be root's alone, as on NFS, so the launch is the judge of it.
		looked := unix.Access(From(dir, program), unix.F_OK)
		if errors.Is(looked, unix.ENOENT) || errors.Is(looked, unix.ENOTDIR) {
			continue
		}
		err := runPatiently(program, argv, run)
		switch {
		case errors.Is(err, unix.EACCES):
			denied = cmp.Or[error](denied, Denied{program})
		case errors.Is(err, unix.ENOENT) && looked == nil:
			return CannotRun(wire.NotFound, program, "the interpreter that it names does not exist; check its #! line, and that its lines do not end in CRLF")
		case !errors.Is(err, unix.ENOENT):
			return blame(program, err)
		}
	}
	if denied != nil {
		return denied
	}
	if strings.Contains(name, "/") {
		return CannotRun(wire.NotFound, name, "no such file in the sandbox; check the path, or ship it with --file")
	}
	return CannotRun(wire.NotFound, name, "command not found in PATH; check the name, or write ./NAME for a file of the job's")
}

// Denied is the first program that the account was not permitted to run. The caller can find out why.
type Denied struct{ Program string }

func (d Denied) Error() string { return fmt.Sprintf("cannot run %q: permission denied", d.Program) }

const shell = "/bin/sh"

// shellFor picks a shell that passes on every variable. Debian's /bin/sh drops those whose names have a dot or a hyphen.
func shellFor(env []string) []string {
	const bash = "/bin/bash"
	unusual := slices.ContainsFunc(env, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return strings.ContainsAny(name, ".-")
	})
	if unusual && unix.Access(bash, unix.X_OK) == nil {
		return []string{bash, "--posix"}
	}
	return []string{shell}
}

// From returns the path of a program for a command that starts in dir.
func From(dir, program string) string {
	if filepath.IsAbs(program) {
		return program
	}
	return dir + "/" + program
}

// Candidates lists the paths that a command's name may mean, in order.
func Candidates(name string, env []string) []string {
	if strings.Contains(name, "/") {
		return []string{name}
	}
	var programs []string
	for _, variable := range env {
		if dirs, ok := strings.CutPrefix(variable, "PATH="); ok && name != "" {
			for dir := range strings.SplitSeq(dirs, ":") {
				programs = append(programs, filepath.Join(dir, name))
			}
		}
	}
	return programs
}

// runPatiently gives a script without a #! line to sh. It also waits out "text file busy": a child that the
// agent forked holds the agent's descriptors until its exec, and so may hold a file that was just written.
func runPatiently(program string, argv []string, run func(string, []string) error) error {
	err := run(program, argv)
	for delay := time.Millisecond; errors.Is(err, unix.ETXTBSY) && delay < 2*time.Second; delay *= 2 {
		time.Sleep(delay)
		err = run(program, argv)
	}
	if errors.Is(err, unix.ENOEXEC) {
		return run("/bin/sh", slices.Concat([]string{"sh", program}, argv[1:]))
	}
	return err
}

func blame(program string, err error) error {
	errno, _ := errors.AsType[unix.Errno](err)
	switch errno {
	case unix.E2BIG, unix.ELOOP, unix.ENAMETOOLONG, unix.EISDIR, unix.ENOTDIR, unix.ELIBBAD, unix.ETXTBSY:
		return CannotRun(wire.NotExecutable, program, errno.Error())
	default:
		return err
	}
}

// CannotRun is the failure of a command that is to blame for not starting.
func CannotRun(code int, program, why string) error {
	return &wire.Failure{Code: code, Why: fmt.Sprintf("cannot run %q: %s", program, why)}
}

// BadDir is the failure for a directory that the command cannot start in.
func BadDir(dir string, err error) error {
	why := fmt.Sprintf("cannot start in %q: %v", dir, err)
	if !errors.Is(err, unix.EACCES) {
		why += "; check --workdir and --mount"
	}
	return &wire.Failure{Code: wire.NotExecutable, Why: why}
}
