package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client/terminal"
	"github.com/rung/rung/internal/copyfiles"
)

// BeforeTask runs a hidden command that comes before a task's own, if the arguments name one, and returns its exit code.
func BeforeTask(args []string) (code int, named bool) {
	var err error
	switch {
	case len(args) > 0 && args[0] == api.TerminalTask:
		code, err = runAtTerminal(args[1:])
	case len(args) > 4 && args[0] == api.CopyFilesTask:
		err = runAmongCopies(args[1], args[2], args[3], args[4:])
	default:
		return 0, false
	}
	if err == nil {
		return code, true
	}
	newApp().console.Note(err.Error())
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitNotFound, true
	}
	return exitCannotRun, true
}

func runAtTerminal(argv []string) (code int, err error) {
	if len(argv) == 0 {
		argv = []string{"bash"}
		if _, err := exec.LookPath("bash"); err != nil {
			argv = []string{"/bin/sh"}
		}
	}
	err = startProgram(argv, func(program string, argv []string) (err error) {
		code, err = terminal.Run(program, argv)
		return err
	})
	return code, err
}

// runAmongCopies returns only if it fails.
func runAmongCopies(originals, work, dir string, argv []string) error {
	if err := copyfiles.Copy(originals, work); err != nil {
		return fmt.Errorf("cannot copy the job's files; if they are large, raise --disk: %w", err)
	}
	if err := os.Chdir(dir); err != nil {
		return fmt.Errorf("cannot start in the directory that --workdir names: %w", err)
	}
	return startProgram(argv, func(program string, argv []string) error { return syscall.Exec(program, argv, os.Environ()) })
}

// startProgram finds a program as a shell does, and gives a script with no #! line to sh.
func startProgram(argv []string, start func(program string, argv []string) error) error {
	program, err := exec.LookPath(argv[0])
	if unfound, is := errors.AsType[*exec.Error](err); is && !errors.Is(err, exec.ErrDot) {
		err = unfound.Err
	} else if err = start(program, argv); errors.Is(err, syscall.ENOEXEC) {
		err = start("/bin/sh", append([]string{"sh", program}, argv[1:]...))
	}
	if err != nil {
		return fmt.Errorf("cannot run %q: %w", argv[0], err)
	}
	return nil
}
