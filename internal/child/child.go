// Package child runs an admin's program so that nothing it starts outlives its time limit.
package child

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rung/rung/internal/shebang"
)

// Command returns a command whose whole process group is killed when ctx ends.
func Command(ctx context.Context, words []string) *exec.Cmd {
	if filepath.IsAbs(words[0]) && shebang.IsBare(words[0]) { // Java runs Hadoop's scripts so, as execvp does.
		words = append([]string{"/bin/sh"}, words...)
	}
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	if filepath.IsAbs(words[0]) {
		cmd.Err = whyUnstartable(words[0])
	}
	cmd.Dir = "/"
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	cmd.WaitDelay = time.Second
	return cmd
}

// Run runs cmd. A program that succeeds but leaves a child holding its output open, as sendmail does, has succeeded.
func Run(cmd *exec.Cmd) error {
	if err := cmd.Run(); !errors.Is(err, exec.ErrWaitDelay) {
		return err
	}
	return nil
}

// whyUnstartable names what would keep the kernel from finding a script's interpreter. A CR after an option does not,
// and "#!/usr/bin/perl -w" works with one.
func whyUnstartable(path string) error {
	if words := shebang.Interpreter(path); len(words) == 2 && filepath.Base(words[0]) != "env" {
		return nil
	}
	return shebang.Check(path)
}
