package agent

import (
	"slices"

	"github.com/rung/rung/api"
	"github.com/rung/rung/isolation"
)

// mountsFor returns the mounts of an attempt, or says why it may not have one that it names.
func (a *Agent) mountsFor(t *attempt) ([]isolation.Mount, error) {
	allowed, wanted := a.settings.Load().allowed, t.stage().GetMounts()
	if t.stage().GetAllMounts() {
		wanted = allowed.withTheRest(t.user(), wanted, a.monitor.Status().BadMounts())
	}
	return allowed.permit(t.user(), wanted)
}

// withTheRest adds every other healthy path that a user may mount, and makes each writable where that is allowed.
// A directory stands before those beneath it.
func (allowed allowedMounts) withTheRest(user person, named []*api.Mount, failing []string) []*api.Mount {
	may := func(path string, writable bool) bool {
		mount, err := allowed.permitOne(user, path, writable)
		return err == nil && (!allowed.needsUser(mount) || user.account.CheckRunsTasks(user.name, path) == nil)
	}
	var all []*api.Mount
	for _, mount := range named {
		all = append(all, &api.Mount{Path: mount.Path, Writable: mount.Writable || may(mount.Path, true)})
	}
	for _, entry := range allowed {
		known := slices.ContainsFunc(all, func(mount *api.Mount) bool { return mount.Path == entry.Path })
		if !known && !slices.Contains(failing, entry.Path) && may(entry.Path, false) {
			all = append(all, &api.Mount{Path: entry.Path, Writable: may(entry.Path, true)})
		}
	}
	slices.SortStableFunc(all, func(a, b *api.Mount) int { return len(a.Path) - len(b.Path) })
	return all
}
