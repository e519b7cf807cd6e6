package e2e

import (
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/bootid"
	"github.com/rung/rung/internal/testenv"
)

func TestAUserOverTheRateIsRefusedAndOthersAreNot(t *testing.T) {
	t.Parallel()
	c, address := tlsCluster(t, "limits: {calls_per_second: 20}")
	c.Login("hasty")
	calm := c.Login("calm")
	hasty := dialRaw(t, address, loadCredential(t, c.LoginFile("hasty")).TLS())

	var refusal atomic.Pointer[status.Status]
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	for range 100 {
		callers.Go(func() {
			for n := 0; n < 200 && t.Context().Err() == nil; n++ {
				if err := callRaw(t, hasty, "Jobs/ListJobs", &api.ListJobsRequest{}); status.Code(err) == codes.ResourceExhausted {
					refusal.Store(status.Convert(err))
				}
			}
		})
	}
	testenv.Eventually(t, "a refusal", func() bool { return refusal.Load() != nil })
	if text := refusal.Load().Message(); !strings.Contains(text, "hasty is making more than 20 calls a second") {
		t.Errorf("the refusal is %q", text)
	}
	for range 10 {
		calm.Must("jobs")
	}
}

func asAccount(c *harness.Cluster, uid uint32, args ...string) harness.Result {
	cmd := c.Command(args...)
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid, Gid: uid}}
	return c.Run(cmd)
}

func TestOnTheSocketTheAccountIsTheCaller(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.StartRM("")
	job := c.Submit("--", "true")
	const user, nobody = 54321, 65534
	if result := asAccount(c, user, "status", job); result.Code != 0 {
		t.Errorf("a user cannot see a job: %s", result.Stderr)
	}
	wantTurnedAway(t, asAccount(c, user, "cancel", job), "is root's")
	wantTurnedAway(t, asAccount(c, user, "token"), "only an admin")
	wantTurnedAway(t, asAccount(c, nobody, "jobs"), "never a user")
	wantTurnedAway(t, c.Rung("token"), "--listen")

	theirs := strings.TrimSpace(asAccount(c, user, "submit", "--", "true").Stdout)
	c.Must("cancel", theirs)
	if log := c.Daemon("rm").Log(); !strings.Contains(log, "action=cancel job="+theirs+" user=54321 by=root from=socket") {
		t.Errorf("an admin's hand in another's job is not logged:\n%s", log)
	}
}

func TestAUidIsBarredOnlyIfTasksOnTheRMsHostRunUnderIt(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("")
	const here, there = 54322, 54323
	boot, err := bootid.Read()
	if err != nil {
		t.Fatal(err)
	}
	for uid, boot := range map[uint32]string{here: boot, there: "another host's"} {
		hello := &api.Hello{Node: fmt.Sprint("n", uid), Instance: "i", BootId: boot, AccountUid: uid, Offer: &api.Offer{}}
		link, err := api.NewNodesClient(dialRaw(t, c.Addr, nil)).Link(t.Context())
		if err != nil || link.Send(&api.Report{Hello: hello}) != nil || link.RecvMsg(&api.Orders{}) != nil {
			t.Fatal("cannot link", err)
		}
	}
	for range 2 {
		wantTurnedAway(t, asAccount(c, here, "jobs"), "never a user")
		if result := asAccount(c, there, "jobs"); result.Code != 0 {
			t.Errorf("another host's account bars a user here: %s", result.Stderr)
		}
		reconfigure(c, rm, "")
	}
}
