package e2e

import (
	"os"
	"os/exec"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// serveOverNFS puts an NFS mount of a directory in its place, with root squashed. The server is the kernel's, and has
// the tests' own network and its own state.
func serveOverNFS(c *harness.Cluster, dir string) (stop func()) {
	const start = `mv "$0" "$0.export"; mkdir "$0"
		modprobe nfsd; modprobe nfsv4
		mount -t tmpfs tmpfs /var/lib/nfs; touch /var/lib/nfs/etab; mount -t nfsd nfsd /proc/fs/nfsd
		exportfs -i -o rw,fsid=0,root_squash,no_subtree_check "127.0.0.1:$0.export"
		rpc.nfsd -N 3 --grace-time 10 --lease-time 10 -H 127.0.0.1 2`
	run := func(script string) {
		if result := c.Run(exec.Command("sh", "-ec", script, dir)); result.Code != 0 {
			c.T.Fatalf("%s: %+v", script, result)
		}
	}
	run(start)
	mountd := exec.Command("rpc.mountd", "--foreground", "-N", "2", "-N", "3")
	if err := mountd.Start(); err != nil {
		c.T.Fatal(err)
	}
	testenv.Eventually(c.T, "the server to allow a mount", func() bool {
		out, err := exec.Command("mount", "-t", "nfs4", "-o", "soft,retry=0", "127.0.0.1:/", dir).CombinedOutput()
		c.T.Logf("mount: %v %s", err, out)
		return err == nil
	})
	c.T.Cleanup(func() { run(`umount -l "$0"`) })
	return func() {
		run(`rpc.nfsd 0; exportfs -ua`)
		_, _ = mountd.Process.Kill(), mountd.Wait()
		run(`umount -l /proc/fs/nfsd /var/lib/nfs`)
	}
}

func TestATaskRunsAsItsUserOnNFSThatSquashesRoot(t *testing.T) {
	if _, err := os.Stat("/guest/in"); err != nil {
		t.Skip("it starts the kernel's NFS server, so it runs only in the guest: make test-vm")
	}
	// The server goes last. The RM's mount namespace and the sandboxes hold the mount, and cannot end without it.
	stopServer := func() {}
	t.Cleanup(func() { stopServer() })
	s := newHomes(t)
	stopServer = serveOverNFS(s.Cluster, s.people.Homes)
	if _, err := os.ReadDir(s.ann.Home); !os.IsPermission(err) {
		t.Fatalf("root is not squashed: %v", err)
	}
	s.start()
	s.wantOwnFilesOnly(t)
	s.wantLoginHidden(t)
}
