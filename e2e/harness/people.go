package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/testenv"
)

// People are accounts that only the RMs of a test know. Neither the nodes nor the host have them.
type People struct {
	cluster *Cluster
	// Homes holds their homes.
	Homes    string
	accounts []*Person
}

// Person is an account whose primary group has its number. Call Save after changing one.
type Person struct {
	Name, Home string
	UID        uint32
	Groups     []Group
	// Gone takes the account out of the name service.
	Gone bool

	cluster *Cluster
}

// Group is a group of People. It exists while some Person, even one who is gone, lists it.
type Group struct {
	Name string
	GID  uint32
}

// NewPeople prepares a name service that has only the host's accounts.
func (c *Cluster) NewPeople() *People {
	p := &People{cluster: c, Homes: filepath.Join(c.Dir, "home")}
	c.check(os.Mkdir(p.Homes, 0o755))
	p.Save()
	return p
}

// Add makes an account, with a home of mode 0700.
func (p *People) Add(name string, uid uint32, groups ...Group) *Person {
	person := &Person{Name: name, Home: filepath.Join(p.Homes, name), UID: uid, Groups: groups, cluster: p.cluster}
	p.cluster.check(os.Mkdir(person.Home, 0o700))
	p.cluster.check(os.Chown(person.Home, int(uid), int(uid)))
	p.accounts = append(p.accounts, person)
	p.Save()
	return person
}

// Save writes the name service's files. An RM sees changes to accounts that it has looked up at its next SIGHUP.
func (p *People) Save() {
	var passwd, group strings.Builder
	members := map[Group][]string{}
	for _, person := range p.accounts {
		if !person.Gone {
			fmt.Fprintf(&passwd, "%s:x:%d:%[2]d::%s:/bin/sh\n", person.Name, person.UID, person.Home)
			fmt.Fprintf(&group, "%s:x:%d:\n", person.Name, person.UID)
		}
		for _, g := range person.Groups {
			members[g] = append(members[g], person.Name)
		}
	}
	for g, names := range members {
		fmt.Fprintf(&group, "%s:x:%d:%s\n", g.Name, g.GID, strings.Join(names, ","))
	}
	for name, text := range map[string]string{"passwd": passwd.String(), "group": group.String()} {
		ofHost, err := os.ReadFile("/etc/" + name)
		p.cluster.check(err)
		p.cluster.check(os.WriteFile(filepath.Join(p.cluster.Dir, name), append([]byte(text), ofHost...), 0o644))
	}
}

// Hang makes every lookup of an account wait, until the test ends or the kernel's lease-break-time has passed.
func (p *People) Hang() {
	t := p.cluster.T
	passwd, err := os.Open(filepath.Join(p.cluster.Dir, "passwd"))
	p.cluster.check(err)
	t.Cleanup(func() { _ = passwd.Close() }) // It was not written.
	testenv.Eventually(t, "the lookups in progress to end", func() bool {
		_, err = unix.FcntlInt(passwd.Fd(), unix.F_SETLEASE, unix.F_WRLCK)
		return !errors.Is(err, unix.EAGAIN)
	})
	if err != nil {
		testenv.Missing(t, "needs a file system with leases: "+err.Error())
	}
}

// Prefix goes before a command that is to know the accounts.
func (p *People) Prefix() []string {
	const script = `mount --bind "$0/passwd" /etc/passwd && mount --bind "$0/group" /etc/group && exec "$@"`
	return []string{testenv.Need(p.cluster.T, "unshare"), "--mount", "--propagation", "slave", "sh", "-c", script, p.cluster.Dir}
}

// StartRM is the cluster's StartRM, for an RM that knows the accounts.
func (p *People) StartRM(config string, args ...string) *Daemon {
	p.cluster.T.Helper()
	rm := p.cluster.NewRM("rm", config, args...)
	rm.Prefix = p.Prefix()
	p.cluster.WaitRM(rm.Start())
	return rm
}

// Become makes a prepared command run as the person, in their home.
func (p *Person) Become(cmd *exec.Cmd) *exec.Cmd {
	credential := &syscall.Credential{Uid: p.UID, Gid: p.UID}
	for _, group := range p.Groups {
		credential.Groups = append(credential.Groups, group.GID)
	}
	cmd.Dir, cmd.SysProcAttr = p.Home, &syscall.SysProcAttr{Credential: credential}
	cmd.Env = append(append(cmd.Environ(), "USER="+p.Name), homeAt(p.Home)...)
	return cmd
}

// Command prepares a run of the CLI by the person, on the RM's host.
func (p *Person) Command(args ...string) *exec.Cmd { return p.Become(p.cluster.Command(args...)) }

// Rung runs the CLI as the person.
func (p *Person) Rung(args ...string) Result {
	p.cluster.T.Helper()
	return p.cluster.Run(p.Command(args...))
}

// Must is Rung for a command that must succeed, and returns its standard output.
func (p *Person) Must(args ...string) string {
	p.cluster.T.Helper()
	result := p.Rung(args...)
	if result.Code != 0 {
		p.cluster.T.Fatalf("rung %s, as %s: exit %d\n%s%s", strings.Join(args, " "), p.Name, result.Code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}
