package isolation

import (
	"errors"
	"fmt"
	"os"

	"github.com/rung/rung/isolation/internal/wire"
)

// Person is a user whose own ids an attempt has, in place of the shared account's. The host need not know them.
type Person struct {
	Name     string
	UID, GID uint32
	// Home is for the sandbox's /etc/passwd.
	Home string
	// Groups are the supplementary ones.
	Groups []Group
}

// Group is one of a Person's. It gets a line in the sandbox's /etc/group if it has a name.
type Group = wire.Group

// accountFor returns who an attempt runs as. Nil stands for the shared account.
func (h *Host) accountFor(p *Person) wire.Account {
	if p == nil {
		return h.setup.Account
	}
	return wire.Account{Name: p.Name, UID: p.UID, GID: p.GID, Person: &wire.Person{Home: p.Home, Groups: p.Groups, SharedUID: h.account.UID}}
}

// key is equal for attempts that may use one init in turn, and empty for the shared account.
func (p *Person) key() string {
	if p == nil {
		return ""
	}
	return fmt.Sprintf("%#v", *p)
}

func (p *Person) check() error {
	if p != nil && (p.UID == 0 || p.GID == 0) {
		return errors.New("no task runs as root")
	}
	return nil
}

// openJobDirTo lets a person write in a job's directory. It stays the shared account's, as whom other stages may run.
func openJobDirTo(p *Person, dir string) error {
	if p == nil || dir == "" {
		return nil
	}
	return errors.Join(os.Chown(dir, -1, int(p.GID)), os.Chmod(dir, wire.TaskDirMode|0o070))
}
