package agent

import (
	"fmt"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/paths"
	"github.com/rung/rung/isolation"
)

// taskGroupName is what the sandbox's /etc/group calls api.TaskGroup.
const taskGroupName = "rung-as-user"

// asUserPaths lists the paths whose tasks run as their users.
func (allowed allowedMounts) asUserPaths() (paths []string) {
	for _, entry := range allowed {
		if entry.AsUser && !slices.Contains(paths, entry.Path) {
			paths = append(paths, entry.Path)
		}
	}
	return paths
}

// needsUser reports whether a permitted mount is only for a task that runs as its user. The longest entry over it may
// say so, and so may a wider one that lets the task write.
func (allowed allowedMounts) needsUser(mount isolation.Mount) bool {
	covering := allowed.covering(mount.Path)
	return slices.ContainsFunc(covering, func(entry allowedMount) bool {
		return entry.AsUser && (entry.Path == covering[0].Path || entry.Path == mount.Allowed)
	})
}

// personFor returns who a task with some permitted mounts runs as, or nil for the shared account.
func (a *Agent) personFor(allowed allowedMounts, user person, mounts []isolation.Mount) (none *isolation.Person, _ error) {
	at := slices.IndexFunc(mounts, allowed.needsUser)
	if at < 0 {
		return none, nil
	}
	account := user.account
	if err := account.CheckRunsTasks(user.name, mounts[at].Path); err != nil {
		return nil, badJob(err.Error())
	}
	if account.Uid == a.host.Account().UID {
		return nil, badJob(fmt.Sprintf("%s has the uid %d, which on this node is that of the account that tasks share; ask an admin to change one", user.name, account.Uid))
	}
	p := &isolation.Person{Name: user.name, UID: account.Uid, GID: account.Gid, Home: isolation.WorkDir}
	// Any other home would be read-only, or missing in an image, and programs keep their caches there.
	if slices.ContainsFunc(mounts, func(m isolation.Mount) bool { return paths.Within(account.Home, m.Path) }) {
		p.Home = account.Home
	}
	names := map[uint32]string{api.TaskGroup: taskGroupName}
	for _, group := range account.Groups {
		names[group.Gid] = group.Name
	}
	for _, gid := range account.TaskGroups() {
		p.Groups = append(p.Groups, isolation.Group{Name: names[gid], GID: gid})
	}
	return p, nil
}

// loginRules close the user's Rung login to a task that has their uid. With it the task could outlast its attempt as
// the user, and might be an admin.
func (t *attempt) loginRules(as *isolation.Person) (rules []isolation.Rule) {
	if as == nil {
		return nil
	}
	for _, path := range []string{filepath.Join(t.assignment.GetAccount().GetHome(), ".config", "rung"), t.assignment.GetLoginPath()} {
		path = filepath.Clean(path)
		if filepath.IsAbs(path) && path != "/" {
			rules = append(rules, isolation.Rule{Path: path})
		}
	}
	return rules
}

// credential has the ids with which a task reads files.
func (a *Agent) credential(p *isolation.Person) *syscall.Credential {
	if p == nil {
		return &syscall.Credential{Uid: a.host.Account().UID, Gid: a.host.Account().GID}
	}
	as := &syscall.Credential{Uid: p.UID, Gid: p.GID}
	for _, group := range p.Groups {
		as.Groups = append(as.Groups, group.GID)
	}
	return as
}

// token acts as the user only in a task that runs as them.
func (t *attempt) token() string {
	if token := t.order.GetUserToken(); t.person != nil && token != "" {
		return token
	}
	return t.order.GetToken()
}
