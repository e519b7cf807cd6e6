package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/rung/rung/yarn/importer"
)

func importYARNCommand() *cobra.Command {
	var forAgent bool
	command := &cobra.Command{
		Use: "import-yarn DIR", Short: "Turn YARN's configuration into Rung's", Args: cobra.ExactArgs(1),
		Long: "Print the RM's configuration for the yarn-site.xml, capacity-scheduler.xml or fair-scheduler.xml, and core-site.xml in DIR.\n" +
			"Each setting that is not carried over is listed on standard error. Check the result with `rungd check-config`.",
		Example: "  rungd import-yarn /etc/hadoop/conf > rm.yaml\n  rungd import-yarn --agent /etc/hadoop/conf > agent.yaml",
		RunE: func(cmd *cobra.Command, args []string) error {
			result, err := importer.Import(args[0])
			if err != nil {
				return err
			}
			text := result.RM
			if forAgent {
				text = result.Agent
			}
			if _, err := cmd.OutOrStdout().Write(text); err != nil {
				return err
			}
			listLeft(cmd.ErrOrStderr(), result.Left)
			if !forAgent && len(result.Agent) > 0 {
				fmt.Fprintln(cmd.ErrOrStderr(), "The NodeManagers' settings are printed by --agent.")
			}
			return nil
		},
	}
	command.Flags().BoolVar(&forAgent, "agent", false, "print the agents' configuration instead")
	return command
}

func listLeft(out io.Writer, left []importer.Left) {
	for i, l := range left {
		if i == 0 || l.File != left[i-1].File {
			fmt.Fprintf(out, "Not carried over from %q:\n", l.File)
		}
		fmt.Fprintf(out, "  %q: %s\n", l.Setting, l.Why)
	}
}
