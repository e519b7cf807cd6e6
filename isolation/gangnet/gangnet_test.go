package gangnet

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/rung/rung/internal/testenv"
)

// What the rules do to traffic is tested in e2e.
func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

const testTable = "test"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *Guard {
	testenv.NeedNamespaces(t)
	g, err := Open(dir, testTable)
	must(t, err)
	return g
}

func gangOf(members, portsEach int) Gang {
	gang := Gang{Stamp: StampOf("secret")}
	for port := range portsEach {
		gang.Ports = append(gang.Ports, uint16(20000+port))
	}
	for i := range members {
		gang.Peers = append(gang.Peers, Peer{netip.AddrFrom4([4]byte{198, 18, byte(i >> 8), byte(i)}), gang.Ports})
	}
	return gang
}

func removeAll(t *testing.T, g *Guard) {
	var removals errgroup.Group
	for _, name := range g.Names() {
		removals.Go(func() error { return g.Remove(name) })
	}
	must(t, removals.Wait())
	if files, _ := os.ReadDir(g.dir); len(files) > 0 || inForce(testTable) {
		t.Errorf("the table or one of %d files is left", len(files))
	}
}

func TestTheLargestGangsFitInATransaction(t *testing.T) {
	for local, gang := range map[int]Gang{1: gangOf(4096, 64), 512: gangOf(512, 1)} {
		g := open(t, t.TempDir())
		var additions errgroup.Group
		for i := range local {
			additions.Go(func() error { return g.Add(fmt.Sprint(i), Member{gang, Group{ID: uint64(1000 + i), Level: 1}}) })
		}
		must(t, additions.Wait())
		if !inForce(testTable) {
			t.Error("there is no table")
		}
		removeAll(t, g)
	}
}

func TestAFileThatWasCutShortDisturbsNoOtherMember(t *testing.T) {
	dir := t.TempDir()
	must(t, open(t, dir).Add("whole", Member{gangOf(2, 1), Group{ID: 1000, Level: 1}}))
	must(t, os.WriteFile(filepath.Join(dir, "cut"), []byte(`{"Stamp":`), 0o600))
	g := open(t, dir)
	must(t, g.Remove("cut"))
	if !inForce(testTable) {
		t.Error("the other member's rules are gone")
	}
	removeAll(t, g)
}

func TestAnAdminCanStillListTheHostsRules(t *testing.T) {
	nft, g := testenv.Need(t, "nft"), open(t, t.TempDir())
	must(t, g.Add("member", Member{gangOf(2, 1), Group{ID: 1000, Level: 1}}))
	out, err := exec.Command(nft, "list", "ruleset").CombinedOutput()
	if t.Logf("%s", out); err != nil || !strings.Contains(string(out), "198.18.0.1 . 20000") {
		t.Errorf("nft does not show a peer's port: %v", err)
	}
	removeAll(t, g)
}
