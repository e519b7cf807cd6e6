package isolation

import (
	"cmp"
	"fmt"
	"os/user"
	"strconv"
)

// DefaultAccount is the shared account that the packages create.
const DefaultAccount = "rung-task"

// Account is who tasks run as.
type Account struct {
	Name     string
	UID, GID uint32
	// Fallback is set when nobody serves because rung-task does not exist.
	Fallback bool
}

func findAccount(name string) (Account, error) {
	name = cmp.Or(name, DefaultAccount)
	found, err := user.Lookup(name)
	fallback := err != nil && name == DefaultAccount
	if fallback {
		if found, err = user.Lookup("nobody"); err != nil {
			found, err = &user.User{Username: "nobody", Uid: "65534", Gid: "65534"}, nil
		}
	} else if _, notNumber := strconv.ParseUint(name, 10, 32); err != nil && notNumber == nil {
		if found, err = user.LookupId(name); err != nil {
			found, err = &user.User{Username: DefaultAccount, Uid: name, Gid: name}, nil
		}
	}
	if err != nil {
		return Account{}, fmt.Errorf("cannot find the account %q for tasks; create it, or give a uid: %w", name, err)
	}
	// The largest id means "no change" to the kernel, and so root.
	const none = 1<<32 - 1
	uid, uidErr := strconv.ParseUint(found.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(found.Gid, 10, 32)
	if uidErr != nil || gidErr != nil || uid%none == 0 || gid%none == 0 {
		return Account{}, fmt.Errorf("the account %q has uid %s and gid %s; tasks need one that is neither root nor in its group", name, found.Uid, found.Gid)
	}
	return Account{Name: found.Username, UID: uint32(uid), GID: uint32(gid), Fallback: fallback}, nil
}
