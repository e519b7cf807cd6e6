package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/health"
	"github.com/rung/rung/internal/paths"
	"github.com/rung/rung/internal/userlist"
	"github.com/rung/rung/internal/yamlfile"
	"github.com/rung/rung/isolation"
	"github.com/rung/rung/isolation/image"
)

// allowedMounts is the admin's list, longest path first. It is judged by its text alone, since root may have no
// access to the paths.
type allowedMounts []allowedMount

type allowedMount struct {
	Mount
	gid          uint32
	needsAccount bool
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
			yamlfile.Require(len(mount.Users) > 0, at+"users", `must say who may mount it: a list of names and @groups, or "*" for everyone`),
			yamlfile.Require(known, at+"group", fmt.Sprintf("this host has no group %q; give its name or its number", mount.Group)),
			yamlfile.Require(mount.Group == "" || gid != 0, at+"group", "cannot be root's"),
			yamlfile.Require(!slices.ContainsFunc(allowed, func(other allowedMount) bool { return other.Path == mount.Path && other.AsUser != mount.AsUser }),
				at+"as_user", "differs from that of another entry for the same path; make them agree"),
		); err != nil {
			return nil, err
		}
		allowed = append(allowed, allowedMount{mount, gid, mount.AsUser || len(userlist.Mentions(mount)) > 0})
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
func (allowed allowedMounts) permit(user person, wanted []*api.Mount) ([]isolation.Mount, error) {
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

func (allowed allowedMounts) permitOne(user person, path string, writable bool) (isolation.Mount, error) {
	covering := allowed.covering(path)
	if len(covering) == 0 {
		return isolation.Mount{}, badJob(fmt.Sprintf(
			"the node does not allow %s to be mounted; ask an admin to add it to `mounts` in the agent's configuration", path))
	}
	if user.account == nil && covering.needAccounts() {
		// The assignment may have crossed a reload, so this is not the job's fault.
		return isolation.Mount{}, fmt.Errorf("the RM did not send the account of %s, which a mount of %s needs; if this repeats, upgrade the RM", user.name, path)
	}
	if longest := covering[0].Path; !user.isIn(allowed.readers(longest)) {
		return isolation.Mount{}, badJob(fmt.Sprintf(
			"%s may not mount %s; ask an admin to add %[1]s to the `users` of %[3]s in the agent's configuration", user.name, path, longest))
	}
	for _, entry := range covering {
		if user.isIn(entry.Users) && (entry.Writable || !writable) {
			return isolation.Mount{Path: path, Allowed: entry.Path, Writable: writable, Group: entry.gid}, nil
		}
	}
	return isolation.Mount{}, badJob(fmt.Sprintf("%s may mount %s only to read; leave out :rw, or ask an admin to make it `writable`", user.name, path))
}

// covering returns the entries for a path and for the directories above it, longest first.
func (allowed allowedMounts) covering(path string) (covering allowedMounts) {
	for _, entry := range allowed {
		if paths.Within(path, entry.Path) {
			covering = append(covering, entry)
		}
	}
	return covering
}

// readers returns the users of all the entries that have just this path.
func (allowed allowedMounts) readers(path string) (users []string) {
	for _, entry := range allowed {
		if entry.Path == path {
			users = append(users, entry.Users...)
		}
	}
	slices.Sort(users)
	return slices.Compact(users)
}

// person is a task's user. The account is what the RM's host knows of them, and is sent only to a node that needs it.
type person struct {
	name    string
	account *api.Account
}

func (t *attempt) user() person { return person{t.note.User, t.assignment.GetAccount()} }

func (p person) isIn(users []string) bool {
	return userlist.Includes(users, p.name, p.account.GroupNames())
}

// needAccounts reports whether a user's name is not enough to judge by.
func (allowed allowedMounts) needAccounts() bool {
	return slices.ContainsFunc(allowed, func(entry allowedMount) bool { return entry.needsAccount })
}

// rules says which of the paths a user may read. A user who may read them all needs no rules.
func (allowed allowedMounts) rules(user person) []isolation.Rule {
	if !slices.ContainsFunc(allowed, func(entry allowedMount) bool { return !user.isIn(entry.Users) }) {
		return nil
	}
	rules := make([]isolation.Rule, len(allowed))
	for i, entry := range allowed {
		rules[i] = isolation.Rule{Path: entry.Path, Open: user.isIn(entry.Users)}
	}
	return rules
}

// MountNotes says, for each path in a valid configuration that not everyone may read, who is kept from it.
func (c Config) MountNotes() []string {
	allowed, _ := resolveMounts(c.Mounts) // Validate reports an error.
	var notes []string
	for _, entry := range allowed {
		readers := allowed.readers(entry.Path)
		if slices.Contains(readers, userlist.Everyone) {
			continue
		}
		note := fmt.Sprintf("%s: only tasks of %s may read it; every other user loses access, with or without --mount", entry.Path, strings.Join(readers, ", "))
		for _, wider := range allowed.covering(entry.Path) {
			losers := slices.DeleteFunc(slices.Clone(wider.Users), func(user string) bool { return slices.Contains(readers, user) })
			if len(losers) > 0 {
				note += fmt.Sprintf("; that includes the users of %s (%s)", wider.Path, strings.Join(losers, ", "))
			}
		}
		notes = append(notes, note)
	}
	slices.Sort(notes)
	return slices.Compact(notes)
}

// keptFrom makes an opener refuse a file that the rules close, as one behind a link may be.
func (a *Agent) keptFrom(rules []isolation.Rule, open image.Opener) image.Opener {
	return func(path string) (*os.File, error) {
		file, err := open(path)
		if err != nil {
			return nil, err
		}
		closed, err := a.host.Closed(rules, file)
		if closed {
			err = fmt.Errorf("%.200q leads to a path that is closed to the job's user; ask an admin about `mounts` in the agent's configuration", path)
		}
		if err != nil {
			return nil, errors.Join(err, file.Close())
		}
		return file, nil
	}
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
