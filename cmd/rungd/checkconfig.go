package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rung/rung/cmd/rungd/agentfile"
	"github.com/rung/rung/rmlite"
)

func checkConfigCommand() *cobra.Command {
	var dir string
	cmd := &cobra.Command{
		Use: "check-config [rm|agent] FILE", Short: "Check a configuration file", Args: cobra.RangeArgs(1, 2),
		Long: "Check a configuration file. Without rm or agent, its name says whose it is, or else it may be either's.\n" +
			"For an agent's, it also says who may not read each path in mounts, and asks the RM about the groups there.",
		Example: "  rungd check-config /etc/rung/agent.yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			file := args[len(args)-1]
			agentConfig, agentErr := agentfile.Load(file)
			_, rmErr := rmlite.LoadConfig(file)
			var err error
			switch whose := strings.ToLower(filepath.Base(args[0])); {
			case strings.HasPrefix(whose, "agent"):
				err = agentErr
			case strings.HasPrefix(whose, "rm"):
				err = rmErr
			case len(args) == 2:
				err = fmt.Errorf("%q is neither rm nor agent", args[0])
			case agentErr == nil || rmErr == nil:
			case agentErr.Error() == rmErr.Error():
				err = agentErr
			default:
				err = fmt.Errorf("%s suits neither daemon; put rm or agent before it to check it for one\nfor an RM: %w\nfor an agent: %w",
					file, rmErr, agentErr)
			}
			if err == nil && agentErr == nil {
				err = checkGroupsOfNode(cmd.Context(), file, agentConfig, dir)
			}
			if err != nil {
				return err
			}
			lines := []string{file + " is good"}
			if agentErr == nil {
				lines = append(lines, agentConfig.MountNotes()...)
			}
			_, err = fmt.Fprintln(cmd.OutOrStdout(), strings.Join(lines, "\n"))
			return err
		},
	}
	cmd.Flags().StringVar(&dir, "dir", "/var/lib/rung/agent", "the agent's directory, with whose certificate the RM is asked")
	return cmd
}
