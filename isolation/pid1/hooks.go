package pid1

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/wire"
)

const ociVersion = "1.0.2"

// hookState is the OCI state that a hook reads from its standard input.
type hookState struct {
	Version string `json:"ociVersion"`
	ID      string `json:"id"`
	Status  string `json:"status"`
	PID     int    `json:"pid"`
	Bundle  string `json:"bundle"`
}

// hookConfig is the part of a bundle's config.json in which a hook finds the root.
type hookConfig struct {
	Version string `json:"ociVersion"`
	Root    struct {
		Path string `json:"path"`
	} `json:"root"`
}

// runHooks runs them as an OCI runtime runs createContainer hooks: in the sandbox's namespaces, with the host's paths.
func (sb *sandbox) runHooks(hooks []wire.Hook) error {
	if len(hooks) == 0 {
		return nil
	}
	bundle, dirErr := filepath.Abs(driverDir)
	self, selfErr := os.Readlink("/proc/self") // This /proc is the host's, and the hook's too.
	pid, _ := strconv.Atoi(self)
	config := hookConfig{Version: ociVersion}
	config.Root.Path = filepath.Join(filepath.Dir(bundle), wire.Anchor)
	state := hookState{ociVersion, filepath.Base(filepath.Dir(bundle)), "creating", pid, bundle}
	if err := errors.Join(dirErr, selfErr, writeJSON(bundle+"/config.json", config), writeJSON(bundle+"/state.json", state)); err != nil {
		return err
	}
	for _, hook := range hooks {
		if err := runHook(hook, bundle); err != nil {
			return fmt.Errorf("the CDI hook %s %w", strings.Join(append([]string{hook.Path}, hook.Args[min(1, len(hook.Args)):min(2, len(hook.Args))]...), " "), err)
		}
	}
	return nil
}

func writeJSON[T hookState | hookConfig](name string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return os.WriteFile(name, text, 0o600)
}

// runHook blocks init's loop, which therefore cannot reap the hook first.
func runHook(hook wire.Hook, bundle string) error {
	state, err := os.Open(bundle + "/state.json")
	if err != nil {
		return err
	}
	defer state.Close()
	output, err := os.Create(bundle + "/output")
	if err != nil {
		return err
	}
	defer output.Close()
	if len(hook.Args) == 0 {
		hook.Args = []string{hook.Path}
	}
	pid, err := syscall.ForkExec(hook.Path, hook.Args, &syscall.ProcAttr{
		Dir: bundle, Env: lastOfEach(append([]string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, hook.Env...)),
		Files: []uintptr{state.Fd(), output.Fd(), output.Fd()}, Sys: &syscall.SysProcAttr{Setpgid: true},
	})
	if err != nil {
		return fmt.Errorf("cannot be started: %w", err)
	}
	end := func() { _ = unix.Kill(-pid, unix.SIGKILL) } // Its group may be empty.
	defer end()
	timer := time.AfterFunc(hook.Timeout, end)
	var status unix.WaitStatus
	for err = unix.EINTR; errors.Is(err, unix.EINTR); {
		_, err = unix.Wait4(pid, &status, 0, nil)
	}
	switch inTime := timer.Stop(); {
	case err != nil:
		return fmt.Errorf("cannot be waited for: %w", err)
	case status.Exited() && status.ExitStatus() == 0:
		return nil
	case !inTime:
		return fmt.Errorf("did not end in %s", hook.Timeout)
	}
	said, _ := io.ReadAll(io.NewSectionReader(output, 0, 400)) // The failure stands without it.
	return fmt.Errorf("failed: %q", strings.TrimSpace(string(said)))
}
