package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// wiring is a bridge in the tests' own network namespace, with a namespace for each host that is plugged into it.
type wiring struct {
	t  *testing.T
	ip string
}

const bridge, bridgeAddress = "rungbr", "10.231.0.1"

func newWiring(t *testing.T) wiring {
	testenv.NeedNamespaces(t)
	w := wiring{t, testenv.Need(t, "ip")}
	w.run(fmt.Sprintf("link add %s type bridge", bridge))
	t.Cleanup(func() { w.run(fmt.Sprintf("link delete %s", bridge)) })
	w.run(fmt.Sprintf("address add %s/24 dev %s", bridgeAddress, bridge))
	w.run(fmt.Sprintf("link set %s up", bridge))
	return w
}

func (w wiring) run(line string) {
	w.t.Helper()
	if out, err := exec.Command(w.ip, strings.Fields(line)...).CombinedOutput(); err != nil {
		w.t.Fatalf("ip %s: %v: %s", line, err, out)
	}
}

// plug makes a host, and returns the prefix that runs a program on it. `ip netns exec` would hide the cgroups.
func (w wiring) plug(host string, number int) []string {
	w.run(fmt.Sprintf("netns add %s", host))
	w.t.Cleanup(func() { w.run(fmt.Sprintf("netns delete %s", host)) })
	w.run(fmt.Sprintf("link add %s type veth peer name eth0 netns %[1]s", host))
	w.run(fmt.Sprintf("link set %s master %s up", host, bridge))
	w.run(fmt.Sprintf("-n %s address add 10.231.0.%d/24 dev eth0", host, 10+number))
	w.run(fmt.Sprintf("-n %s link set eth0 up", host))
	w.run(fmt.Sprintf("-n %s link set lo up", host))
	return []string{testenv.Need(w.t, "nsenter"), "--net=/run/netns/" + host}
}

// countsOf runs the word count, and returns its result and the nodes that took part.
func countsOf(c *harness.Cluster) (counts string, nodes map[string]bool) {
	job, out := c.Submit("../examples/wordcount/job.yaml"), c.T.TempDir()
	nodes = map[string]bool{}
	for _, task := range c.Wait(job, "succeeded").Tasks {
		nodes[task.Attempts[0].Node] = true
	}
	c.Must("get", job, out)
	return readOutputs(c.T, out, "reduce/*/counts"), nodes
}

func readOutputs(t testing.TB, dir, glob string) string {
	paths, _ := filepath.Glob(filepath.Join(dir, glob)) // The pattern is sound.
	var all strings.Builder
	for _, path := range paths {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		all.Write(text)
	}
	return all.String()
}

// sleepingFor finds the processes in the tests' PID namespace that are `sleep SECONDS`.
func sleepingFor(seconds string) (pids []int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline") // The pattern is sound.
	for _, path := range paths {
		line, _ := os.ReadFile(path) // It may have just ended.
		if pid, err := strconv.Atoi(filepath.Base(filepath.Dir(path))); err == nil && string(line) == "sleep\x00"+seconds+"\x00" {
			pids = append(pids, pid)
		}
	}
	return pids
}

// endSleep ends a task's sleep, which needs no network.
func endSleep(t *testing.T, seconds string) {
	testenv.Eventually(t, "sleep "+seconds, func() bool { return len(sleepingFor(seconds)) == 1 })
	if err := syscall.Kill(sleepingFor(seconds)[0], syscall.SIGTERM); err != nil {
		t.Fatal(err)
	}
}

func TestThreeHostsJoinAndOneThatWasCutOffCommitsNothing(t *testing.T) {
	network := newWiring(t)
	c := harness.New(t)
	c.StartRM("node_expiry: 4s", "--listen", bridgeAddress+":8040")
	token := c.Token("--uses", "3")
	for i, name := range []string{"host1", "host2", "host3"} {
		host := c.NewJoiningAgent(name, "", token, "--cpu", "1")
		host.Prefix = network.plug(name, i)
		host.Start()
		c.WaitNode(name, "ready")
	}
	alice := c.Login("alice")
	counts, nodes := countsOf(alice)
	if want, _ := countsOf(harness.Dev(t)); counts != want || !strings.Contains(counts, " the\n") || len(nodes) != 3 {
		t.Fatalf("%d nodes counted %d bytes of words, and one host alone %d", len(nodes), len(counts), len(want))
	}

	// Each host takes two tasks. While host3 is cut off, one of its attempts succeeds and the other runs on.
	job := alice.Submit("--count", "6", "--cpu", "0.5", "--memory", "64MiB", "--", "sh", "-c", `
		echo $RUNG_NODE > $RUNG_OUT/node
		test $RUNG_ATTEMPT = 1 || exit 0
		sleep 7310$RUNG_INDEX; true`)
	var stranded, others []string
	for _, task := range alice.WaitRunning(job, 6).Tasks {
		if seconds := fmt.Sprint("7310", task.Index); task.Attempts[0].Node == "host3" {
			stranded = append(stranded, seconds)
		} else {
			others = append(others, seconds)
		}
	}
	network.run("link set host3 down")
	for _, seconds := range append(others, stranded[0]) {
		endSleep(t, seconds)
	}
	alice.Wait(job, "succeeded")
	if node := c.Node("host3"); node.State != "lost" || len(sleepingFor(stranded[1])) != 1 {
		t.Fatalf("host3 should be lost with an attempt still running: %+v", node)
	}

	network.run("link set host3 up")
	c.WaitNode("host3", "ready")
	testenv.Eventually(t, "the old attempt to be killed", func() bool { return len(sleepingFor(stranded[1])) == 0 })
	alice.Must("run", "--node", "host3", "--", "true")
	out := t.TempDir()
	alice.Must("get", job, out)
	if writers := readOutputs(t, out, "*/*/node"); strings.Count(writers, "\n") != 6 || strings.Contains(writers, "host3") {
		t.Errorf("the outputs are from:\n%s", writers)
	}
	for _, task := range alice.Status(job).Tasks {
		if first := task.Attempts[0]; first.Node == "host3" && (len(task.Attempts) != 2 || !strings.Contains(first.Reason, "silent")) {
			t.Errorf("task %d has the attempts %+v", task.Index, task.Attempts)
		}
	}
}
