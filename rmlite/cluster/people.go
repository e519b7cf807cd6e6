package cluster

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/paths"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
)

// Users' accounts come from the name service, which the cluster cannot ask. It keeps the last that it was told of
// each, in the store too, so that work goes on while the service is down and a new leader need not wait for it.

// noAccount is that of a user whom the RM's host does not know.
var noAccount = &api.Account{}

// SetAccount takes what the name service now says of a user.
func (c *Cluster) SetAccount(user string, account *api.Account) {
	switch old := c.accountOf(user); {
	case old == account:
	case account.GetKnown():
		c.people[user] = account
		if !proto.Equal(old, account) {
			c.write(record.Put(record.HotAccounts+user, account))
		}
	case old.Known:
		delete(c.people, user)
		c.write(record.Delete(record.HotAccounts + user))
	}
}

// LacksAccount reports whether a user's job could be treated wrongly, unless the name service answers first.
func (c *Cluster) LacksAccount(user string) bool {
	if c.accountOf(user).Known {
		return false
	}
	for _, n := range c.nodes {
		if n.Offer.GetNeedsAccounts() {
			return true
		}
	}
	return c.config.NamesGroups
}

// Users lists those who have unfinished jobs.
func (c *Cluster) Users() []string { return sortedKeys(c.users) }

func (c *Cluster) accountOf(user string) *api.Account {
	if account := c.people[user]; account != nil {
		return account
	}
	return noAccount
}

func (c *Cluster) groupsOf(user string) []string { return c.accountOf(user).GroupNames() }

// checkAsUser refuses a stage whose tasks would have to run as a user who cannot, on whichever node.
func (c *Cluster) checkAsUser(user string, spec *api.StageSpec, path []string) error {
	for _, mount := range spec.Mounts {
		if err := c.accountOf(user).CheckRunsTasks(user, mount.Path); err != nil && c.onlyAsUser(mount.Path) {
			return &jobspec.Fault{Path: append(path, "mounts"), Message: err.Error()}
		}
	}
	return nil
}

// onlyAsUser reports whether some node offers a path, and each that does runs its tasks as their users.
func (c *Cluster) onlyAsUser(path string) (offered bool) {
	for _, n := range c.nodes {
		asUser := longestAbove(path, n.Offer.GetAsUserMounts())
		if longestAbove(path, n.Offer.GetMounts()) > asUser {
			return false
		}
		offered = offered || asUser > 0
	}
	return offered
}

// mayRunAsUser reports whether a stage mounts a path that a node gives only to tasks that run as their users.
func mayRunAsUser(spec *api.StageSpec, on *node) bool {
	for _, mount := range spec.Mounts {
		if longestAbove(mount.Path, on.Offer.GetAsUserMounts()) > 0 {
			return true
		}
	}
	return spec.AllMounts && len(on.Offer.GetAsUserMounts()) > 0
}

// checkAddedAsUser keeps a task of the shared account from gaining its user's files and rights by adding a stage.
func (c *Cluster) checkAddedAsUser(j *job, added *api.StageSpec) error {
	submitted, gains := (&record.Parts{Spec: j.spec}).Specs(), false
	for _, n := range c.nodes {
		if slices.ContainsFunc(submitted, func(spec *api.StageSpec) bool { return mayRunAsUser(spec, n) }) {
			return nil
		}
		gains = gains || mayRunAsUser(added, n)
	}
	if gains {
		return errs.Denied.Errorf("stage %q would run as %s, and job %d was submitted with no mount that does; submit the job with that mount",
			added.Name, j.Summary.User, j.id)
	}
	return nil
}

// longestAbove is the length of the longest of dirs that is or holds path, or 0.
func longestAbove(path string, dirs []string) (length int) {
	for _, dir := range dirs {
		if paths.Within(path, dir) {
			length = max(length, len(dir))
		}
	}
	return length
}
