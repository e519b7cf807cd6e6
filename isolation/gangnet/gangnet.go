// Package gangnet keeps a gang's ports to the gang, with a table of the kernel's nftables.
//
// A gang may listen on ports that nobody else knows of, and all tasks on a host have its addresses. So neither a port
// nor an address says whose connection this is. The sender's host says it instead: it writes the gang's stamp into the
// first packet of each connection that a member opens. A member's host refuses a connection to the member's sockets that
// lacks the stamp. A member is known by its cgroup. Hosts with no member need no rule, and nothing tracks connections.
package gangnet

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

// Stamp is what a job's gangs know each other's connections by.
type Stamp uint32

// rootStamp is on root's connections within its host. Every gang admits it.
const rootStamp Stamp = 1

// StampOf derives a stamp from a job's secret. Its top bit is set, so it is neither rootStamp nor a value that a task
// can give its own packets.
func StampOf(secret string) Stamp {
	sum := sha256.Sum256([]byte("stamp of " + secret))
	return Stamp(binary.BigEndian.Uint32(sum[:]) | 1<<31)
}

// Gang is what one member knows of its gang.
type Gang struct {
	Stamp Stamp
	// Open is for a task that may reach its job's gangs, and whose own ports stay open.
	Open bool
	// Ports are those allotted to this member.
	Ports []uint16
	// Peers holds every member.
	Peers []Peer
}

// Peer is an address of a member, and the ports allotted to it.
type Peer struct {
	Address netip.Addr
	Ports   []uint16
}

// Member is a member that runs on this host.
type Member struct {
	Gang
	Group Group
}

// Guard owns one table, which exists only while it has members. The rules and a file for each member outlast the
// process. It is safe for concurrent use.
type Guard struct {
	dir, table string

	mu      sync.Mutex
	members map[string]Member
	// changes counts those made to members.
	changes uint64

	// writing is held while the kernel is called, and written is the last change that the kernel has.
	writing sync.Mutex
	written uint64
}

// Open takes up the members that are noted in dir, and leaves their rules as they are.
func Open(dir, table string) (*Guard, error) {
	g := &Guard{dir: dir, table: table, members: map[string]Member{}}
	files, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, file := range files {
		text, err := os.ReadFile(filepath.Join(dir, file.Name()))
		if err != nil {
			return nil, err
		}
		var member Member
		if json.Unmarshal(text, &member) != nil {
			member = Member{} // The file was cut short, so its task never started.
		}
		g.members[file.Name()] = member
	}
	return g, nil
}

// Names lists the members.
func (g *Guard) Names() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Collect(maps.Keys(g.members))
}

// Add returns once the member's rules are in force. After an error the caller must still Remove it.
func (g *Guard) Add(name string, member Member) error {
	text, err := json.Marshal(member)
	if err == nil {
		err = errors.Join(os.MkdirAll(g.dir, 0o700), os.WriteFile(filepath.Join(g.dir, name), text, 0o600))
	}
	// The file comes first, so that no crash leaves a rule that the next agent does not know of.
	change := g.change(func() { g.members[name] = member })
	if err != nil {
		return err
	}
	return g.write(change)
}

// Remove takes away the rules and the cgroup of a member that has no process left. It does nothing for any other name.
func (g *Guard) Remove(name string) error {
	g.mu.Lock()
	member, found := g.members[name]
	g.mu.Unlock()
	if !found {
		return nil
	}
	if err := errors.Join(member.Group.remove(), g.write(g.change(func() { delete(g.members, name) }))); err != nil {
		return err // The file stays, so the next agent tries again.
	}
	return os.RemoveAll(filepath.Join(g.dir, name))
}

// Mend writes the rules again if something has removed them, as a reload of the host's firewall may.
func (g *Guard) Mend() error {
	if len(g.Names()) == 0 || inForce(g.table) {
		return nil
	}
	return g.write(g.change(func() {}))
}

func (g *Guard) change(edit func()) uint64 {
	g.mu.Lock()
	defer g.mu.Unlock()
	edit()
	g.changes++
	return g.changes
}

// write returns once the kernel has a change. Members that start together share a transaction.
func (g *Guard) write(change uint64) error {
	g.writing.Lock()
	defer g.writing.Unlock()
	if g.written >= change {
		return nil
	}
	g.mu.Lock()
	members, latest := slices.Collect(maps.Values(g.members)), g.changes
	g.mu.Unlock()
	if err := replace(g.table, slices.DeleteFunc(members, func(m Member) bool { return m.Stamp == 0 })); err != nil {
		return fmt.Errorf("write the nftables table %s: %w", g.table, err)
	}
	g.written = latest
	return nil
}
