// Package people asks the name service of the RM's host about users and groups, so LDAP and SSSD serve as files do.
//
// A name service can hang. So nothing here runs on the RM's loop, every question has a deadline, and answers are kept.
package people

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"strings"

	"github.com/rung/rung/api"
)

// Directory is safe for concurrent use. Its zero value is ready.
type Directory struct {
	accounts cache[*api.Account]
	// groups has the groups that were asked for by name, and names the names of those that accounts are in.
	groups cache[bool]
	names  cache[string]
}

// Account returns a user's account, which the caller must not change. A user whom the host lacks is no error.
func (d *Directory) Account(ctx context.Context, name string) (*api.Account, error) {
	return d.accounts.get(ctx, name, d.findAccount)
}

// UnknownGroups returns those of the groups that the host lacks.
func (d *Directory) UnknownGroups(ctx context.Context, names []string) (unknown []string, _ error) {
	for _, name := range names {
		known, err := d.groups.get(ctx, name, findGroup)
		if err != nil {
			return nil, err
		} else if !known {
			unknown = append(unknown, name)
		}
	}
	return unknown, nil
}

// Forget drops every answer, so that the next question is put to the name service.
func (d *Directory) Forget() {
	d.accounts.forget()
	d.groups.forget()
	d.names.forget()
}

func (d *Directory) findAccount(name string) (*api.Account, bool, error) {
	found, err := user.Lookup(name)
	// Some directories ignore case, but Rung's users Ann and ann are two.
	if errors.As(err, new(user.UnknownUserError)) || err == nil && found.Username != name {
		return &api.Account{}, false, nil
	} else if err != nil {
		return nil, false, err
	}
	gids, err := found.GroupIds()
	if err != nil {
		return nil, false, err
	}
	account := &api.Account{Known: true, Home: asText(found.HomeDir)}
	if account.Uid, err = parseID(found.Uid); err != nil {
		return nil, false, err
	}
	if account.Gid, err = parseID(found.Gid); err != nil {
		return nil, false, err
	}
	for _, gid := range gids {
		group := &api.Group{}
		if group.Gid, err = parseID(gid); err != nil {
			return nil, false, err
		}
		if group.Name, err = d.names.get(context.Background(), gid, findGroupName); err != nil {
			return nil, false, err
		}
		account.Groups = append(account.Groups, group)
	}
	slices.SortFunc(account.Groups, func(a, b *api.Group) int { return cmp.Compare(a.Gid, b.Gid) })
	return account, true, nil
}

func findGroupName(gid string) (string, bool, error) {
	group, err := user.LookupGroupId(gid)
	if errors.As(err, new(user.UnknownGroupIdError)) {
		return "", false, nil
	} else if err != nil {
		return "", false, err
	}
	return asText(group.Name), true, nil
}

// findGroup knows a group only by the name under which accounts list it. An alias would match nobody.
func findGroup(name string) (known, _ bool, _ error) {
	group, err := user.LookupGroup(name)
	if errors.As(err, new(user.UnknownGroupError)) {
		return false, false, nil
	} else if err != nil {
		return false, false, err
	}
	listed, _, err := findGroupName(group.Gid)
	return listed == name, listed == name, err
}

func parseID(text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("%q is no id", text)
	}
	return uint32(id), nil
}

// asText keeps bytes that are not UTF-8 out of messages, which could not be stored with them.
func asText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
