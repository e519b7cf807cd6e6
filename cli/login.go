package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rung/rung/internal/credential"
	"github.com/rung/rung/internal/rmconn"
)

// loginPatience covers a failover.
const loginPatience = 5 * time.Second

func (a *app) loginCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "login [TOKEN]",
		Short: "Get a certificate, to use a cluster from this host",
		Long: `Get a certificate with a token from "rung token --me" on the RM's host, or from an admin. It is saved with the
RMs' addresses in ~/.config/rung/login.json, or in $RUNG_LOGIN, and renews itself as you use it. It is safe to repeat.

TOKEN may be a file, or - for standard input. Without it, $` + credential.TokenVariable + ` serves.`,
		Example: "  rung login token.txt\n  ssh rm1 rung token --me | rung login -",
		Args:    takes(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			token, err := credential.FindToken(strings.Join(args, ""))
			if err != nil {
				return err
			}
			path, err := credential.LoginFile()
			if err != nil {
				return err
			}
			login, err := credential.Join(command.Context(), path, credential.Request{Token: token, Addresses: a.tcpAddr(), Patience: loginPatience})
			if err != nil {
				return err
			}
			a.note(fmt.Sprintf("logged in to %s as %s %s", login.Addresses, login.Role(), login.Name()))
			if addr := os.Getenv("RUNG_ADDR"); addr != "" && !rmconn.AnyTCP(addr) {
				a.note("RUNG_ADDR names a socket, where your account counts and no login does; unset it to use this login")
			}
			return nil
		},
	}
}

// tcpAddr is --addr, unless that is only a socket, where certificates count for nothing.
func (a *app) tcpAddr() string {
	if rmconn.AnyTCP(a.addr) {
		return a.addr
	}
	return ""
}

func (a *app) logoutCommand() *cobra.Command {
	var force bool
	command := &cobra.Command{
		Use:     "logout",
		Short:   "Revoke and remove the saved login",
		Example: "  rung logout",
		Args:    takes(0, 0),
		RunE: func(command *cobra.Command, _ []string) error {
			path, err := credential.LoginFile()
			if err != nil {
				return err
			}
			login, err := credential.Load(path)
			if err != nil {
				return err
			} else if login == nil {
				a.note("you are not logged in")
				return nil
			}
			if err := login.Logout(command.Context(), cmp.Or(a.tcpAddr(), login.Addresses), loginPatience); err != nil {
				if !force {
					return errors.New(err.Error() + "; --force removes the login without revoking it")
				}
				a.note("the certificate is not revoked: " + err.Error())
			}
			return credential.Remove(command.Context(), path)
		},
	}
	command.Flags().BoolVar(&force, "force", false, "remove the login even if no RM answers")
	return command
}
