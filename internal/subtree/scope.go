package subtree

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/containerd/cgroups/v3"
	systemd "github.com/coreos/go-systemd/v22/dbus"
	"github.com/godbus/dbus/v5"
)

const scopePrefix = "rung-"

// scopeMu keeps the agents of one process from each asking for a scope.
var scopeMu sync.Mutex

// ownGroup returns this process's v2 group. A login shell's scope is systemd's to manage, and often
// lacks the cpu controller, so from there the process first moves to a delegated scope of its own.
func ownGroup() (string, error) {
	scopeMu.Lock()
	defer scopeMu.Unlock()
	group, err := currentGroup()
	unit := path.Base(group)
	if err != nil || !strings.HasSuffix(unit, ".scope") || strings.HasPrefix(unit, scopePrefix) {
		return group, err
	}
	if _, noSystemd := os.Stat("/run/systemd/system"); noSystemd == nil {
		if err := enterScope(); err != nil {
			return "", fmt.Errorf("ask systemd for a cgroup; if that cannot work, start this as a service with Delegate=yes: %w", err)
		}
	}
	return currentGroup()
}

func currentGroup() (string, error) {
	_, group, err := cgroups.ParseCgroupFileUnified("/proc/self/cgroup")
	if path.Base(group) == leafName {
		group = path.Dir(group)
	}
	return group, err
}

func enterScope() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := systemd.NewWithContext(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	done := make(chan string, 1)
	_, err = conn.StartTransientUnitContext(ctx, scopePrefix+rand.Text()[:8]+".scope", "fail", []systemd.Property{
		systemd.PropDescription("Rung and its tasks"),
		// Pid 0 is the caller, in whatever PID namespace.
		systemd.PropPids(0),
		{Name: "Delegate", Value: dbus.MakeVariant(true)},
		{Name: "TasksMax", Value: dbus.MakeVariant(^uint64(0))},
	}, done)
	if err != nil {
		return err
	}
	select {
	case result := <-done:
		if result != "done" {
			return fmt.Errorf("starting a scope ended as %q", result)
		}
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
