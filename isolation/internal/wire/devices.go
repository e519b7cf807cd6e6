package wire

import "time"

// Devices is what a sandbox needs for an attempt's devices.
type Devices struct {
	Nodes  []DeviceNode
	Mounts []DriverMount
	Hooks  []Hook
}

// DeviceNode is made at Path in the sandbox.
type DeviceNode struct {
	Path            string
	Block, ReadOnly bool
	Major, Minor    uint32
}

// DriverMount shows a host path at Target.
type DriverMount struct {
	Source, Target string
	Writable       bool
}

// Hook is a program of the host's that completes the sandbox's file system, as root, before the command starts.
type Hook struct {
	Path      string
	Args, Env []string
	Timeout   time.Duration
}
