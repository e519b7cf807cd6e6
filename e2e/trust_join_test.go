package e2e

import (
	"encoding/json"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/credential"
	"github.com/rung/rung/internal/testenv"
)

// tlsCluster starts an RM that listens on TCP, and returns its address there.
func tlsCluster(t *testing.T, config string) (*harness.Cluster, string) {
	t.Helper()
	c, address := harness.New(t), harness.FreeAddress(t)
	c.StartRM(config, "--listen", address)
	return c, address
}

// joinHost runs `rungd join` for a host whose agent's directory has a name.
func joinHost(c *harness.Cluster, dir string, args ...string) harness.Result {
	c.T.Helper()
	return c.Run(exec.Command(filepath.Join(c.Bin, "rungd"), append([]string{"join", "--dir", filepath.Join(c.Dir, dir)}, args...)...))
}

func mustJoin(c *harness.Cluster, dir string, args ...string) {
	c.T.Helper()
	if result := joinHost(c, dir, args...); result.Code != 0 {
		c.T.Fatalf("%s cannot join: %s", dir, result.Stderr)
	}
}

func wantTurnedAway(t *testing.T, result harness.Result, words string) {
	t.Helper()
	if result.Code == 0 || !strings.Contains(result.Stderr, words) {
		t.Errorf("exit %d and %q, want a refusal that says %q", result.Code, result.Stderr, words)
	}
}

func loadCredential(t *testing.T, path string) *credential.Credential {
	t.Helper()
	loaded, err := credential.Load(path)
	if loaded == nil {
		t.Fatalf("no credential in %s: %v", path, err)
	}
	return loaded
}

func TestATokenIsAllThatANodeOrAPersonNeeds(t *testing.T) {
	t.Parallel()
	c, _ := tlsCluster(t, "")
	node := c.JoinAgent("n1", "")
	alice := c.Login("alice")
	if out := alice.Must("run", "--file", c.WriteFile("note", "over TLS\n"), "--", "cat", "note"); out != "over TLS\n" {
		t.Errorf("the task printed %q", out)
	}
	for _, path := range []string{c.LoginFile("alice"), credential.NodeFile(node.Dir)} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o600 {
			t.Errorf("%s: %v, %v; want mode 0600", path, info, err)
		}
	}
	wantTurnedAway(t, alice.Rung("drain", "n1"), "only an admin")
	c.Login("carol", "--admin").Must("drain", "n1")
	for _, line := range []string{"action=create-token role=admin user=carol", "action=drain node=n1 by=carol from=127.0.0.1:", "role=node name=n1"} {
		if log := c.Daemon("rm").Log(); !strings.Contains(log, line) || strings.Contains(log, "rung1.") {
			t.Errorf("the RM's log lacks %q, or holds a token:\n%s", line, log)
		}
	}

	// The agent remembers its name and its RM, and the RM its authority.
	node.Stop()
	c.Daemon("rm").Kill()
	c.WaitRM(c.Daemon("rm").Start())
	c.Must("resume", "n1")
	node.Args = []string{"agent", "--dir", node.Dir, "--health", node.Health, "--cpu", "4", "--memory", "8GiB"}
	node.Start()
	if out := alice.Must("run", "--", "sh", "-c", "echo $RUNG_NODE"); out != "n1\n" {
		t.Errorf("the task ran on %q", out)
	}

	if err := os.Link(c.LoginFile("alice"), c.LoginFile("copy")); err != nil {
		t.Fatal(err)
	}
	alice.Must("logout")
	wantTurnedAway(t, c.As("copy").Rung("jobs"), "was revoked by `rung logout`")
}

func TestATokenIsGoodOnlyForWhatItWasMade(t *testing.T) {
	t.Parallel()
	c, _ := tlsCluster(t, "")
	twice := c.Token("--uses", "2")
	mustJoin(c, "a", "--name", "a", twice)
	mustJoin(c, "a", twice)
	mustJoin(c, "b", "--name", "b", c.WriteFile("token", "\ufeff"+twice[:40]+"\r\n"+twice[40:]+"\r\n"))
	wantTurnedAway(t, joinHost(c, "c", "--name", "c", twice), "used up")

	wantTurnedAway(t, c.As("eve").Rung("login", c.Token()), "is for a node")
	wantTurnedAway(t, joinHost(c, "c", c.Token("--user", "eve")), "is for a person")
	wantTurnedAway(t, c.Rung("token", "--user", "nobody"), "never a user")
	cut := joinHost(c, "c", twice[:len(twice)-3])
	if wantTurnedAway(t, cut, "cut short"); strings.Contains(cut.Stderr, twice[50:70]) {
		t.Errorf("the error quotes the token: %s", cut.Stderr)
	}

	leaked := c.Token()
	c.Must("revoke", leaked)
	wantTurnedAway(t, joinHost(c, "c", "--name", "c", leaked), "was revoked by root")

	_, elsewhere := tlsCluster(t, "")
	good := c.Token()
	wantTurnedAway(t, joinHost(c, "c", "--name", "c", "--rm", elsewhere, good), "not an RM of the cluster")
	fromInput := exec.Command(filepath.Join(c.Bin, "rungd"), "join", "--dir", filepath.Join(c.Dir, "c"), "--name", "c", "-")
	if fromInput.Stdin = strings.NewReader(good + "\n"); c.Run(fromInput).Code != 0 {
		t.Error("a token on standard input was refused")
	}
}

// loseReplies passes on one connection to an RM, and cuts it when the RM has logged a join.
func loseReplies(t *testing.T, rm *harness.Daemon, address string) string {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		near, err := listener.Accept()
		if _ = listener.Close(); err != nil {
			return
		}
		defer near.Close()
		far, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		defer far.Close()
		go func() { _, _ = io.Copy(far, near) }()
		for buffer := make([]byte, 1<<16); ; {
			n, err := far.Read(buffer)
			if err != nil || strings.Contains(rm.Log(), "joined") {
				return
			}
			_, _ = near.Write(buffer[:n])
		}
	}()
	return listener.Addr().String()
}

func TestAJoinWhoseReplyWasLostIsRepeatedAfterItsTokenExpired(t *testing.T) {
	t.Parallel()
	c, address := tlsCluster(t, "")
	var made struct {
		Token     string
		ExpiresAt time.Time `json:"expires_at"`
	}
	if err := json.Unmarshal([]byte(c.Must("token", "--json", "--ttl", testenv.Brief.String())), &made); err != nil {
		t.Fatal(err)
	}
	token, err := credential.FindToken(made.Token)
	if err != nil {
		t.Fatal(err)
	}
	request := credential.Request{Token: token, Node: "n1", Addresses: loseReplies(t, c.Daemon("rm"), address)}
	_, err = credential.Join(t.Context(), credential.NodeFile(filepath.Join(c.Dir, "n1")), request)
	if err == nil || !strings.Contains(c.Daemon("rm").Log(), "joined") {
		t.Fatalf("the RM should have taken the join, and its reply been lost: %v", err)
	}
	testenv.Eventually(t, "the token to expire", func() bool { return time.Now().After(made.ExpiresAt) })
	node := c.NewJoiningAgent("n1", "", made.Token).Start()
	c.WaitNode("n1", "ready")

	// With the same arguments it starts again, even while the RM is down.
	node.Stop()
	c.Daemon("rm").Stop()
	node.Start()
	testenv.Eventually(t, "the agent to run", func() bool { return strings.Contains(node.Log(), "no link to the RM") })
}

func TestANodesNameCanBeTakenOnlyOnceItIsLostOrRevoked(t *testing.T) {
	t.Parallel()
	c, _ := tlsCluster(t, "node_expiry: 3s")
	first := c.JoinAgent("n1", "")
	c.StartAgent("local", "")
	token := c.Token("--uses", "9")
	wantTurnedAway(t, joinHost(c, "other", "--name", "n1", token), `another host is node "n1"`)
	wantTurnedAway(t, joinHost(c, "other", "--name", "local", token), `another host is node "local"`)

	first.Stop()
	c.WaitNode("n1", "lost")
	mustJoin(c, "other", "--name", "n1", token)
	first.Start()
	testenv.Eventually(t, "the old host to be refused", func() bool { return strings.Contains(first.Log(), "when another host joined") })

	c.Must("forget", "n1")
	wantTurnedAway(t, joinHost(c, "other", token), "when root forgot the node")
	mustJoin(c, "other", c.Token())
}

func TestRevokingEndsOpenStreamsAndOutlastsARestart(t *testing.T) {
	t.Parallel()
	c, _ := tlsCluster(t, "node_expiry: 3s")
	node := c.JoinAgent("n1", "")
	alice, bob := c.Login("alice"), c.Login("bob")
	job := alice.Submit("--", "sh", "-c", "echo begun; sleep 600")
	follow := alice.Command("logs", "-f", job)
	var stderr strings.Builder
	follow.Stderr = &stderr
	output, err := follow.StdoutPipe()
	if err != nil || follow.Start() != nil {
		t.Fatal("cannot follow the logs", err)
	}
	if _, err := io.ReadFull(output, make([]byte, len("begun"))); err != nil {
		t.Fatal(err)
	}
	c.Must("revoke", "--user", "alice")
	if err := follow.Wait(); err == nil || !strings.Contains(stderr.String(), "was revoked by root") {
		t.Errorf("`logs -f` ended with %v and %q", err, stderr.String())
	}

	c.Must("revoke", "--node", "n1")
	c.WaitNode("n1", "lost")
	if log := node.Log(); !strings.Contains(log, "node n1 was revoked by root") {
		t.Errorf("the agent does not say why it has no link:\n%s", log)
	}
	c.Daemon("rm").Kill()
	c.WaitRM(c.Daemon("rm").Start())
	wantTurnedAway(t, alice.Rung("jobs"), "was revoked by root")
	bob.Must("jobs")
}

func TestCertificatesInUseRenewThemselvesAndOthersLapse(t *testing.T) {
	t.Parallel()
	c, _ := tlsCluster(t, "certificate_lifetime: "+(2*testenv.Brief).String())
	node := c.JoinAgent("n1", "")
	idle, busy := c.Login("idle"), c.Login("busy")
	lapse := loadCredential(t, c.LoginFile("busy")).Expires().Add(time.Second)
	testenv.Eventually(t, "the first certificates to expire", func() bool {
		busy.Must("jobs")
		return time.Now().After(lapse)
	})
	wantTurnedAway(t, idle.Rung("jobs"), "this certificate expired")

	// New connections need the new certificates.
	node.Kill()
	node.Start()
	busy.Must("run", "--", "true")
}

func TestTrustCarriesOverAFailoverAndAStandbyServesTLS(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	etcd := testenv.Etcd(t, 1)
	var addresses []string
	start := func(name string) *harness.Daemon {
		addresses = append(addresses, harness.FreeAddress(t))
		rm := c.NewRM(name, "failover: manual", "--listen", addresses[len(addresses)-1],
			"--etcd", strings.Join(etcd.Endpoints(), ","), "--blobs", filepath.Join(c.Dir, "blobs")).Start()
		c.WaitRM(rm)
		return rm
	}
	first, _ := start("rm1"), start("rm2")
	c.Must("failover", "rm1")
	c.JoinAgent("n1", "")
	admin, alice, gone := c.Login("carol", "--admin"), c.Login("alice"), c.Login("gone", "--admin")
	unspent, spent := c.Token(), c.Token()
	mustJoin(c, "n2", "--name", "n2", spent)
	c.Must("revoke", "--user", "gone")
	wantTurnedAway(t, gone.Rung("--addr", addresses[1], "failover", "rm2"), "was revoked")

	// No RM leads now, and the one that is left never has.
	first.Kill()
	if out := alice.Must("cluster"); !strings.Contains(out, addresses[1]) {
		t.Errorf("the standby lists:\n%s", out)
	}
	wantTurnedAway(t, alice.Rung("failover", "rm2"), "only an admin")
	admin.Must("failover", "rm2")

	alice.Must("run", "--", "true")
	mustJoin(c, "n3", "--name", "n3", unspent)
	wantTurnedAway(t, joinHost(c, "n4", "--name", "n4", spent), "used up")
	wantTurnedAway(t, gone.Rung("jobs"), "was revoked")
}
