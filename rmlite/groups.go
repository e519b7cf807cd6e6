package rmlite

import (
	"context"
	"log/slog"
	"slices"

	"github.com/rung/rung/internal/userlist"
	"github.com/rung/rung/internal/yamlfile"
	"github.com/rung/rung/rmlite/people"
)

// checkPeople refuses a group that this host lacks. While the name service is down, the RM must still be able to start.
func (c Config) checkPeople() error {
	if slices.Contains(c.Admins, userlist.Everyone) {
		return &yamlfile.Invalid{Path: "admins", Reason: "cannot be everyone; list users, and groups as @NAME"}
	}
	return userlist.Check(userlist.Mentions(c), func(groups []string) ([]string, error) {
		unknown, err := new(people.Directory).UnknownGroups(context.Background(), groups)
		if err != nil {
			slog.Warn("the groups in the configuration are not checked", "reason", err)
		}
		return unknown, nil
	})
}

// isAdmin reports whether the configuration makes a user an admin, by name or by a group.
func (rm *RM) isAdmin(ctx context.Context, user string) (bool, error) {
	admins := rm.config.Load().Admins
	if listed := userlist.Includes(admins, user, nil); listed || len(admins) == 0 {
		return listed, nil
	}
	account, err := rm.people.Account(ctx, user)
	return userlist.Includes(admins, user, account.GroupNames()), err
}
