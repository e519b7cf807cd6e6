package trust

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/store"
)

// Revoke withdraws the credentials that a request names, and returns them. why completes "it was revoked".
func (l *Ledger) Revoke(request *api.RevokeRequest, why string) (revoked []*api.Credential, ops []store.Op, err error) {
	if id := request.GetId(); request.GetNode()+request.GetUser() == "" && len(id) < api.ShortIDLength {
		return nil, nil, errs.Invalid.Errorf("name a node, a user, or an id of %d characters from `rung credentials`", api.ShortIDLength)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, e := range l.entries {
		if !names(request, e.Credential) {
			continue
		}
		if e.Revoked == "" {
			ops = append(ops, l.amend(e, func(c *api.Credential) { c.Revoked = why }))
		}
		revoked = append(revoked, e.Credential)
	}
	if len(revoked) == 0 {
		return nil, nil, errs.NotFound.Errorf("there is no certificate or token of %.70q; `rung credentials` lists them",
			request.GetNode()+request.GetUser()+request.GetId())
	}
	slices.SortFunc(revoked, func(a, b *api.Credential) int { return cmp.Compare(a.Id, b.Id) })
	return revoked, ops, nil
}

func names(request *api.RevokeRequest, c *api.Credential) bool {
	switch user := request.GetUser(); {
	case c.Block:
		return false
	case request.GetNode() != "":
		return isNodeKey(c) && c.Name == request.GetNode()
	case user != "" && c.Token:
		return c.UsesLeft > 0 && (c.Name == user || c.MadeBy == user)
	case user != "":
		return !isNodeKey(c) && c.Name == user
	default:
		return strings.HasPrefix(c.Id, strings.ToLower(request.GetId()))
	}
}
