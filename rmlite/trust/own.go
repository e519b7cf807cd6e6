package trust

import (
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/store"
)

// maxOwn bounds the tokens and logins that one user can make the RM keep.
const maxOwn = 100

// AddOwnToken lists a login token that a user has asked for with their account on the RM's host.
func (l *Ledger) AddOwnToken(id, user string, account *api.Account, request *api.CreateTokenRequest, now time.Time) (*api.Credential, []store.Op, error) {
	if !account.GetKnown() {
		return nil, nil, errs.Denied.Errorf("the RM's host has no account named %s; ask an admin for a token", user)
	}
	request = &api.CreateTokenRequest{Role: api.Role_ROLE_USER, User: user, Uses: 1, Ttl: request.GetTtl()}
	if err := checkToken(request); err != nil {
		return nil, nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	var ops []store.Op
	live := 0
	for _, e := range l.entries {
		switch {
		case !e.Own || e.Name != user:
		case e.Revoked != "" || expired(e.Credential, now) || e.Token && e.UsesLeft == 0:
			ops = append(ops, l.drop(e))
		default:
			live++
		}
	}
	if live >= maxOwn {
		return nil, ops, errs.Exhausted.Errorf("%s has made %d logins and unused tokens, the most allowed; "+
			"use `rung logout` on some hosts, or ask an admin for `rung revoke --user %[1]s`", user, live)
	}
	token := newToken(id, request, user, now)
	token.Own, token.Uid = true, account.Uid
	return token, append(ops, l.put(token)), nil
}

// CheckAccount refuses to renew a login that its user made with an account that is gone.
func CheckAccount(login *api.Credential, account *api.Account) error {
	if account.GetKnown() && account.GetUid() == login.Uid {
		return nil
	}
	return errs.Denied.Errorf("this login is not renewed, since the account %s with which it was made is no longer on the RM's host; %s", login.Name, WayBack)
}
