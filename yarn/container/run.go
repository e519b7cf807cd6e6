package container

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rung/rung/yarn/app"
)

const (
	// copyEvery is how far `rung logs` may lag. Inotify would be quicker, but all tasks share one account's few instances.
	copyEvery     = 200 * time.Millisecond
	noSuchCommand = 127
)

// Main is the command of a container's task. It returns the container's exit code.
func Main() (int, error) {
	// When a task is stopped, all its processes get TERM. This one ignores it, to copy the rest of the container's logs.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGTERM)
	plan, err := TakePlan()
	if err != nil {
		return 0, err
	}
	dir, err := os.Getwd()
	if err != nil {
		return 0, err
	}
	if err := plan.Prepare(dir); err != nil {
		return 0, err
	}
	return plan.Run(context.Background(), dir, os.Stdout, os.Stderr)
}

// Run runs the script that Prepare has written, and kills it if ctx ends. It returns the exit code as a shell gives it.
func (p *Plan) Run(ctx context.Context, dir string, stdout, stderr io.Writer) (int, error) {
	cmd := exec.CommandContext(ctx, "/bin/bash", scriptFile)
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = dir, stdout, stderr, copyEvery
	cmd.Env = slices.DeleteFunc(cmd.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		return name == "RUNG_TOKEN" || name == "RUNG_SECRET" || name == app.TokensVariable
	})
	java := p.javaHome()
	if java != "" {
		cmd.Env = append(cmd.Env, "JAVA_HOME="+java)
	}
	if conf := ConfDir(dir); conf != "" {
		cmd.Env = append(cmd.Env, "HADOOP_CONF_DIR="+conf)
	}
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("YARN's containers need /bin/bash, which cannot be started: %w", err)
	}
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	logs := newLogCopier(filepath.Join(dir, logDir), stdout, stderr)
	waited, copied := logs.copyUntil(ended)
	if cmd.ProcessState == nil {
		return 0, waited
	}
	code := cmd.ProcessState.ExitCode()
	if status, ok := cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		code = 128 + int(status.Signal())
	}
	switch {
	case code == noSuchCommand && java == "" && strings.Contains(p.Script, "$JAVA_HOME"):
		return 0, errors.New("this node has no Java; ask an admin to install it, or to set JAVA_HOME under env in agent.yaml")
	case code == 0 && copied != nil:
		return 0, fmt.Errorf("the container succeeded, but its logs are not whole: %w", copied)
	}
	return code, nil
}
