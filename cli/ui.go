package cli

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/cli/console"
	"github.com/rung/rung/client"
	"github.com/rung/rung/client/page"
	"github.com/rung/rung/dashboard"
	yarnapp "github.com/rung/rung/yarn/app"
)

func (a *app) uiCommand() *cobra.Command {
	var port uint16
	command := &cobra.Command{
		Use:   "ui",
		Short: "Serve the dashboard to your browser",
		Long: `Serve the dashboard on this host's loopback until Ctrl-C, with your own rights. It prints a link that lets one
browser in, once. Press Enter for another.`,
		Example:    "  rung ui\n  ssh -t -L 8050:127.0.0.1:8050 head-node rung ui --port 8050",
		SuggestFor: []string{"dashboard", "web"},
		Args:       takes(0, 0),
		RunE: a.online(func(ctx context.Context, c *client.Client, _ []string) error {
			collectSeldom()
			overview, err := c.GetOverview(ctx, &emptypb.Empty{})
			if err != nil {
				return err
			}
			listener, err := page.Listen(int(port))
			if err != nil {
				return fmt.Errorf("%w; give another --port, or none", err)
			}
			a.note(fmt.Sprintf("the dashboard acts as %s until Ctrl-C. The link works once, within %.0f minutes; press Enter for another.",
				overview.User, dashboard.LinkLife.Minutes()))
			pages := dashboard.New(c, overview.User, yarnapp.CheckRetry)
			go a.offerLinks(pages, listener.Addr())
			return (&http.Server{Handler: pages, ReadTimeout: 10 * time.Second, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10}).Serve(listener)
		}),
	}
	command.Flags().Uint16Var(&port, "port", 0, "listen on port `N` (default a free one)")
	return command
}

// offerLinks starts no browser, since other users could read the link from its command line.
func (a *app) offerLinks(pages *dashboard.Server, address net.Addr) {
	signal.Ignore(syscall.SIGTTIN) // In the background, reading the terminal must not stop the server.
	for lines, asked := bufio.NewScanner(console.Stdin{}), true; asked; asked = lines.Scan() {
		_, _ = fmt.Fprintf(os.Stdout, "http://%s%s\n", address, pages.NewLink())
	}
}
