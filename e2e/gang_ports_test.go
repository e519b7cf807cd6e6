package e2e

import (
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation"
)

// portSite is two hosts, each with a node, a network namespace, and two addresses of each family. The first is public,
// and is the one that the node gives out.
type portSite struct {
	*harness.Cluster
	ledger harness.Ledger
	// caller is the program in testdata/caller.
	caller string
	hosts  []*os.File
}

func hostAddresses(host int) []string {
	return strings.Fields(fmt.Sprintf("192.0.2.%[1]d 10.7.0.%[1]d 2001:db8::%[1]d fd07::%[1]d", host+1))
}

func newPortSite(t *testing.T, agentConfig string) *portSite {
	testenv.Need(t, "ip")
	c := harness.New(t)
	s := &portSite{Cluster: c, ledger: c.NewLedger(), caller: filepath.Join(c.Bin, "caller")}
	if _, err := os.Stat(s.caller); err != nil { // The guest has no compiler, and is given the program.
		s.caller = filepath.Join(c.Dir, "caller")
		s.onTestHost("env", "CGO_ENABLED=0", "go", "build", "-o", s.caller, "./testdata/caller")
	}
	names := []string{filepath.Base(c.Dir) + "-0", filepath.Base(c.Dir) + "-1"}
	for _, name := range names {
		s.onTestHost("ip", "netns", "add", name)
		network, err := os.Open("/run/netns/" + name)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { network.Close() })
		s.hosts = append(s.hosts, network)
	}
	s.onTestHost("ip", "link", "add", "wire", "netns", names[0], "type", "veth", "peer", "name", "wire", "netns", names[1])
	c.StartRM("")
	for host, name := range names {
		a := hostAddresses(host)
		s.onTestHost("sh", "-ec", `ip="ip -n $0"; $ip link set lo up; $ip link set wire up
			$ip address add $1/24 dev wire; $ip address add $2/24 dev wire; $ip address add $3/64 dev wire nodad; $ip address add $4/64 dev wire nodad`,
			name, a[0], a[1], a[2], a[3])
		node := fmt.Sprint("n", host)
		agent := c.NewAgent(node, s.ledger.Config()+agentConfig+fmt.Sprintf("address: %s\nlabels: {host: h%d}\n", a[0], host))
		agent.Prefix = []string{"nsenter", "--net=/run/netns/" + name}
		agent.Start()
		c.WaitNode(node, "ready")
	}
	return s
}

func (s *portSite) onTestHost(words ...string) string {
	s.T.Helper()
	out, err := exec.Command(words[0], words[1:]...).CombinedOutput()
	if err != nil {
		s.T.Fatalf("%s: %v: %s", words, err, out)
	}
	return string(out)
}

// listener is a task that runs `caller serve`.
type listener struct {
	job, index string
	host       int
	// allotted is its $RUNG_PORT, and chosen a port that it opened by itself.
	allotted, chosen, abstract string
}

// serve starts tasks, of which a host has room for two.
func (s *portSite) serve(count int, flags string) []listener {
	job := submitShell(s.Cluster, s.ledger, fmt.Sprintf("--count %d --cpu 0.5 --memory 3GiB --ports 1 --file %s %s", count, s.caller, flags),
		serveScript)
	s.WaitRunning(job, count)
	return s.listeners(job, count)
}

const serveScript = `exec ./caller serve >>$LEDGER/serving$RUNG_JOB`

// listeners waits for a job's, and returns them by host.
func (s *portSite) listeners(job string, count int) []listener {
	var listeners []listener
	for _, line := range awaitLines(s.T.(*testing.T), s.ledger, "serving"+job, count) {
		l := listener{job: job}
		if _, err := fmt.Sscanf(line, "%s n%d %s %s %s", &l.index, &l.host, &l.allotted, &l.chosen, &l.abstract); err != nil {
			s.T.Fatalf("%q: %v", line, err)
		}
		listeners = append(listeners, l)
	}
	slices.SortStableFunc(listeners, func(a, b listener) int { return a.host - b.host })
	return listeners
}

// ways lists all by which a task on a host might reach the listeners.
func ways(from int, listeners ...listener) (ways []string) {
	for _, l := range listeners {
		addresses := hostAddresses(l.host)
		ways = append(ways, "udp,"+addresses[0]+","+l.allotted)
		if from == l.host {
			addresses = append(addresses, "127.0.0.1", "::1")
			ways = append(ways, "udp,127.0.0.1,"+l.allotted)
		}
		for _, address := range addresses {
			ways = append(ways, "tcp,"+address+","+l.allotted, "tcp,"+address+","+l.chosen)
		}
	}
	return ways
}

// A caller runs `caller call`, and returns what it printed.
type caller func(ways []string) string

func (s *portSite) inside(l listener) caller {
	return func(ways []string) string {
		return s.Must(append([]string{"exec", l.job, l.index, "--", "./caller", "call"}, ways...)...)
	}
}

func (s *portSite) anotherJob(host int, flags ...string) caller {
	return func(ways []string) string {
		return s.Must(slices.Concat([]string{"run", "--memory", "128MiB", "--constraint", fmt.Sprint("host=h", host), "--file", s.caller},
			flags, []string{"--", "./caller", "call"}, ways)...)
	}
}

func (s *portSite) root(host int) caller {
	return func(ways []string) string {
		return s.onTestHost(append([]string{"nsenter", "--net=" + s.hosts[host].Name(), s.caller, "call"}, ways...)...)
	}
}

func (s *portSite) expect(who string, call caller, outcome string, ways ...string) {
	s.T.Helper()
	lines := strings.Split(call(ways), "\n")
	for _, way := range ways {
		if !slices.Contains(lines, way+" "+outcome) {
			s.T.Errorf("%s: %s should be %s: %q", who, way, outcome, lines)
			return
		}
	}
}

func (s *portSite) firewall(host int) *nftables.Conn {
	return &nftables.Conn{NetNS: int(s.hosts[host].Fd())}
}

// dropInvalid gives a host the usual firewall of its own, which tracks connections and drops what fits none.
func (s *portSite) dropInvalid(host int) {
	conn := s.firewall(host)
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyINet, Name: "admins"})
	chain := conn.AddChain(&nftables.Chain{Table: table, Name: "input", Hooknum: nftables.ChainHookInput, Priority: nftables.ChainPriorityFilter})
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
		&expr.Ct{Key: expr.CtKeySTATE, Register: 1},
		&expr.Cmp{Register: 1, Data: binary.NativeEndian.AppendUint32(nil, expr.CtStateBitINVALID)},
		&expr.Verdict{Kind: expr.VerdictDrop},
	}})
	if err := conn.Flush(); err != nil {
		s.T.Fatal(err)
	}
}

func (s *portSite) tables(host int) (names []string) {
	tables, err := s.firewall(host).ListTables()
	if err != nil {
		s.T.Fatal(err)
	}
	for _, table := range tables {
		names = append(names, table.Name)
	}
	return names
}

// expectGuarded tries a gang's first and last member from a member and from another job, on each host.
func (s *portSite) expectGuarded(when string, gang []listener) {
	s.T.Helper()
	for _, member := range []listener{gang[0], gang[len(gang)-1]} {
		all := ways(member.host, gang...)
		s.expect(when+", a member", s.inside(member), "answered", all...)
		s.expect(when+", another job", s.anotherJob(member.host), "refused", all...)
	}
}

func TestOnlyAGangReachesItsPorts(t *testing.T) {
	t.Parallel()
	s := newPortSite(t, "")
	s.dropInvalid(0)
	gang := s.serve(3, "--gang")
	first, last := gang[0], gang[2]
	s.expectGuarded("at first", gang)
	s.expect("another gang", s.anotherJob(0, "--gang", "--ports", "1"), "refused", ways(0, gang...)...)
	s.expect("root on the member's host", s.root(0), "answered", ways(0, first)...)
	s.expect("another job, at a second address", s.anotherJob(0), "refused", "udp,"+hostAddresses(1)[1]+","+last.allotted)

	// The member closes first, so the connection is in TIME_WAIT at its end.
	again := "tcp," + hostAddresses(1)[0] + "," + last.chosen + ",19000"
	s.expect("a member", s.inside(first), "answered", again)
	s.expect("another job, from the port of a member's last connection", s.anotherJob(0), "refused", again)

	s.Daemon("n1").Kill()
	s.expect("with no agent, another job", s.anotherJob(0), "refused", ways(0, last)...)
	s.expect("with no agent, a member", s.inside(first), "answered", ways(0, last)...)
	s.Daemon("n1").Start()
	testenv.Eventually(t, "the agent to be back", func() bool { return s.Rung("exec", last.job, last.index, "--", "true").Code == 0 })
	s.expect("another gang", s.anotherJob(1, "--gang"), "refused", ways(1, gang...)...)
	s.expectGuarded("after a restart", gang)

	reload := s.firewall(1)
	reload.FlushRuleset()
	if err := reload.Flush(); err != nil {
		t.Fatal(err)
	}
	testenv.Eventually(t, "the rules to be back", func() bool { return len(s.tables(1)) > 0 })
	s.expectGuarded("after a reload of the firewall", gang)

	_, group, _ := strings.Cut(s.Must("exec", first.job, first.index, "--", "grep", "^0::", "/proc/self/cgroup"), "::")
	s.Daemon("n1").Stop()
	s.onTestHost("nsenter", "--net="+s.hosts[1].Name(), filepath.Join(s.Bin, "rungd"), "stop-tasks", "--dir", s.Daemon("n1").Dir)
	s.Must("cancel", first.job)
	testenv.Eventually(t, "only the admin's table to be left, and no cgroup", func() bool {
		left, _ := filepath.Glob("/sys/fs/cgroup/unified" + strings.TrimSpace(group))
		return slices.Equal(s.tables(0), []string{"admins"}) && len(s.tables(1))+len(left) == 0
	})
}

func TestAGangIsClosedToAHostWithNoMemberAndAServiceIsOpen(t *testing.T) {
	t.Parallel()
	s := newPortSite(t, "")
	gang := s.serve(1, "--gang --constraint host=h0")
	service := s.serve(1, "--service --gang --constraint host=h0")
	s.expect("another job", s.anotherJob(1), "refused", ways(1, gang...)...)
	s.expect("root on another host", s.root(1), "refused", ways(1, gang...)...)
	for host := range s.hosts {
		s.expect("another job", s.anotherJob(host), "answered", ways(host, service...)...)
	}
	s.expect("a member", s.inside(gang[0]), "answered", ways(0, service...)...)
	if tables := s.tables(1); len(tables) > 0 {
		t.Errorf("a host with no member has the tables %s", tables)
	}

	t.Run("abstract sockets", func(t *testing.T) {
		if !isolation.ScopesAbstractSockets() {
			t.Skip("this kernel cannot guard them")
		}
		socket := "unix," + service[0].abstract
		s.expect("its own task", s.inside(service[0]), "answered", socket)
		s.expect("another job", s.anotherJob(0), "refused", socket)
	})
}

func TestAMasterReachesTheGangThatItAddsAndStaysOpenItself(t *testing.T) {
	t.Parallel()
	s := newPortSite(t, "")
	job := submitShell(s.Cluster, s.ledger, "--master --ports 1 --constraint host=h0 --file "+s.caller,
		`rung add workers --gang --ports 1 --constraint host=h1 --mount $LEDGER:rw -- sh -c '`+serveScript+`' && `+serveScript)
	both := s.listeners(job, 2)
	s.WaitRunning(job, 2)
	master, member := both[0], both[1]
	master.index = "main/0"
	toMember := slices.DeleteFunc(ways(0, member), func(way string) bool { return strings.HasPrefix(way, "udp") })
	s.expect("the master", s.inside(master), "answered", toMember...)
	s.expect("another job's master", s.anotherJob(0, "--master"), "refused", toMember...)
	s.expect("another job", s.anotherJob(1), "answered", ways(1, master)...)
}

func TestOpenGangPortsAddsNoRule(t *testing.T) {
	t.Parallel()
	s := newPortSite(t, "open_gang_ports: true\n")
	gang := s.serve(1, "--gang --constraint host=h0")
	s.expect("another job", s.anotherJob(1), "answered", ways(1, gang...)...)
	if tables := s.tables(0); len(tables) > 0 {
		t.Errorf("the host has the tables %s", tables)
	}
}

func TestANodeThatCannotGuardAGangTakesNoneAndSaysWhy(t *testing.T) {
	t.Parallel()
	const hierarchy = "/sys/fs/cgroup/unified"
	if _, err := os.Stat(hierarchy); err != nil {
		t.Skip("only a host with cgroup v1 can do without cgroup2")
	}
	for cause, command := range map[string]string{
		"no cgroup2 file system is mounted": "umount", hierarchy + " is read-only": "mount -o remount,bind,ro",
	} {
		t.Run(command, func(t *testing.T) {
			c := harness.New(t)
			c.StartRM("")
			agent := c.NewAgent("n1", "")
			agent.Prefix = []string{"unshare", "--mount", "sh", "-ec", command + ` $0; exec "$@"`, hierarchy}
			agent.Start()
			c.WaitNode("n1", "ready")
			c.Must("run", "--", "true")
			c.Must("run", "--master", "--", "rung", "add", "workers", "--", "true")
			c.Must("run", "--master", "--", "echo", api.YARNMaster)
			testenv.Eventually(t, "the health check to give the cause", func() bool {
				return strings.Contains(c.Rung("health", "--health", agent.Health).Stdout, cause)
			})
			gang := c.Submit("--gang", "--count", "2", "--", "true")
			shows(c, "guarding a gang's ports", "why", gang)
			c.StartAgent("n2", "")
			for _, task := range c.Wait(gang, "succeeded").Tasks {
				if node := task.Attempts[0].Node; node != "n2" {
					t.Errorf("a member ran on %s", node)
				}
			}
		})
	}
}

// A stamp is in a packet's header or its priority, and these are the calls that would let a program choose either.
func TestATaskCannotWriteAStamp(t *testing.T) {
	t.Parallel()
	s := newPortSite(t, "")
	calls := []string{"raw4", "raw6", "packet", "repair", "priority"}
	s.expect("root", s.root(0), "answered", calls...)
	s.expect("a task", s.anotherJob(0), "refused", calls...)
	s.expect("a member", s.anotherJob(0, "--gang"), "refused", calls...)
}
