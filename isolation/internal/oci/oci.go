// Package oci makes an image ready to be a sandbox's root, through runc's libcontainer.
//
// Libcontainer builds a container from the image once, with the mounts that every sandbox has. What it had to add to
// the image for that is kept as the image's base layer. Init then stacks the two for each sandbox, so a task waits
// neither for libcontainer nor for a mount point to be made on the disk.
//
// Libcontainer can leave its caller's thread in a container, so it never runs in the agent. The agent runs its own
// program again under another name, which this package notices before main begins.
package oci

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime"
	"syscall"

	"github.com/opencontainers/runc/libcontainer"
	"github.com/sirupsen/logrus"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/isolation/internal/cgroup"
	"github.com/rung/rung/isolation/internal/wire"
)

// helperName is argv[0] of the process that drives libcontainer.
const helperName = "rung-base"

// Order describes a base layer to build.
type Order struct {
	// Root is the unpacked image. Base is where to make the layer, whose files the account will own.
	Root, Base string
	Account    wire.Account
	// Stage is any directory that the helper may mount on, in its own namespace.
	Stage string
	// Scratch is a group for libcontainer to work in.
	Scratch cgroup.Group
}

// BuildBase carries out an order.
func BuildBase(order Order) error {
	if !hasCgo {
		return errors.New("this rungd was built without cgo, which images need; build it again with a C compiler")
	}
	input, err := json.Marshal(order)
	if err != nil {
		return err
	}
	helper := exec.Cmd{
		Path: "/proc/self/exe", Args: []string{helperName}, Env: []string{}, Stdin: bytes.NewReader(input),
		// The container and its mounts end with the helper.
		SysProcAttr: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWPID},
	}
	if complaint, err := helper.CombinedOutput(); err != nil {
		return fmt.Errorf("libcontainer: %s (%w)", bytes.TrimSpace(complaint), err)
	}
	return nil
}

func init() {
	var role func() error
	switch {
	case len(os.Args) == 0:
		return
	case os.Args[0] == wire.OldHelperName:
		role = serveOldInit
	case os.Args[0] != helperName:
		return
	case len(os.Args) == 1:
		role = help
	default:
		// Libcontainer has run this program once more, inside the container.
		runtime.LockOSThread()
		libcontainer.Init()
		return
	}
	if err := role(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	os.Exit(0)
}

func help() error {
	logrus.SetOutput(io.Discard)
	var order Order
	if err := json.NewDecoder(os.Stdin).Decode(&order); err != nil {
		return err
	}
	return build(order)
}
