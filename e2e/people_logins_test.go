package e2e

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// logInAs does what `ssh rm1 rung token --me | rung login -` does.
func logInAs(c *harness.Cluster, person *harness.Person) *harness.Cluster {
	laptop := c.As(person.Name)
	login := laptop.Command("login", "-")
	login.Stdin = strings.NewReader(person.Must("token", "--me"))
	if result := laptop.Run(login); result.Code != 0 {
		c.T.Fatalf("logging in as %s: %+v", person.Name, result)
	}
	return laptop
}

func TestAnAccountMakesItsOwnLoginWhichRenewsOnlyWhileItExists(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	people := c.NewPeople()
	ann := people.Add("ann", 5001)
	rm := people.StartRM("", "--listen", harness.FreeAddress(t))
	refusedWith(t, ann.Rung("token", "--user", "bob"), "only an admin", "rung token --me")
	refusedWith(t, asAccount(c, 5999, "token", "--me"), "no account named 5999")

	laptop := logInAs(c, ann)
	ann.Must("cancel", laptop.Submit("--", "true"))
	refusedWith(t, laptop.Rung("credentials"), "ann is not one")
	login := loadCredential(t, c.LoginFile("ann"))
	refusedWith(t, laptop.Rung("token", "--me", "--addr", login.Addresses), "on the RM's socket")

	renewalIs := func(want codes.Code) {
		people.Save()
		rm.Signal(syscall.SIGHUP)
		testenv.Eventually(t, "a renewal to end as "+want.String(), func() bool { return status.Code(login.Renew(t.Context(), login.Addresses)) == want })
	}
	renewalIs(codes.OK)
	ann.Gone = true
	renewalIs(codes.PermissionDenied)
	ann.Gone = false
	renewalIs(codes.OK)
	ann.UID++ // Another person has been given the name.
	renewalIs(codes.PermissionDenied)
}

func TestABlockedUserIsShutOutEverywhere(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	people := c.NewPeople()
	ann, bob := people.Add("ann", 5001), people.Add("bob", 5002)
	rm := people.StartRM("", "--listen", harness.FreeAddress(t))
	c.StartAgent("node1", "")
	laptop, unused := logInAs(c, ann), strings.TrimSpace(ann.Must("token", "--me"))
	job := strings.TrimSpace(ann.Must("submit", "--service", "--", "sh", "-c", "echo up; sleep 600"))
	following := ann.Command("logs", "-f", job)
	out, err := following.StdoutPipe()
	if err != nil || following.Start() != nil {
		t.Fatal("cannot follow the log", err)
	}
	if _, err := out.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	fromTask := []string{"exec", job, "--", "rung", "status", job}
	c.Must(fromTask...)

	refusedWith(t, bob.Rung("block", "ann"), "only an admin")
	refusedWith(t, c.Rung("block", "root"), "cannot be blocked")
	c.Must("block", "ann")
	if err := following.Wait(); following.ProcessState.ExitCode() <= 0 {
		t.Errorf("her open stream ended with %v", err)
	}
	rm.Kill()
	c.WaitRM(rm.Start())
	c.WaitNode("node1", "ready")
	const blocked = "ann was blocked from this cluster by root"
	refusedWith(t, ann.Rung("jobs"), blocked)
	refusedWith(t, ann.Rung("token", "--me"), blocked)
	refusedWith(t, c.Rung("token", "--user", "ann"), blocked)
	refusedWith(t, c.Rung(fromTask...), blocked)
	refusedWith(t, laptop.Rung("jobs"), "when root blocked the user")
	refusedWith(t, c.As("other").Rung("login", unused), "when root blocked the user")
	bob.Must("jobs")
	if listed := c.Must("credentials"); !strings.Contains(listed, " block ") {
		t.Errorf("the block is not listed:\n%s", listed)
	}

	c.Must("unblock", "ann")
	ann.Must("cancel", job)
}

func TestALoginLearnsOfAnRMThatStartsAfterItWasMade(t *testing.T) {
	t.Parallel()
	c, etcd := harness.New(t), testenv.Etcd(t, 1)
	start := func(name string) *harness.Daemon {
		rm := c.NewRM(name, "", "--listen", harness.FreeAddress(t), "--etcd", etcd[0].URL, "--blobs", filepath.Join(c.Dir, "blobs"))
		c.WaitRM(rm.Start())
		return rm
	}
	first := start("rm1")
	ann, away := c.Login("ann"), c.Login("bob")
	job := ann.Submit("--", "true")
	second := start("rm2")
	testenv.Eventually(t, "the login to save the new address", func() bool {
		ann.Must("jobs")
		return strings.Contains(loadCredential(t, c.LoginFile("ann")).Addresses, ",")
	})

	// A login that was not used meanwhile knows only an RM that is now a standby.
	c.Must("failover")
	away.Must("status", job)
	first.Kill()
	c.Addr = second.Socket()
	ann.Must("cancel", job)
	away.Must("status", job)
}
