package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/api"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

const (
	apiKey = "sk-4f1d0c9be2a7"
	// knowsTheKey succeeds only with the secret, and does not hold it.
	knowsTheKey = `[ "$(printf %s "$API_KEY" | rev)" = 7a2eb9c0d1f4-ks ]`
)

// wantNoFileHolds fails the test if grep would find a text under a directory.
func wantNoFileHolds(t *testing.T, dir, text string) {
	t.Helper()
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error { // Files come and go meanwhile.
		if err == nil && entry.Type().IsRegular() {
			if data, _ := os.ReadFile(path); bytes.Contains(data, []byte(text)) {
				t.Errorf("%s holds %q", path, text)
			}
		}
		return nil
	})
}

func TestASecretReachesEveryTaskAndNothingShowsOrStoresIt(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	rm := c.StartRM("", "--listen", harness.FreeAddress(t))
	ann := c.Login("ann")
	refusedWith(t, ann.Rung("submit", "--secret", "API_KEY", "--", "true"), `"API_KEY" is not set`)
	if result := ann.Rung("submit", "--secret", "API_KEY="+apiKey, "--", "true"); result.Code == 0 || strings.Contains(result.Stderr, apiKey) {
		t.Errorf("a value on the command line: %+v", result)
	}
	ann.Env = append(ann.Env, "API_KEY="+apiKey)
	refusedWith(t, ann.Rung("submit", "--secret", "API_KEY", "--env", "API_KEY=x", "--", "true"), "both a secret and a plain")
	file := c.WriteFile("job.yaml", fmt.Sprintf("secrets: [API_KEY]\nsetup: {command: %q}\nstages: [{command: %q}]\ncleanup: {command: %[1]q}\n",
		knowsTheKey, knowsTheKey+` && [ "$LATER" = yes ]`))
	job := ann.Submit(file)
	running := ann.Submit("--secret", "API_KEY", "--", "sleep", "600")

	var shown strings.Builder
	look := func() {
		spec, err := c.Client().GetSpec(t.Context(), &api.JobRef{Job: c.Status(job).ID})
		if err != nil || len(spec.SealedEnv) > 0 {
			t.Fatal(spec, err)
		}
		fmt.Fprint(&shown, spec, c.Must("status", job), c.Must("status", "--json", job), c.Must("why", job), c.Must("jobs", "--json"))
	}
	look()
	rm.Kill()
	c.WaitRM(rm.Start())
	c.StartAgent("node1", "")
	says(t, ann.Wait(job, "failed").Reason, "main")
	look()

	// A retry keeps the job's secrets, and its owner may add to them.
	ann.Env, c.Env = []string{"RUNG_LOGIN=" + c.LoginFile("ann"), "LATER=yes"}, []string{"LATER=yes"}
	refusedWith(t, c.Rung("retry", "--secret", "LATER", job), "only they may")
	ann.Must("retry", "--secret", "LATER", job)
	ann.Wait(job, "succeeded")
	ann.WaitRunning(running, 1)
	c.Must("backup", filepath.Join(c.Dir, "backup"))
	if strings.Contains(shown.String(), apiKey) {
		t.Errorf("the secret shows:\n%s", &shown)
	}
	wantNoFileHolds(t, c.Dir, apiKey)
	key, err := os.ReadFile(filepath.Join(rm.Dir, "state", "secret.key"))
	if err != nil {
		t.Fatal(err)
	}
	wantNoFileHolds(t, filepath.Join(c.Dir, "backup"), strings.TrimSpace(string(key)))
}

func TestAfterARestoreWithoutTheKeyAJobIsHeldUntilTheKeyIsBack(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Env = []string{"API_KEY=" + apiKey}
	old, agent := c.StartRM(""), c.StartAgent("old-node", "")
	withCleanup := c.Submit("--secret", "API_KEY", "--cleanup", "true", "--", "sleep", "600")
	c.WaitRunning(withCleanup, 1)
	c.Must("drain", "old-node")
	secret, plain := c.Submit("--secret", "API_KEY", "--", "sh", "-c", knowsTheKey), c.Submit("--", "true")
	backup := filepath.Join(c.Dir, "backup")
	c.Must("backup", backup)
	agent.Stop()
	old.Stop()

	rm := c.NewRM("restored", "")
	if result := c.Run(exec.Command(filepath.Join(c.Bin, "rungd"), "restore", "--dir", rm.Dir, backup)); result.Code != 0 {
		t.Fatalf("%+v", result)
	}
	c.Addr = rm.Socket()
	c.WaitRM(rm.Start())
	c.StartAgent("node1", "")
	c.Wait(plain, "succeeded")
	keyFile := filepath.Join(rm.Dir, "state", "secret.key")
	says(t, c.Must("why", secret), "held", "a key that this RM lacks", keyFile)
	refusedWith(t, c.Rung("release", secret), "a key that this RM lacks")

	// No hold keeps a cleanup back, and it must not run without its variables.
	c.Must("cancel", withCleanup)
	says(t, c.Wait(withCleanup, "failed").Reason, "a key that this RM lacks")
	refusedWith(t, c.Rung("retry", withCleanup), "a key that this RM lacks")

	meanwhile := c.Submit("--hold", "--secret", "API_KEY", "--", "sh", "-c", knowsTheKey)
	if result := c.Run(exec.Command("sh", "-c", `cat "$0" >> "$1"`, filepath.Join(old.Dir, "state", "secret.key"), keyFile)); result.Code != 0 {
		t.Fatalf("%+v", result)
	}
	rm.Signal(syscall.SIGHUP)
	c.Wait(secret, "succeeded")
	c.Must("release", meanwhile)
	c.Wait(meanwhile, "succeeded")
}

func TestSeveralRMsSayHowToShareTheKeyAndThenEachOpensWhatAnotherSealed(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	c.Env = []string{"API_KEY=" + apiKey}
	keyFile := filepath.Join(c.Dir, "shared.key")
	rms := c.StartRMs(2, testenv.Etcd(t, 1), "secret_key: "+keyFile)
	submit := []string{"submit", "--secret", "API_KEY", "--", "sh", "-c", knowsTheKey}
	refusedWith(t, c.Rung(submit...), "openssl rand -hex 32", keyFile+" on every RM")

	if err := os.WriteFile(keyFile, []byte(strings.Repeat("5e", 32)+"\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for rm := range rms {
		rm.Signal(syscall.SIGHUP)
		testenv.Eventually(t, rm.Name+" to reload", func() bool { return strings.Contains(rm.Log(), "reloaded") })
	}
	job := strings.TrimSpace(c.Must(submit...))
	leader, epoch := c.Leader(0)
	leader.Stop()
	c.Leader(epoch)
	c.StartAgent("node1", "")
	c.Wait(job, "succeeded")
}
