// Package subtree gets a process a part of the cgroup v2 tree in which it may make and limit groups.
package subtree

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	// Mount is the top of the tree.
	Mount = "/sys/fs/cgroup"
	// leafName is where the processes of a claimed group go, since a group may hold processes or controlled children.
	leafName = "rung-leaf"
)

// Claim readies a delegated group, or with no name this process's own, and returns its directory.
func Claim(group string) (dir string, err error) {
	if group == "" {
		if group, err = ownGroup(); err != nil {
			return "", err
		}
	}
	dir = path.Join(Mount, group)
	if err := enableControllers(dir); err != nil {
		return "", fmt.Errorf("the cgroup %s must exist and be given the cpu, memory and pids controllers, "+
			"as by a systemd unit with Delegate=yes: %w", group, err)
	}
	return dir, nil
}

// control lets the children of a group that holds no process be limited.
func control(dir string) error {
	file := dir + "/cgroup.subtree_control"
	_ = os.WriteFile(file, []byte("+io"), 0) // Tasks can run without it.
	return os.WriteFile(file, []byte("+cpu +memory +pids"), 0)
}

// enableControllers first moves the group's own processes one level down, unless it is the root, which is exempt.
func enableControllers(dir string) error {
	_, err := os.Stat(dir + "/cgroup.type")
	for tries := 0; err == nil && tries < 100; tries++ {
		list, err := os.ReadFile(dir + "/cgroup.procs")
		if err != nil {
			return err
		} else if len(list) == 0 {
			break
		}
		if err := os.MkdirAll(path.Join(dir, leafName), 0o755); err != nil {
			return err
		}
		for pid := range strings.FieldsSeq(string(list)) {
			if pid == "0" {
				return errors.New("it holds processes from outside this PID namespace")
			}
			if err := os.WriteFile(path.Join(dir, leafName, "cgroup.procs"), []byte(pid), 0); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
		}
	}
	return control(dir)
}
