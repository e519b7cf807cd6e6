package wire

import "github.com/rung/rung/isolation/internal/cgroup"

// HelperName is argv[0] of the process that starts a command in an OCI container.
const HelperName = "rung-oci"

// HelperFD is the helper's socket to init. Its standard streams are the command's.
const HelperFD = 3

// Launch asks the helper to start a command.
type Launch struct {
	Version int
	// Root is the container's file system, with all its mounts in place.
	Root string
	// State is a directory for libcontainer.
	State     string
	Argv, Env []string
	Dir       string
	Account   Account
	Groups    []uint32
	// Scratch is a group for libcontainer to work in. The command is moved to Cgroup just before its exec.
	Scratch, Cgroup cgroup.Group
}

// Launched is the helper's answer. It then exits, which leaves the command to init.
type Launched struct {
	PID     int
	Failure *Failure `json:",omitempty"`
}
