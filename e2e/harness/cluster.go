// Package harness runs clusters of the real binaries for tests and benchmarks, and removes them afterwards.
// A package that uses it calls testenv.Main, so that nothing it starts or kills can reach the host.
package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/testenv"
)

// Cluster is the daemons of one test.
type Cluster struct {
	T testing.TB
	// Dir holds the daemons' directories, configuration and logs. Bin holds the binaries.
	Dir, Bin string
	// Addr is what the CLI and new agents are given: at first, the socket of the first RM.
	Addr string
	// Env is added to the environment of daemons and of the CLI.
	Env []string

	daemons []*Daemon
}

// New returns a cluster with no daemons yet.
func New(t testing.TB) *Cluster {
	t.Helper()
	testenv.NeedRoot(t)
	testenv.NeedNamespaces(t)
	c := &Cluster{T: t, Dir: testenv.ShortDir(t), Bin: testenv.Binaries(t)}
	t.Cleanup(c.destroy)
	return c
}

// Dev starts `rungd dev`, whose nodes are node1, node2 and so on. Each has 4 CPU and 8GiB unless args say otherwise.
func Dev(t testing.TB, args ...string) *Cluster {
	t.Helper()
	c := New(t)
	d := c.newDaemon("dev", "dev", "")
	d.Args = append(append(d.Args, "--cpu", "4", "--memory", "8GiB"), args...)
	c.Addr = filepath.Join(d.Dir, "rm.sock")
	d.Start()
	c.waitFor(d, "the cluster to be ready", func() bool { return strings.Contains(d.Log(), "is ready") })
	return c
}

// NewRM prepares an RM with the text of a configuration file.
func (c *Cluster) NewRM(name, config string, args ...string) *Daemon {
	d := c.newDaemon("rm", name, config)
	d.Args = append(d.Args, args...)
	if slices.Contains(args, "--etcd") { // Several RMs must be given one key.
		c.check(os.MkdirAll(d.Dir, 0o755))
		c.check(os.MkdirAll(filepath.Join(d.Dir, "state"), 0o700))
		c.check(os.WriteFile(filepath.Join(d.Dir, "state", "secret.key"), []byte(strings.Repeat("42", 32)), 0o600))
	}
	if c.Addr == "" {
		c.Addr = d.Socket()
	}
	return d
}

// Socket is an RM's unix socket.
func (d *Daemon) Socket() string { return filepath.Join(d.Dir, "rm.sock") }

// StartRM starts an RM named "rm", and waits until it answers.
func (c *Cluster) StartRM(config string, args ...string) *Daemon {
	c.T.Helper()
	d := c.NewRM("rm", config, args...).Start()
	c.WaitRM(d)
	return d
}

// WaitRM waits until an RM answers on its socket, whether or not it leads.
func (c *Cluster) WaitRM(d *Daemon) {
	c.T.Helper()
	c.waitFor(d, d.Name+" to answer", func() bool { return c.Rung("--addr", d.Socket(), "cluster").Code == 0 })
}

// NewAgent prepares an agent with the text of a configuration file. It has 4 CPU and 8GiB unless args say otherwise.
func (c *Cluster) NewAgent(name, config string, args ...string) *Daemon {
	d := c.newDaemon("agent", name, config)
	d.Args = append(append(d.Args, "--rm", c.Addr, "--cpu", "4", "--memory", "8GiB"), args...)
	return d
}

// StartAgent starts an agent, and waits until its node is ready.
func (c *Cluster) StartAgent(name, config string, args ...string) *Daemon {
	c.T.Helper()
	d := c.NewAgent(name, config, args...).Start()
	c.waitFor(d, name+" to be ready", func() bool { return c.Node(name).State == "ready" })
	return d
}

// Daemon returns the daemon with a name. That of Dev is "dev".
func (c *Cluster) Daemon(name string) *Daemon {
	c.T.Helper()
	for _, d := range c.daemons {
		if d.Name == name {
			return d
		}
	}
	c.T.Fatalf("there is no daemon %q", name)
	return nil
}

// Client returns a Go client of the cluster.
func (c *Cluster) Client() *client.Client {
	c.T.Helper()
	connection, err := client.Dial(client.Options{Addr: c.Addr})
	c.check(err)
	c.T.Cleanup(func() { c.check(connection.Close()) })
	return connection
}

func (c *Cluster) waitFor(d *Daemon, what string, cond func() bool) {
	c.T.Helper()
	testenv.Eventually(c.T, what, func() bool {
		if !d.Running() {
			c.T.Fatalf("%s exited while waiting for %s", d.Name, what)
		}
		return cond()
	})
}

func (c *Cluster) check(err error) {
	c.T.Helper()
	if err != nil {
		c.T.Fatal(err)
	}
}

// destroy stops the daemons and their tasks. After a failure it shows their logs.
func (c *Cluster) destroy() {
	for _, d := range slices.Backward(c.daemons) {
		d.Stop()
		if d.Args[0] == "agent" {
			if out, err := exec.Command(filepath.Join(c.Bin, "rungd"), "stop-tasks", "--dir", d.Dir).CombinedOutput(); err != nil {
				c.T.Errorf("stopping the tasks of %s: %v: %s", d.Name, err, out)
			}
		}
		log := d.Log()
		if strings.Contains(log, "panic: ") || strings.Contains(log, "WARNING: DATA RACE") {
			c.T.Errorf("%s crashed or raced", d.Name)
		}
		if c.T.Failed() {
			c.T.Logf("the log of %s ends:\n%s", d.Name, log[max(0, len(log)-8000):])
		}
	}
}

// WriteFile writes a file that every account can read and run under the cluster's directory, and returns its path.
func (c *Cluster) WriteFile(name, text string) string {
	c.T.Helper()
	path := filepath.Join(c.Dir, "files", name)
	c.check(os.MkdirAll(filepath.Dir(path), 0o755))
	c.check(os.WriteFile(path, []byte(text), 0o755))
	return path
}

// FreeAddress returns a loopback HOST:PORT with a testenv.FreePort.
func FreeAddress(t testing.TB) string {
	t.Helper()
	return "127.0.0.1:" + testenv.FreePort(t)
}
