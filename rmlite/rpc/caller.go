package rpc

import (
	"context"
	"io"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/trust"
)

// caller is who made a call, and over what.
type caller struct {
	auth.Caller
	// remote is set over TCP.
	remote *remotePeer
	// validity, if set, ends when the caller's certificate is revoked or its user is blocked. conn must then be closed.
	validity context.Context
	conn     io.Closer
}

func firstValue(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[0]
	}
	return ""
}

// identify finds who is calling. parts is nil on a standby.
func (s *server) identify(ctx context.Context, parts *Parts, rule rule) (who caller, err error) {
	from, _ := peer.FromContext(ctx)
	switch end := from.AuthInfo.(type) {
	case localPeer:
		who, err = end.caller(parts)
	case *remotePeer:
		who, err = end.caller(ctx, s.Authority, parts)
	default:
		err = errs.Unauthenticated.New("the connection does not say who is calling")
	}
	if err != nil {
		return caller{}, err
	}
	// A node's agent passes on its tasks' calls. A token takes the place of the connection's own rights.
	if tokens := metadata.ValueFromIncomingContext(ctx, api.TokenKey); len(tokens) > 0 {
		if parts == nil {
			return caller{}, errs.Unavailable.New("this RM is a standby")
		}
		if who.Caller, err = parts.Jobs.Redeem(tokens[0]); err == nil {
			_, err = parts.Issuer.Ledger.Welcome(who.Name)
		}
		return who, err
	}
	if who.Roles == auth.User {
		err = s.promote(ctx, parts, &who, rule)
	}
	return who, err
}

// promote makes an admin of a user whom the configuration lists as one. While the name service is down, such a user
// can still do what any user can.
func (s *server) promote(ctx context.Context, parts *Parts, who *caller, rule rule) error {
	admin, err := s.IsAdmin(ctx, who.Name)
	if admin {
		who.Roles |= auth.Admin
	}
	switch {
	case rule.roles != auth.Admin:
		return nil
	case admin && parts == nil:
		// A standby has no ledger, and looks for a block only when it matters.
		ledger, err := s.Authority.LedgerOf(ctx, trust.BlockID(who.Name))
		if err == nil {
			_, err = ledger.Welcome(who.Name)
		}
		return err
	}
	return err
}
