package pid1

import (
	"errors"

	"github.com/rung/rung/isolation/internal/cgroup"
)

// groups gives each attempt its cgroup. On v1 that is four directories, and to make and remove them is much of a
// launch. So all but the one for memory serve init's next attempt too. An emptied memory group stays charged
// for its cache, so that one is always new, and on v2 the whole group is.
type groups struct {
	// current is the last attempt's group, and kept says that a part of it is still there.
	current cgroup.Group
	limits  cgroup.Limits
	kept    bool
}

// prepare makes a group whose limits are in force, and whose counters are at zero.
func (g *groups) prepare(group cgroup.Group, limits cgroup.Limits) error {
	last := *g
	last.current = last.current.Sibling(group.Name()) // The agent renames what is kept for a new sandbox.
	*g = groups{current: group, limits: limits}
	if last.kept && last.current == group && last.limits == limits {
		return group.Refresh(limits)
	}
	if last.kept {
		if err := last.current.Remove(); err != nil {
			return err
		}
	}
	if err := group.Make(); err != nil {
		return err
	}
	return errors.Join(group.Limit(limits), group.KillTogether())
}

// retire removes the group of an attempt that has ended, or with keep only what cannot serve again.
func (g *groups) retire(group cgroup.Group, keep bool) error {
	g.kept = keep && group.CanRefresh()
	if g.kept {
		return group.Retire()
	}
	return group.Remove()
}
