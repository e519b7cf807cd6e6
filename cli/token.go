package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/pki"
	"github.com/rung/rung/internal/plural"
)

type credentialJSON struct {
	ID        string   `json:"id"`
	Kind      string   `json:"kind"`
	Role      string   `json:"role"`
	Name      string   `json:"name"`
	MadeBy    string   `json:"made_by"`
	MadeAt    timeJSON `json:"made_at"`
	ExpiresAt timeJSON `json:"expires_at"`
	UsesLeft  uint32   `json:"uses_left,omitempty"`
	Revoked   string   `json:"revoked,omitempty"`
	Token     string   `json:"token,omitempty"`
}

func credentialToJSON(c *api.Credential) credentialJSON {
	return credentialJSON{c.ShortID(), kindOfCredential(c), c.Role.Word(), c.Name, c.MadeBy, timeToJSON(c.MadeAt), timeToJSON(c.ExpiresAt), c.UsesLeft, c.Revoked, ""}
}

func kindOfCredential(c *api.Credential) string {
	switch {
	case c.Token:
		return "token"
	case c.Block:
		return "block"
	}
	return "certificate"
}

func (a *app) tokenCommand() *cobra.Command {
	request := &api.CreateTokenRequest{Ttl: durationpb.New(time.Hour)}
	var admin, me bool
	command := &cobra.Command{
		Use:   "token",
		Short: "Make a token with which a node joins or a person logs in",
		Long: `Make a token for "rungd join" or "rungd agent --join", or with --user for "rung login". The token alone is
printed. It holds the RMs' addresses and pins the cluster's certificate authority. Keep it as you would a password.

Only an admin may make one, but for --me, which anyone with an account on the RM's host may run there.`,
		Example: "  rung token\n  rung token --uses 200 --ttl 4h\n  rung token --user alice\n  rung token --user bob --admin\n  ssh rm1 rung token --me | rung login -",
		Args:    takes(0, 0),
		PreRun: func(*cobra.Command, []string) {
			if me { // A saved login, as in a shared home, would lead past the socket.
				a.addr = cmp.Or(a.addr, os.Getenv("RUNG_ADDR"), api.DefaultSocket)
			}
		},
	}
	command.RunE = a.online(func(ctx context.Context, c *client.Client, _ []string) error {
		create, use := c.CreateToken, "rung login TOKEN"
		switch {
		case me:
			create = c.CreateOwnToken
		case request.User == "" && (admin || command.Flags().Changed("user")):
			return misuse("a login needs a name; give --user NAME")
		case request.User == "":
			request.Role, use = api.Role_ROLE_NODE, "rungd join --dir DIR TOKEN"
		case admin:
			request.Role = api.Role_ROLE_ADMIN
		default:
			request.Role = api.Role_ROLE_USER
		}
		reply, err := create(ctx, request)
		if status.Code(err) == codes.PermissionDenied && !me {
			return fmt.Errorf("%w. For a login of your own, run `rung token --me` on the RM's host", err)
		} else if err != nil {
			return err
		}
		if a.json {
			shown := credentialToJSON(reply.Credential)
			shown.Token = reply.Token
			return writeJSON(a.out, shown)
		}
		a.line(reply.Token)
		a.note(fmt.Sprintf("token %s is good for %s within %s; on a host that reaches %s, run `%s`", reply.Credential.ShortID(),
			plural.Count(request.Uses, "use"), brief(request.Ttl.AsDuration()), strings.Join(reply.Addresses, " or "), use))
		return nil
	})
	flags := command.Flags()
	flags.StringVar(&request.User, "user", "", "make a login token for the user `NAME`")
	flags.BoolVar(&admin, "admin", false, "make that user's login an admin's")
	flags.Uint32Var(&request.Uses, "uses", 1, "let it be used `N` times")
	flags.BoolVar(&me, "me", false, "make a login token for your own account on the RM's host")
	for _, other := range []string{"user", "admin", "uses"} {
		command.MarkFlagsMutuallyExclusive("me", other)
	}
	durationFlag(flags, &request.Ttl, "ttl", "let it be used for this `long` (default 1h)")
	return a.withJSON(command)
}

func (a *app) credentialsCommand() *cobra.Command {
	return a.withJSON(&cobra.Command{
		Use:        "credentials",
		Short:      "List the certificates and the tokens that are not used up",
		Example:    "  rung credentials",
		SuggestFor: []string{"tokens", "certificates", "logins", "users"},
		Args:       takes(0, 0),
		RunE: a.online(func(ctx context.Context, c *client.Client, _ []string) error {
			var all []*api.Credential
			for after, more := "", true; more; more = after != "" {
				page, err := c.ListCredentials(ctx, &api.ListCredentialsRequest{After: after})
				if err != nil {
					return err
				}
				all, after = append(all, page.Credentials...), page.Next
			}
			return a.showCredentials(all)
		}),
	})
}

func (a *app) showCredentials(all []*api.Credential) error {
	slices.SortFunc(all, func(x, y *api.Credential) int {
		return cmp.Or(cmp.Compare(y.Role, x.Role), cmp.Compare(x.Name, y.Name), x.MadeAt.AsTime().Compare(y.MadeAt.AsTime()))
	})
	if a.json {
		return writeJSON(a.out, mapped(all, credentialToJSON))
	}
	t := a.table("ID", "KIND", "ROLE", "NAME", "MADE BY", "EXPIRES", "NOTE")
	for _, c := range all {
		note, expires := "", c.ExpiresAt.AsTime().Local().Format("2006-01-02 15:04")
		if c.Block {
			expires = "never"
		} else if c.Revoked != "" {
			note = "revoked " + c.Revoked
		} else if c.Token {
			note = plural.Count(c.UsesLeft, "use") + " left"
		}
		t.row(c.ShortID(), kindOfCredential(c), c.Role.Word(), c.Name, c.MadeBy, expires, note)
	}
	t.flush()
	return nil
}

func (a *app) revokeCommand() *cobra.Command {
	var node, user string
	command := &cobra.Command{
		Use:   "revoke ID | --node NAME | --user NAME",
		Short: "Revoke certificates and tokens",
		Long: `Revoke one certificate or token from "rung credentials", a node's certificate, or all of a user's logins with
the unused tokens made for or by them. Their open streams end at once. A user's jobs go on, and so does the access of
an account on the RM's own host, which can make a new login: "rung block" ends that too.`,
		Example: "  rung revoke --user alice\n  rung revoke --node node7\n  rung revoke 3f9c01ab77de",
		Args:    takes(0, 1),
	}
	command.RunE = a.online(func(ctx context.Context, c *client.Client, args []string) error {
		request := &api.RevokeRequest{}
		switch id := strings.Join(args, ""); {
		case id != "" && node+user == "":
			request.Target = &api.RevokeRequest_Id{Id: id}
		case node != "" && id+user == "":
			request.Target = &api.RevokeRequest_Node{Node: node}
		case user != "" && id+node == "":
			request.Target = &api.RevokeRequest_User{User: user}
		default:
			return misuse("give one of an ID, --node NAME and --user NAME")
		}
		if strings.HasPrefix(request.GetId(), pki.TokenPrefix) {
			// The RM logs what it is asked, so it gets the id and never the token.
			token, err := pki.ParseToken(request.GetId())
			if err != nil {
				return err
			}
			request.Target = &api.RevokeRequest_Id{Id: token.ID()}
		}
		reply, err := c.Revoke(ctx, request)
		if err != nil {
			return err
		}
		return a.showCredentials(reply.Credentials)
	})
	command.Flags().StringVar(&node, "node", "", "revoke the node `NAME`")
	command.Flags().StringVar(&user, "user", "", "revoke the user `NAME`")
	return a.withJSON(command)
}
