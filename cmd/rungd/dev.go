package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/rung/rung/agent"
	"github.com/rung/rung/api"
	"github.com/rung/rung/health"
	"github.com/rung/rung/rmlite"
	"github.com/rung/rung/yarn/shuffle"
)

const maxDevNodes = 64

// dev is a whole cluster in one process.
type dev struct {
	dir   string
	nodes int
	rm    rmlite.Config
	agent agent.Config
}

func devCommand() *cobra.Command {
	d := dev{rm: rmlite.DefaultConfig(), agent: agent.DefaultConfig()}
	cmd := &cobra.Command{
		Use: "dev", Short: "Run an RM and agents in one process", Args: cobra.NoArgs,
		Long: "Run an RM and agents in one process, for trying Rung out. When it is stopped, so are its tasks.\n" +
			"Without --dir it listens on " + api.DefaultSocket + ", and keeps nothing.",
		Example: "  sudo rungd dev --nodes 3",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if d.nodes < 1 || d.nodes > maxDevNodes {
				return fmt.Errorf("--nodes must be from 1 to %d", maxDevNodes)
			}
			if err := needRoot(); err != nil {
				return err
			}
			// A closed terminal must not leave tasks behind.
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGHUP)
			defer stop()
			return d.run(ctx, cmd.ErrOrStderr())
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&d.dir, "dir", "", "keep the state here, and serve DIR/rm.sock")
	flags.IntVar(&d.nodes, "nodes", 1, "how many nodes to run")
	roomFlags(flags, &d.agent)
	flags.Func("mount", "let every job mount `PATH[:rw][:as_user]`; may be repeated", func(text string) error {
		text, asUser := strings.CutSuffix(text, ":as_user")
		path, writable := strings.CutSuffix(text, ":rw")
		path, err := filepath.Abs(path)
		d.agent.Mounts = append(d.agent.Mounts, agent.Mount{Path: path, Users: []string{"*"}, Writable: writable, AsUser: asUser})
		return err
	})
	flags.StringVar(&d.agent.Health.Listen, "health", "", "the first node's health endpoint, or off (default 127.0.0.1:8042)")
	return cmd
}

func (d dev) run(ctx context.Context, out io.Writer) (err error) {
	if d.dir == "" {
		// Not in /tmp, which is often memory.
		if d.dir, err = os.MkdirTemp("/var/tmp", "rung-dev-"); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(d.dir)) }()
		d.rm.Socket = api.DefaultSocket
	}
	if d.dir, err = filepath.Abs(d.dir); err != nil {
		return err
	}
	shuffler, err := shuffle.Reserve()
	if err != nil {
		return err
	}
	defer shuffler.Close()
	d.agent.Labels = shuffler.Labels(d.agent.Labels)
	d.rm.Health.Listen = health.Off
	rm, err := rmlite.Open(ctx, d.dir, d.rm, slog.Default())
	if err != nil {
		return err
	}
	// The RM serves once the agents are open, so that they join at once, and stops after them.
	agents, err := d.openAgents(rm.Socket())
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	if err != nil {
		stop()
	}
	rmCtx, stopRM := context.WithCancel(context.WithoutCancel(ctx))
	rmEnded := make(chan error, 1)
	go func() { rmEnded <- rm.Run(rmCtx); stop() }()
	var running errgroup.Group
	running.Go(func() error { defer stop(); return shuffler.Serve(ctx, jobDirsOf(agents)) })
	for _, a := range agents {
		running.Go(func() error { return errors.Join(a.Run(ctx), a.Destroy()) })
	}
	for _, a := range agents {
		select {
		case <-a.Welcomed():
		case <-ctx.Done():
		}
	}
	if ctx.Err() == nil {
		fmt.Fprintf(out, "Rung is ready with %d node(s). Try: rung%s run -- echo hello\n", d.nodes, addrFlag(rm.Socket()))
	}
	err = cmp.Or(err, running.Wait())
	stopRM()
	return errors.Join(err, <-rmEnded)
}

func (d dev) openAgents(socket string) (agents []*agent.Agent, err error) {
	for i := range d.nodes {
		config := d.agent
		config.Name, config.RM, config.Address = fmt.Sprintf("node%d", i+1), socket, "127.0.0.1"
		if i > 0 {
			config.Health.Listen = health.Off
		}
		a, err := agent.Open(agent.Options{Dir: filepath.Join(d.dir, config.Name), Config: config, Hide: []string{d.dir}})
		if err != nil {
			return agents, err
		}
		agents = append(agents, a)
	}
	return agents, nil
}

func addrFlag(socket string) string {
	if socket == api.DefaultSocket {
		return ""
	}
	return " --addr " + socket
}
