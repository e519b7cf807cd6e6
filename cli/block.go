package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
)

func (a *app) blockCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "block USER",
		Short: "Shut a user out of the cluster",
		Long: `Refuse all of a user's calls, on the RM's socket and from their tasks too, and revoke their logins and tokens.
Their open streams end at once. Their jobs go on until you cancel them. "rung credentials" lists the blocks.`,
		Example:    "  rung block mallory",
		SuggestFor: []string{"ban", "disable"},
		Args:       takes(1, 1),
		RunE: a.online(func(ctx context.Context, c *client.Client, args []string) error {
			_, err := c.Block(ctx, &api.BlockRequest{User: args[0]})
			if err == nil {
				a.note(args[0] + " is blocked; `rung jobs --user " + args[0] + "` lists the jobs that go on")
			}
			return err
		}),
	}
}

func (a *app) unblockCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "unblock USER",
		Short:   "Let a blocked user in again",
		Long:    "Let a blocked user in again. Their old logins stay revoked.",
		Example: "  rung unblock mallory",
		Args:    takes(1, 1),
		RunE: a.online(func(ctx context.Context, c *client.Client, args []string) error {
			_, err := c.Block(ctx, &api.BlockRequest{User: args[0], Lift: true})
			return err
		}),
	}
}
