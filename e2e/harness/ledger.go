package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Ledger is a directory that every task may write to, where tasks record what they really did.
type Ledger struct {
	Dir     string
	cluster *Cluster
}

// NewLedger makes one. Agents need its Config, and jobs its Mount.
func (c *Cluster) NewLedger() Ledger {
	c.T.Helper()
	dir, err := os.MkdirTemp(c.Dir, "ledger")
	c.check(err)
	c.check(os.Chmod(dir, 0o777))
	return Ledger{dir, c}
}

// Config is the part of an agent's configuration that allows the ledger, and names it to tasks as $LEDGER.
func (l Ledger) Config() string {
	return fmt.Sprintf("mounts: [{path: %q, users: '*', writable: true}]\nenv: {LEDGER: %[1]q}\n", l.Dir)
}

// Mount is the value of a job's --mount.
func (l Ledger) Mount() string { return l.Dir + ":rw" }

// Lines returns those of a file in the ledger, or none if it is not there yet.
func (l Ledger) Lines(name string) []string {
	text, _ := os.ReadFile(filepath.Join(l.Dir, name))
	return strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })
}

// Open lets tasks past Gate(name).
func (l Ledger) Open(name string) {
	l.cluster.T.Helper()
	l.cluster.check(os.WriteFile(filepath.Join(l.Dir, name), nil, 0o644))
}

// Gate is a shell command that waits for Open(name).
func Gate(name string) string { return `until [ -e "$LEDGER/` + name + `" ]; do sleep 0.05; done` }
