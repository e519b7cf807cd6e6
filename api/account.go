package api

import (
	"fmt"
	"math"
	"slices"
)

// TaskGroup is a supplementary group of every task that runs as its user. No task can leave a group, so it tells such
// a task from the user. It is the highest that a task has, since NFS sends only the lowest 16.
const TaskGroup = math.MaxInt32 - 1

const (
	// firstUserID is where distributions begin to number people and their groups.
	firstUserID = 1000
	// usersGroup is below that, and is everyone's primary group on some.
	usersGroup = 100
)

// isSystemID also covers nobody, and the ids that stand for none.
func isSystemID(id uint32) bool {
	return id < firstUserID || id == math.MaxUint16-1 || id == math.MaxUint16 || id == TaskGroup || id >= math.MaxUint32-1
}

func isSystemGroup(gid uint32) bool { return gid != usersGroup && isSystemID(gid) }

// GroupNames lists the names of the account's groups.
func (a *Account) GroupNames() (names []string) {
	for _, group := range a.GetGroups() {
		if group.GetName() != "" {
			names = append(names, group.GetName())
		}
	}
	return names
}

// TaskGroups lists the groups of a task that runs as the account. The system's, such as docker or disk, are left out.
func (a *Account) TaskGroups() []uint32 {
	gids := []uint32{TaskGroup}
	for _, group := range a.GetGroups() {
		if !isSystemGroup(group.GetGid()) {
			gids = append(gids, group.GetGid())
		}
	}
	slices.Sort(gids)
	return slices.Compact(gids)
}

// CheckRunsTasks says why no task may run as a user's account, as a mount of a path would have it.
func (a *Account) CheckRunsTasks(user, path string) error {
	var why string
	switch {
	case !a.GetKnown():
		why = fmt.Sprintf("the RM's host has no account named %s; ask an admin for one", user)
	case isSystemID(a.GetUid()):
		why = fmt.Sprintf("%s's uid, %d, is a system account's; submit as a person, whose uid is %d or more", user, a.GetUid(), firstUserID)
	case isSystemGroup(a.GetGid()):
		why = fmt.Sprintf("%s's primary group, %d, is a system group; ask an admin for one whose gid is %d or more", user, a.GetGid(), firstUserID)
	default:
		return nil
	}
	return fmt.Errorf("a task that mounts %s runs as its user, and %s", path, why)
}
