package agent

import (
	"cmp"
	"fmt"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/health"
	"github.com/rung/rung/internal/yamlfile"
	"github.com/rung/rung/isolation"
)

// allowedMounts is the admin's list, longest path first. It is judged by its text alone, since root may have no
// access to the paths.
type allowedMounts []allowedMount

type allowedMount struct {
	Mount
	gid uint32
}

func resolveMounts(mounts []Mount) (allowedMounts, error) {
	var allowed allowedMounts
	for i, mount := range mounts {
		at := fmt.Sprintf("mounts.%d.", i)
		mount.Path = filepath.Clean(mount.Path)
		gid, known := lookUpGroup(mount.Group)
		if err := cmp.Or(
			yamlfile.Require(filepath.IsAbs(mount.Path), at+"path", "must be an absolute path"),
			yamlfile.Require(mount.Path != "/", at+"path", "cannot be the whole host; name the directories that tasks need"),
			yamlfile.Require(len(mount.Users) > 0, at+"users", `must say who may mount it: a list of names, or "*" for everyone`),
			yamlfile.Require(known, at+"group", fmt.Sprintf("this host has no group %q; give its name or its number", mount.Group)),
			yamlfile.Require(mount.Group == "" || gid != 0, at+"group", "cannot be root's"),
		); err != nil {
			return nil, err
		}
		allowed = append(allowed, allowedMount{mount, gid})
	}
	slices.SortStableFunc(allowed, func(a, b allowedMount) int { return len(b.Path) - len(a.Path) })
	return allowed, nil
}

func lookUpGroup(group string) (gid uint32, known bool) {
	if group == "" {
		return 0, true
	}
	if found, err := user.LookupGroup(group); err == nil {
		group = found.Gid
	}
	number, err := strconv.ParseUint(group, 10, 32)
	return uint32(number), err == nil
}

// permit returns the mounts that a user's task asks for, or says why it may not have one.
func (allowed allowedMounts) permit(user string, wanted []*api.Mount) ([]isolation.Mount, error) {
	var mounts []isolation.Mount
	for _, want := range wanted {
		mount, err := allowed.permitOne(user, filepath.Clean(want.GetPath()), want.GetWritable())
		if err != nil {
			return nil, err
		}
		mounts = append(mounts, mount)
	}
	return mounts, nil
}

func (allowed allowedMounts) permitOne(user, path string, writable bool) (isolation.Mount, error) {
	covered, readable := false, false
	for _, entry := range allowed {
		if !strings.HasPrefix(path+"/", entry.Path+"/") {
			continue
		}
		covered = true
		if !slices.Contains(entry.Users, user) && !slices.Contains(entry.Users, "*") {
			continue
		}
		readable = true
		if entry.Writable || !writable {
			return isolation.Mount{Path: path, Allowed: entry.Path, Writable: writable, Group: entry.gid}, nil
		}
	}
	reason := fmt.Sprintf("the node does not allow %s to be mounted; ask an admin to add it to `mounts` in the agent's configuration", path)
	if readable {
		reason = fmt.Sprintf("%s may mount %s only to read; leave out :rw, or ask an admin to make it `writable`", user, path)
	} else if covered {
		reason = fmt.Sprintf("%s may not mount %s; ask an admin to add %[1]s to its `users` in the agent's configuration", user, path)
	}
	return isolation.Mount{}, badJob(reason)
}

// checks lists each path once.
func (allowed allowedMounts) checks() []health.Mount {
	var checks []health.Mount
	for _, entry := range allowed {
		if at := slices.IndexFunc(checks, func(m health.Mount) bool { return m.Path == entry.Path }); at >= 0 {
			checks[at].Writable = checks[at].Writable || entry.Writable
		} else {
			checks = append(checks, health.Mount{Path: entry.Path, Writable: entry.Writable})
		}
	}
	return checks
}
