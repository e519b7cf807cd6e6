package peer

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"

	"github.com/rung/rung/internal/lazy"
)

var (
	// sandboxGroup matches the cgroups in which package isolation keeps every process of a sandbox.
	sandboxGroup = lazy.Regexp(`(?m)/rung-[0-9a-f]{16}/(init|work|reserve)(/|$)`)
	effectiveUID = lazy.Regexp(`(?m)^Uid:\t\d+\t(\d+)`)
)

// heldInSandbox looks at every process of the socket's owner. A socket that none of them is seen to hold is an error,
// so a task gains nothing by hiding.
func heldInSandbox(s socket) (bool, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return false, err
	}
	found := false
	for _, entry := range entries {
		if _, err := strconv.Atoi(entry.Name()); err != nil {
			continue
		}
		groups, holds := groupsOfHolder("/proc/"+entry.Name(), s)
		if holds && sandboxGroup().Match(groups) {
			return true, nil
		}
		found = found || holds
	}
	if !found {
		return false, fmt.Errorf("the client has the uid %d, but its process cannot be seen from this gateway; "+
			"run the client with `rung yarn -- COMMAND`", s.uid)
	}
	return false, nil
}

// groupsOfHolder returns the cgroups of a process, if it is alive, has the socket's uid and holds the socket.
func groupsOfHolder(dir string, s socket) (groups []byte, holds bool) {
	// An open directory stays with its process, even if the pid is used again.
	process, err := os.OpenRoot(dir)
	if err != nil {
		return nil, false
	}
	defer process.Close()
	status, _ := process.ReadFile("status")
	if uid := effectiveUID().FindSubmatch(status); uid == nil || string(uid[1]) != fmt.Sprint(s.uid) {
		return nil, false
	}
	descriptors, _ := fs.ReadDir(process.FS(), "fd")
	link := fmt.Sprintf("socket:[%d]", s.inode)
	if !slices.ContainsFunc(descriptors, func(fd fs.DirEntry) bool {
		target, _ := process.Readlink("fd/" + fd.Name())
		return target == link
	}) {
		return nil, false
	}
	groups, err = process.ReadFile("cgroup")
	// On cgroup v1 a process that has begun to exit shows the root group, while it still holds its sockets.
	return groups, err == nil && !exiting(process)
}

func exiting(process *os.Root) bool {
	const flagsField, flagExiting = 6, 0x4 // The fields are counted from the end of the command's name.
	stat, _ := process.ReadFile("stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= flagsField {
		return true
	}
	flags, err := strconv.ParseUint(string(fields[flagsField]), 10, 64)
	return err != nil || flags&flagExiting != 0
}
