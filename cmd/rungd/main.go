// Command rungd runs Rung's daemons: the RM, the agent, or both in one process.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"os/user"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rung/rung/internal/version"
)

func main() {
	slog.SetDefault(slog.New(slog.NewTextHandler(os.Stderr, nil)))
	findHome()
	root := &cobra.Command{
		Use: "rungd", Short: "Rung's daemons", Version: version.String(),
		SilenceUsage: true, SilenceErrors: true,
	}
	root.AddCommand(devCommand(), rmCommand(), restoreCommand(), agentCommand(), joinCommand(), stopTasksCommand(), checkConfigCommand(), importYARNCommand(), manCommand())
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := root.ExecuteContext(ctx)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "rungd:", err)
		os.Exit(1)
	}
}

// findHome sets HOME, which systemd leaves out for root. Docker's login and its credential helpers are found by it.
func findHome() {
	if os.Getenv("HOME") != "" {
		return
	}
	if self, err := user.Current(); err == nil {
		_ = os.Setenv("HOME", self.HomeDir) // It fails only for a NUL byte.
	}
}
