package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// squashed refuses root everything beneath its top, as NFS does in a directory that only the account can enter.
type squashed struct{ fuse.RawFileSystem }

func (s squashed) Lookup(cancel <-chan struct{}, in *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	if in.Uid == 0 {
		return fuse.EACCES
	}
	return s.RawFileSystem.Lookup(cancel, in, name, out)
}

func (s squashed) OpenDir(cancel <-chan struct{}, in *fuse.OpenIn, out *fuse.OpenOut) fuse.Status {
	if in.Uid == 0 {
		return fuse.EACCES
	}
	return s.RawFileSystem.OpenDir(cancel, in, out)
}

func mountSquashed(t *testing.T, source, point string) {
	t.Helper()
	root, err := fs.NewLoopbackRoot(source)
	if err != nil {
		t.Fatal(err)
	}
	var uncached time.Duration
	files := fs.NewNodeFS(root, &fs.Options{EntryTimeout: &uncached, AttrTimeout: &uncached})
	server, err := fuse.NewServer(squashed{files}, point, &fuse.MountOptions{AllowOther: true, DirectMountStrict: true})
	if err != nil {
		testenv.Missing(t, "cannot mount a FUSE file system: "+err.Error())
	}
	go server.Serve()
	t.Cleanup(func() {
		if err := server.Unmount(); err != nil {
			t.Error(err)
		}
	})
}

func TestMountsWorkWhereRootIsSquashed(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	source := filepath.Dir(filepath.Dir(filepath.Dir(c.WriteFile("export/lab/run/input", "figures\n"))))
	nfs := filepath.Join(c.Dir, "nfs")
	if err := os.Mkdir(nfs, 0o755); err != nil {
		t.Fatal(err)
	}
	mountSquashed(t, source, nfs)
	if _, err := os.Stat(nfs + "/lab"); !os.IsPermission(err) {
		t.Fatalf("root is not squashed: %v", err)
	}
	c.StartRM("")
	for node, allowed := range map[string]string{"top": nfs, "beneath": nfs + "/lab"} {
		agent := c.StartAgent(node, fmt.Sprintf("mounts: [{path: %s, users: '*', writable: true}]", allowed))
		for _, mount := range []string{allowed, nfs + "/lab/run"} {
			script := `cp input "$0" && cat "$0" && rm "$0"`
			if got := c.Must("run", "--node", node, "--mount", mount+":rw", "--workdir", nfs+"/lab/run", "--", "sh", "-c", script, node); got != "figures\n" {
				t.Errorf("%s under %s gave %q", mount, allowed, got)
			}
		}
		agent.Stop()
	}
}

func TestNamesResolveWhereverResolvConfPoints(t *testing.T) {
	t.Parallel()
	unshare := testenv.Need(t, "unshare")
	c := harness.New(t)
	c.StartRM("")
	for node, layout := range map[string]string{
		"directory": `mv /run/conf /run/a/conf; ln -s ../run/a/conf /etc/resolv.conf`,
		"file":      `ln -s /run/conf /etc/resolv.conf`,
		"chain":     `ln -s /run/conf /run/a/link; ln -s /run/a/link /etc/resolv.conf`,
		"through":   `mv /run/conf /etc/conf; ln -s /etc/conf /run/a/link; ln -s /run/a/link /etc/resolv.conf`,
	} {
		agent := c.NewAgent(node, "")
		// The agent has an /etc and a /run of its own.
		agent.Prefix = []string{unshare, "--mount", "sh", "-ec", `mount -t tmpfs tmpfs /run; mkdir /run/a /run/etc
			cp /etc/passwd /etc/group /run/etc; mount --bind /run/etc /etc
			touch /run/secret; echo nameserver 127.0.0.53 >/run/conf; ` + layout + `; exec "$@"`, "sh"}
		agent.Start()
		c.WaitNode(node, "ready")
		if got := c.Rung("run", "--node", node, "--", "sh", "-c", "cat /etc/resolv.conf; test ! -e /run/secret"); got.Stdout != "nameserver 127.0.0.53\n" || got.Code != 0 {
			t.Errorf("%s: %+v", node, got)
		}
	}
}

func TestASecondMountOfProcShowsNoOtherTask(t *testing.T) {
	t.Parallel()
	c := harness.New(t)
	jail := filepath.Dir(filepath.Dir(c.WriteFile("jail/proc/beneath", "")))
	c.StartRM("")
	agent := c.NewAgent("n1", fmt.Sprintf("mounts: [{path: %s, users: '*'}]", jail))
	agent.Prefix = []string{testenv.Need(t, "unshare"), "--mount", "sh", "-ec",
		`mount --bind /proc /mnt; mount --bind /proc "$0/proc"; exec "$@"`, jail}
	agent.Start()
	c.WaitNode("n1", "ready")
	c.WaitRunning(c.Submit("--", "sh", "-c", "echo mine >secret; sleep 600"), 1)
	if got := c.Must("run", "--mount", jail, "--", "find", "/mnt", jail+"/proc", "-mindepth", "1", "-maxdepth", "1"); got != "" {
		t.Errorf("a task sees the host's processes:\n%.200s", got)
	}
}
