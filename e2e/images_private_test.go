package e2e

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/isolation/image/imagetest"
)

const registryPassword = "correct-horse-battery"

// privateImage returns a registry that needs registryPassword, and an image in it by its tag and by its digest.
func privateImage(t *testing.T) (*imagetest.Registry, []string) {
	t.Helper()
	registry, image := imagetest.NewRegistry(t), imagetest.Busybox(t)
	tag := registry.Push(t, "team/app", image)
	digest, err := image.Digest()
	if err != nil {
		t.Fatal(err)
	}
	registry.RequirePassword("team/", registryPassword)
	return registry, []string{tag, tag + "@" + digest.String()}
}

func wantRefusedImage(user *harness.Cluster, refs []string) {
	user.T.Helper()
	for _, ref := range refs {
		if result := user.Rung("run", "--image", ref, "--", "true"); result.Code == 0 || !strings.Contains(result.Stderr, "--registry-auth") {
			user.T.Errorf("%s gave %+v", ref, result)
		}
	}
}

func TestRootsRegistryLoginServesOnlyWhomTheAdminNames(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	registry, refs := privateImage(t)
	c.StartRM("listen: " + harness.FreeAddress(t))
	// As under systemd, only the list of accounts says where root's home is.
	home := filepath.Join(c.Dir, "root")
	registry.SaveLogin(t, filepath.Join(home, ".docker"), registryPassword)
	accounts := c.WriteFile("passwd", "root:x:0:0::"+home+":/bin/sh\nnobody:x:65534:65534::/:/bin/false\n")
	agent := c.NewAgent("node1", "")
	agent.Prefix = []string{
		"env", "-u", "HOME", "-u", "DOCKER_CONFIG", testenv.Need(t, "unshare"), "--mount",
		"sh", "-c", `mount --bind "$0" /etc/passwd && exec "$@"`, accounts,
	}
	agent.Start()
	ann, bob := c.Login("ann"), c.Login("bob")
	wantRefusedImage(ann, refs)

	agent.Configure(fmt.Sprintf("images: {credentials: [{repository: '%s/team', users: [ann]}]}", registry.Host))
	agent.Signal(syscall.SIGHUP)
	testenv.Eventually(t, "the grant to hold", func() bool { return ann.Rung("run", "--image", refs[0], "--", "true").Code == 0 })
	ann.Must("run", "--image", refs[1], "--", "true")
	wantRefusedImage(bob, refs)
}

func TestARetryBringsTheRegistryLoginThatASucceededJobHasDropped(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	registry, refs := privateImage(t)
	rm, agent := c.StartRM("listen: "+harness.FreeAddress(t)), c.StartAgent("node1", "")
	ann, docker := c.Login("ann"), t.TempDir()
	registry.SaveLogin(t, docker, registryPassword)
	ann.Env, c.Env = append(ann.Env, "DOCKER_CONFIG="+docker), append(c.Env, "DOCKER_CONFIG="+docker)
	job := ann.Submit("--registry-auth", "--image", refs[0], "--", "sh", "-c", writesItsName)
	ann.Wait(job, "succeeded")
	flipOutput(t, rm, job, 0)
	agent.Stop() // It forgets what it has pulled.
	agent.Start()
	ann.Must("retry", job)
	says(t, ann.Wait(job, "failed").Reason, "retry with --registry-auth")
	says(t, c.Rung("retry", "--registry-auth", job).Stderr, "only they may")
	ann.Must("retry", "--registry-auth", job)
	ann.Wait(job, "succeeded")
	ann.Must("get", job, t.TempDir())
}

func TestAJobBringsItsUsersRegistryLoginAndShowsItToNobody(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	registry, refs := privateImage(t)
	rm := c.StartRM("listen: " + harness.FreeAddress(t))
	ann, bob, docker := c.Login("ann"), c.Login("bob"), t.TempDir()
	ann.Env = append(ann.Env, "DOCKER_CONFIG="+docker)
	says(t, ann.Rung("submit", "--registry-auth", "--image", refs[0], "--", "true").Stderr, "docker login "+registry.Host)
	registry.SaveLogin(t, docker, registryPassword)
	job := ann.Submit("--registry-auth", "--image", refs[0], "--", "sh", "-c", "env; cat /run/task/*/* /etc/image-name; [ $RUNG_ATTEMPT = 2 ]")

	var shown strings.Builder
	look := func() {
		spec, err := c.Client().GetSpec(t.Context(), &api.JobRef{Job: c.Status(job).ID})
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprint(&shown, spec, c.Must("status", job), c.Must("status", "--json", job), c.Must("why", job), c.Rung("logs", job))
	}
	look()
	rm.Kill()
	c.WaitRM(rm.Start())
	agent := c.StartAgent("node1", "")
	ann.Wait(job, "failed")
	look()
	agent.Stop() // It forgets what it has pulled, so the retry needs the login again.
	agent.Start()
	ann.Must("retry", job)
	ann.Wait(job, "succeeded")
	look()
	ann.Must("run", c.WriteFile("job.yaml", fmt.Sprintf("{registry_auth: true, stages: [{image: %q, command: 'true'}]}", refs[1])))
	wantRefusedImage(bob, refs)
	wantRefusedImage(ann, refs)

	shown.WriteString(rm.Log() + agent.Log())
	says(t, shown.String(), "FROM_IMAGE=yes", "admin action")
	for _, secret := range []string{registryPassword, base64.StdEncoding.EncodeToString([]byte("someone:" + registryPassword))} {
		if strings.Contains(shown.String(), secret) {
			t.Errorf("the login shows as %q", secret)
		}
		wantNoFileHolds(t, rm.Dir, secret)
	}
}
