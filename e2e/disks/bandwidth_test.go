package disks

import (
	"strconv"
	"strings"
	"testing"

	"github.com/rung/rung/internal/testenv"
)

// slowDevice is the guest's blank disk.
const slowDevice = "/dev/vdc"

// syncer prints how many 4KiB writes it syncs in 20 s.
const syncer = `timeout -s INT 20 dd if=/dev/zero of=small bs=4k oflag=dsync 2>&1 | sed -n 's/+.*records out//p' | head -n 1`

func TestATaskThatSyncsKeepsAThirdOfItsRateBesideOneThatWritesWithoutPause(t *testing.T) {
	needGuest(t)
	for name, mkfs := range map[string]string{"ext4": "mkfs.ext4 -F -N 4096 -J size=16 -E lazy_itable_init=0", "xfs": "mkfs.xfs -f"} {
		t.Run(name, func(t *testing.T) {
			c, agent, ledger := startNode(t, mountDisk(t, slowDevice, mkfs, "defaults"))
			wantIn(t, c.Must("health", "--health", agent.Health), "shared fairly")
			syncs := func() int {
				count, err := strconv.Atoi(strings.TrimSpace(c.Must("run", "--", "sh", "-c", syncer)))
				if err != nil {
					t.Fatal(err)
				}
				return count
			}
			alone := syncs()

			hog := submit(c, ledger, "--memory 256MiB --time 5m",
				"cut -d: -f3 /proc/self/cgroup >$LEDGER/group; while dd if=/dev/zero of=large bs=1M count=3000 conv=notrunc; do :; done")
			testenv.Eventually(t, "the writer to start", func() bool { return len(ledger.Lines("group")) > 0 })
			group := "/sys/fs/cgroup" + ledger.Lines("group")[0]
			written := func() int {
				mib, _ := strconv.Atoi(sh(t, `sed -n "s/^$(cat /sys/block/vdc/dev).*wbytes=\([0-9]*\).*/\1/p" %s/io.stat`, group))
				return mib >> 20
			}
			testenv.Eventually(t, "the writer to fill the disk's queue", func() bool { return written() > 100 })
			if caps := sh(t, "cat %s/io.max", group); caps != "" {
				t.Errorf("a task that is alone has the cap %s", caps)
			}
			before := written()
			beside := syncs()
			t.Logf("%d syncs alone, and %d beside a task that wrote %dMiB meanwhile", alone, beside, written()-before)
			if beside < alone/3 {
				t.Errorf("it kept less than a third")
			}
			testenv.Eventually(t, "the cap to be lifted", func() bool { return sh(t, "cat %s/io.max", group) == "" })
			if node := c.Node("n1"); node.State != "ready" {
				t.Errorf("the node is %+v", node)
			}
			c.Must("cancel", hog)
			c.Wait(hog, "cancelled")
		})
	}
}
