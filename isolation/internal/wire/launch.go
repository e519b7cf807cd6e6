package wire

import "github.com/rung/rung/isolation/internal/cgroup"

// An init of the first release starts each command in an image through the agent's program, under the name
// OldHelperName. It sends a Launch on OldHelperFD. The helper's standard streams are the command's.
const (
	OldHelperName = "rung-oci"
	OldHelperFD   = 3
)

// Launch asks the helper to start a command.
type Launch struct {
	// Root is the sandbox's file system, with all its mounts in place.
	Root      string
	Argv, Env []string
	Dir       string
	Account   Account
	Groups    []uint32
	Cgroup    cgroup.Group
}

// Launched is the helper's answer. It then exits, which leaves the command to init.
type Launched struct {
	PID     int
	Failure *Failure `json:",omitempty"`
}
