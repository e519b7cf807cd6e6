package harness

import (
	"path/filepath"
	"slices"
	"strings"
)

// Token runs `rung token`, and returns the token.
func (c *Cluster) Token(args ...string) string {
	c.T.Helper()
	return strings.TrimSpace(c.Must(append([]string{"token"}, args...)...))
}

// NewJoiningAgent prepares an agent that has only a token to go by, and so links over TLS. The RM needs --listen.
func (c *Cluster) NewJoiningAgent(name, config, token string, args ...string) *Daemon {
	d := c.newDaemon("agent", name, config)
	d.Args = append(append(d.Args, "--join", token, "--cpu", "4", "--memory", "8GiB"), args...)
	return d
}

// JoinAgent starts an agent that joins with a new token, and waits until its node is ready.
func (c *Cluster) JoinAgent(name, config string, args ...string) *Daemon {
	c.T.Helper()
	d := c.NewJoiningAgent(name, config, c.Token(), args...).Start()
	c.waitFor(d, name+" to be ready", func() bool { return c.Node(name).State == "ready" })
	return d
}

// LoginFile is where Login keeps a user's credential.
func (c *Cluster) LoginFile(user string) string { return filepath.Join(c.Dir, "logins", user+".json") }

// As returns a view of the cluster whose CLI has a user's login, if any, and no other way to the RM.
func (c *Cluster) As(user string) *Cluster {
	return &Cluster{T: c.T, Dir: c.Dir, Bin: c.Bin, Env: append(slices.Clone(c.Env), "RUNG_LOGIN="+c.LoginFile(user))}
}

// Login logs a user in over TLS with a new token, which args are for, and returns As(user).
func (c *Cluster) Login(user string, args ...string) *Cluster {
	c.T.Helper()
	as := c.As(user)
	as.Must("login", c.Token(append([]string{"--user", user}, args...)...))
	return as
}
