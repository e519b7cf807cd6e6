package trust

import (
	"regexp"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/store"
)

// The bounds on a token.
const (
	MaxUses = 100_000
	MaxTTL  = 30 * 24 * time.Hour
)

var userName = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9._@-]{0,63}$`)

// IsSharedAccount reports whether tasks run under an account by default.
func IsSharedAccount(name string) bool { return name == "rung-task" || name == "nobody" }

func checkToken(request *api.CreateTokenRequest) error {
	person := request.Role == api.Role_ROLE_USER || request.Role == api.Role_ROLE_ADMIN
	switch ttl := request.Ttl.AsDuration(); {
	case !person && (request.Role != api.Role_ROLE_NODE || request.User != ""):
		return errs.Invalid.New("a token is for nodes, or for one user or admin by name")
	case person && !userName.MatchString(request.User):
		return errs.Invalid.Errorf("%.70q cannot be a user's name; use up to 64 letters, digits, dots, @, - and _", request.User)
	case IsSharedAccount(request.User):
		return errs.Invalid.Errorf("%s is the account that tasks share, and is never a user; choose another name", request.User)
	case request.Uses < 1 || request.Uses > MaxUses:
		return errs.Invalid.Errorf("a token has from 1 to %d uses", MaxUses)
	case ttl < time.Second || ttl > MaxTTL:
		return errs.Invalid.Errorf("a token lasts from 1s to %d days", MaxTTL/(24*time.Hour))
	}
	return nil
}

// AddToken lists a token that an admin has asked for.
func (l *Ledger) AddToken(id string, request *api.CreateTokenRequest, by string, now time.Time) (*api.Credential, []store.Op, error) {
	if err := checkToken(request); err != nil {
		return nil, nil, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.checkBlock(request.User); err != nil {
		return nil, nil, err
	}
	token := newToken(id, request, by, now)
	return token, append(l.prune(now), l.put(token)), nil
}

func newToken(id string, request *api.CreateTokenRequest, by string, now time.Time) *api.Credential {
	return &api.Credential{
		Id: id, Token: true, Role: request.Role, Name: request.User, UsesLeft: request.Uses,
		MadeBy: by, MadeAt: timestamppb.New(now), ExpiresAt: timestamppb.New(now.Add(request.Ttl.AsDuration())),
	}
}

// Presence is what the cluster knows of the node whose name is asked for.
type Presence int

// A node is Away between the end of its link and being declared lost.
const (
	Unknown Presence = iota
	Linked
	Away
	Lost
)

// Applicant is a key that comes with a token.
type Applicant struct {
	Token, Key string
	// Node is empty for a login.
	Node     string
	Presence Presence
}

// Terms are the settings that bear on a join.
type Terms struct{ Lifetime, NodeExpiry time.Duration }

// Join lists an applicant's key, and spends one use of its token. A key that has joined already spends none.
func (l *Ledger) Join(a Applicant, terms Terms, now time.Time) (*api.Credential, []store.Op, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if known := l.entries[a.Key]; known != nil {
		if _, err := l.holder(a.Key, now); err != nil || isNodeKey(known.Credential) != (a.Node != "") || (a.Node != "" && a.Node != known.Name) {
			return nil, nil, errs.Precondition.New("this host's key was revoked, has lapsed or joined under another name; try again, which makes a new one")
		}
		return known.Credential, nil, nil
	}
	token, err := l.usable(a.Token, a.Node, now)
	if err != nil {
		return nil, nil, err
	}
	joined := &api.Credential{
		Id: a.Key, Role: token.Role, Name: token.Name + a.Node, Own: token.Own, Uid: token.Uid,
		MadeBy: token.MadeBy, MadeAt: timestamppb.New(now), ExpiresAt: timestamppb.New(now.Add(terms.Lifetime)),
	}
	var ops []store.Op
	if a.Node != "" {
		if !l.nameIsFree(a, terms, now) {
			return nil, nil, errs.AlreadyExists.Errorf("another host is node %q; give this one another --name. "+
				"If it replaces that host, wait until that is lost, or have an admin run `rung revoke --node %[1]s`", a.Node)
		}
		if before := l.entries[l.nodes[a.Node]]; before != nil {
			ops = append(ops, l.amend(before, func(c *api.Credential) { c.Revoked = "when another host joined under its name" }))
		}
	}
	return joined, append(ops, l.amend(token, func(c *api.Credential) { c.UsesLeft-- }), l.put(joined)), nil
}

// Admits is a first look at an applicant, which spares the RM any further work for one that has no business here.
func (l *Ledger) Admits(a Applicant, now time.Time) (err error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.entries[a.Key] == nil {
		_, err = l.usable(a.Token, a.Node, now)
	}
	return err
}

func (l *Ledger) usable(id, node string, now time.Time) (*entry, error) {
	var why string
	switch token := l.entries[id]; {
	case token == nil || !token.Token:
		why = "is not one of this cluster's, expired long ago or is from before a restore"
	case token.Revoked != "":
		why = "was revoked " + token.Revoked
	case token.UsesLeft == 0:
		why = "has been used up"
	case expired(token.Credential, now):
		why = "expired at " + token.ExpiresAt.AsTime().Format(time.RFC3339)
	case (token.Role == api.Role_ROLE_NODE) != (node != ""):
		why = "is for the role " + token.Role.Word()
	default:
		return token, nil
	}
	return nil, errs.Unauthenticated.Errorf("the token %s; an admin makes another with `rung token`", why)
}

func (l *Ledger) nameIsFree(a Applicant, terms Terms, now time.Time) bool {
	if holder := l.entries[l.nodes[a.Node]]; holder != nil {
		// One that has only just joined has had no time to link.
		hadTime := now.Sub(holder.MadeAt.AsTime()) > terms.NodeExpiry
		return (a.Presence == Lost && hadTime) || (a.Presence == Unknown && expired(holder.Credential, now))
	}
	if a.Presence != Away {
		return a.Presence != Linked
	}
	// It is one that links by the RM's own socket, unless it is away because it was revoked.
	for _, e := range l.entries {
		if isNodeKey(e.Credential) && e.Name == a.Node {
			return true
		}
	}
	return false
}

// Renew extends a key's life. It stores nothing if that would gain little, so that repeating it costs no commit.
func (l *Ledger) Renew(key string, lifetime time.Duration, now time.Time) (*api.Credential, []store.Op, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e, err := l.holder(key, now)
	if err != nil {
		return nil, nil, err
	}
	expires := now.Add(lifetime)
	if expires.Sub(e.ExpiresAt.AsTime()).Abs() < lifetime/10 {
		return e.Credential, nil, nil
	}
	op := l.amend(e, func(c *api.Credential) { c.ExpiresAt = timestamppb.New(expires) })
	return e.Credential, append(l.prune(now), op), nil
}
