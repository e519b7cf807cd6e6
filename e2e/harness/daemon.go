package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"github.com/rung/rung/internal/testenv"
)

// Daemon is one rungd, which can be stopped and started again.
type Daemon struct {
	Name string
	Dir  string
	// ConfigFile and Health are its --config and --health.
	ConfigFile string
	Health     string
	// Args follow rungd, and Prefix goes before it, as `ip netns exec NAME` does.
	Args, Prefix []string

	cluster *Cluster
	process *os.Process
	exited  chan struct{}
}

func (c *Cluster) newDaemon(kind, name, config string) *Daemon {
	d := &Daemon{
		Name: name, Dir: filepath.Join(c.Dir, name), ConfigFile: filepath.Join(c.Dir, name+".yaml"),
		Health: FreeAddress(c.T), cluster: c,
	}
	d.Args = []string{kind, "--dir", d.Dir, "--health", d.Health}
	if kind != "dev" {
		d.Configure(config)
		d.Args = append(d.Args, "--config", d.ConfigFile, "--name", name)
	}
	c.daemons = append(c.daemons, d)
	return d
}

// Configure writes the daemon's configuration file. It takes effect at the next start or SIGHUP.
func (d *Daemon) Configure(config string) {
	d.cluster.check(os.WriteFile(d.ConfigFile, []byte(config), 0o600))
}

// Start runs the daemon, and does not wait for it to be ready.
func (d *Daemon) Start() *Daemon {
	c := d.cluster
	c.T.Helper()
	log, err := os.OpenFile(d.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	c.check(err)
	defer log.Close()
	words := append(append(append([]string{}, d.Prefix...), filepath.Join(c.Bin, "rungd")), d.Args...)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env = log, log, append(os.Environ(), c.Env...)
	c.check(cmd.Start())
	exited := make(chan struct{})
	d.process, d.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // Tests kill daemons on purpose.
		close(exited)
	}()
	return d
}

// Pid is that of the daemon's latest process.
func (d *Daemon) Pid() int { return d.process.Pid }

// Running reports whether the daemon has been started and has not exited.
func (d *Daemon) Running() bool {
	select {
	case <-d.exited:
		return false
	default:
		return d.process != nil
	}
}

// Signal sends a signal to a daemon that runs.
func (d *Daemon) Signal(signal syscall.Signal) {
	d.cluster.T.Helper()
	d.cluster.check(d.process.Signal(signal))
}

// Kill is kill -9, and waits for the process to go.
func (d *Daemon) Kill() { d.end(syscall.SIGKILL) }

// Stop is an orderly stop. It fails the test if the daemon does not heed it.
func (d *Daemon) Stop() { d.end(syscall.SIGTERM) }

func (d *Daemon) end(signal syscall.Signal) {
	if !d.Running() {
		return
	}
	// It may be frozen, or may have exited this instant.
	_, _ = d.process.Signal(signal), d.process.Signal(syscall.SIGCONT)
	select {
	case <-d.exited:
	case <-time.After(testenv.Patience):
		d.cluster.T.Errorf("%s (pid %d) ignored %s", d.Name, d.Pid(), signal)
		_ = d.process.Signal(syscall.SIGQUIT) // for its goroutines' stacks
		<-d.exited
	}
}

func (d *Daemon) logFile() string { return filepath.Join(d.cluster.Dir, d.Name+".log") }

// Log is all that the daemon has printed, over all its starts.
func (d *Daemon) Log() string {
	text, _ := os.ReadFile(d.logFile()) // It is absent before the first start.
	return string(text)
}
