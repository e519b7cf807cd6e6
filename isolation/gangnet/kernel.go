package gangnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"runtime"

	"github.com/google/nftables"
	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// bufferBytes is the most that a transaction, or the answers to it, may take. Only what is used is allocated.
const bufferBytes = 64 << 20

func dial() (*nftables.Conn, error) {
	return nftables.New(nftables.AsLasting(), nftables.WithSockOptions(func(c *netlink.Conn) error {
		return errors.Join(c.SetWriteBuffer(bufferBytes), c.SetReadBuffer(bufferBytes))
	}))
}

// hangUp does not wait for the kernel, which first frees what the transaction replaced.
func hangUp(conn *nftables.Conn) { go func() { _ = conn.CloseLasting() }() }

func tableNamed(name string) *nftables.Table {
	return &nftables.Table{Family: nftables.TableFamilyINet, Name: name}
}

// replace makes the table hold the rules of these members and no others, in one transaction.
func replace(name string, members []Member) error {
	conn, err := dial()
	if err != nil {
		return err
	}
	defer hangUp(conn)
	return replaceOn(conn, name, members)
}

func replaceOn(conn *nftables.Conn, name string, members []Member) error {
	table := conn.AddTable(tableNamed(name))
	if len(members) == 0 {
		conn.DelTable(table)
		return conn.Flush()
	}
	// The chains stay. Were the table made anew, a packet could pass between the old hooks and the new.
	conn.FlushTable(table)
	if _, err := conn.ListTableOfFamily(name, table.Family); err == nil {
		sets, err := conn.GetSets(table)
		if err != nil {
			return err
		}
		for _, set := range sets {
			conn.DelSet(set)
		}
	}
	subnets, err := ownSubnets()
	if err != nil {
		return err
	}
	b := &batch{conn: conn, table: table}
	b.guardTCP(members, subnets)
	b.guardUDP(members)
	if b.err != nil {
		return b.err
	}
	return conn.Flush()
}

// inForce reports whether the table is there, and has not been emptied.
func inForce(name string) bool {
	conn, err := dial()
	if err != nil {
		return false
	}
	defer hangUp(conn)
	rules, err := conn.GetRules(tableNamed(name), &nftables.Chain{Name: refuseChain})
	return err == nil && len(rules) > 0
}

func ownSubnets() (subnets []netip.Prefix, err error) {
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if subnet, err := netip.ParsePrefix(address.String()); err == nil {
			subnets = append(subnets, subnet.Masked())
		}
	}
	return subnets, err
}

// Try says why this host cannot guard a gang. It writes a gang's rules in a network namespace that is then thrown away.
func Try() error {
	hierarchy, err := FindHierarchy()
	if err != nil {
		return err
	}
	if err := unix.Access(hierarchy.point, unix.W_OK); errors.Is(err, unix.EROFS) {
		return fmt.Errorf("the cgroup2 file system at %s is read-only", hierarchy.point)
	}
	var conn *nftables.Conn
	dialed := make(chan error)
	go func() {
		dialed <- inNewNetwork(func() (err error) {
			conn, err = dial()
			return err
		})
	}()
	if err = <-dialed; err == nil {
		defer hangUp(conn)
		ports := []uint16{1}
		gang := Gang{Stamp: StampOf(""), Ports: ports, Peers: []Peer{{netip.IPv6Loopback(), ports}}}
		err = replaceOn(conn, "trial", []Member{{gang, Group{ID: 1, Level: 1}}})
	}
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return fmt.Errorf("the kernel does not take the nftables rules: %w", errno) // It repeats itself for each rule.
	}
	return err
}

// inNewNetwork needs a goroutine of its own, whose end also ends a thread that could not return.
func inNewNetwork(do func() error) error {
	runtime.LockOSThread()
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	if err = unix.Unshare(unix.CLONE_NEWNET); err == nil {
		err = do()
	}
	if unix.Setns(int(home.Fd()), unix.CLONE_NEWNET) == nil {
		runtime.UnlockOSThread()
	}
	return err
}
