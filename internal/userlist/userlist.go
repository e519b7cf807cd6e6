// Package userlist reads the lists of users in Rung's settings. An entry is a user's name, @GROUP, or * for everyone.
package userlist

import (
	"slices"
	"strings"
)

// Everyone is the entry that every user matches.
const Everyone = "*"

// Group returns the group that an entry names, if it names one.
func Group(entry string) (name string, ok bool) { return strings.CutPrefix(entry, "@") }

// Includes reports whether a list has a user, who is in the given groups.
func Includes(list []string, user string, groups []string) bool {
	return slices.ContainsFunc(list, func(entry string) bool {
		if group, ok := Group(entry); ok {
			return slices.Contains(groups, group)
		}
		return entry == user || entry == Everyone
	})
}
