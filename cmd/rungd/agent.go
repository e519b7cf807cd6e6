package main

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/rung/rung/agent"
	"github.com/rung/rung/cmd/rungd/agentfile"
	"github.com/rung/rung/internal/credential"
	"github.com/rung/rung/internal/daemon"
)

func agentCommand() *cobra.Command {
	var dir, file, token string
	var flagged agent.Config
	cmd := &cobra.Command{
		Use: "agent --dir DIR [--rm ADDR] [--join TOKEN]", Short: "Run this host's agent", Args: cobra.NoArgs,
		Long:    "Run this host's agent. Its tasks outlive it. Flags override the configuration file, which SIGHUP reloads.",
		Example: "  rungd agent --dir /var/lib/rung/agent --rm /run/rung/rm.sock\n  rungd agent --dir /var/lib/rung/agent --join token.txt",
	}
	flags := cmd.Flags()
	flags.StringVar(&dir, "dir", "", "the directory for the agent's state, logs and work directories")
	flags.StringVar(&file, "config", "", "a YAML configuration file")
	flags.StringVar(&flagged.RM, "rm", "", "the RM's socket or HOST:PORT, or several with commas between")
	flags.StringVar(&flagged.Name, "name", "", "the node's name (default: the host's)")
	flags.StringVar(&token, "join", "", "join with this `TOKEN`, or one in this file, or with - on standard input (default $"+credential.TokenVariable+")")
	roomFlags(flags, &flagged)
	flags.StringVar(&flagged.CgroupParent, "cgroup-parent", "", "a delegated cgroup under which tasks run (default: the agent's own)")
	flags.StringVar(&flagged.Health.Listen, "health", "", "the health endpoint's HOST:PORT, or off (default 127.0.0.1:8042)")
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))

	var joined *credential.Credential
	load := func() (config agentfile.File, err error) {
		config = agentfile.Default()
		if file != "" {
			config, err = agentfile.Load(file)
		}
		config.Config = asJoined(config.Config, joined)
		override(flags, "rm", &config.RM, flagged.RM)
		override(flags, "name", &config.Name, flagged.Name)
		override(flags, "cpu", &config.CPU, flagged.CPU)
		override(flags, "memory", &config.Memory, flagged.Memory)
		override(flags, "cgroup-parent", &config.CgroupParent, flagged.CgroupParent)
		override(flags, "health", &config.Health.Listen, flagged.Health.Listen)
		return config, err
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := needRoot(); err != nil {
			return err
		}
		config, err := load()
		if err != nil {
			return err
		}
		if joined, err = findCredential(cmd, dir, config.Config, token); err != nil {
			return err
		}
		loadAndCheck := func() (agentfile.File, error) {
			config, err := load()
			if err != nil {
				return config, err
			}
			return config, checkGroups(cmd.Context(), file, config, joined)
		}
		return daemon.Serve(cmd.Context(), loadAndCheck, func(config agentfile.File) (daemon.Daemon[agentfile.File], <-chan struct{}, error) {
			n, err := openNode(cmd.Context(), dir, config, joined)
			return n, nil, err
		})
	}
	return cmd
}

func stopTasksCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use: "stop-tasks --dir DIR", Short: "Kill the tasks that a stopped agent left running", Args: cobra.NoArgs,
		Long: "Kill the tasks that a stopped agent left running, and remove their cgroups and work directories.\n" +
			"The RM treats their attempts as lost.",
		Example: "  rungd stop-tasks --dir /var/lib/rung/agent",
		RunE: func(*cobra.Command, []string) error {
			if err := needRoot(); err != nil {
				return err
			}
			return agent.StopTasks(dir)
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "", "the agent's directory")
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))
	return cmd
}

func needRoot() error {
	if os.Geteuid() != 0 {
		return errors.New("an agent needs root, to make cgroups and namespaces and to run tasks as the shared account; use sudo")
	}
	return nil
}
