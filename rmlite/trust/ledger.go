// Package trust decides who may join a cluster and whose certificate still counts. It does no I/O, and takes the time
// as an argument.
//
// A certificate counts only while the ledger lists its key. Renewal keeps the key, so one entry covers all of a
// holder's certificates.
package trust

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// Where trust is kept in the store.
const (
	AuthorityKey = "trust/authority"
	Prefix       = "trust/credential/"
)

// keepExpired is how long an entry outlasts its expiry, so that a refusal can say what happened.
const keepExpired = 7 * 24 * time.Hour

// Ledger lists the tokens and the certified keys. It is safe for concurrent use, but whoever changes it must
// store the ops in the order of the changes. The credentials that it returns are never changed.
type Ledger struct {
	mu      sync.RWMutex
	entries map[string]*entry
	// nodes gives each name's key, unless that is revoked.
	nodes map[string]string
	// welcome has the users who have called and are not blocked. These entries have no credential.
	welcome map[string]*entry
	pruned  time.Time
}

type entry struct {
	*api.Credential
	validity context.Context
	revoke   context.CancelFunc
}

func newEntry() *entry {
	e := &entry{}
	e.validity, e.revoke = context.WithCancel(context.Background())
	return e
}

// NewLedger returns a ledger of stored credentials.
func NewLedger(stored ...*api.Credential) *Ledger {
	l := &Ledger{entries: map[string]*entry{}, nodes: map[string]string{}, welcome: map[string]*entry{}}
	for _, c := range stored {
		l.put(c)
	}
	return l
}

func (l *Ledger) put(c *api.Credential) store.Op {
	e := l.entries[c.Id]
	if e == nil {
		e = newEntry()
		l.entries[c.Id] = e
	}
	e.Credential = c
	if c.Revoked != "" {
		l.withdraw(e)
	} else if isNodeKey(c) {
		l.nodes[c.Name] = c.Id
	}
	return record.Put(Prefix+c.Id, c)
}

func (l *Ledger) withdraw(e *entry) {
	e.revoke()
	if l.nodes[e.Name] == e.Id {
		delete(l.nodes, e.Name)
	}
}

// amend stores a changed copy.
func (l *Ledger) amend(e *entry, change func(*api.Credential)) store.Op {
	next := proto.CloneOf(e.Credential)
	change(next)
	return l.put(next)
}

func isNodeKey(c *api.Credential) bool { return !c.Token && c.Role == api.Role_ROLE_NODE }

func expired(c *api.Credential, now time.Time) bool {
	return !c.Block && now.After(c.ExpiresAt.AsTime())
}

// prune drops what expired long ago, at most once an hour.
func (l *Ledger) prune(now time.Time) (ops []store.Op) {
	if now.Sub(l.pruned) < time.Hour {
		return nil
	}
	l.pruned = now
	for _, e := range l.entries {
		if expired(e.Credential, now.Add(-keepExpired)) {
			ops = append(ops, l.drop(e))
		}
	}
	return ops
}

// Holder returns the credential of a key that counts, and a context that ends when it is revoked.
func (l *Ledger) Holder(key string, now time.Time) (*api.Credential, context.Context, error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	e, err := l.holder(key, now)
	if err != nil {
		return nil, nil, err
	}
	return e.Credential, e.validity, nil
}

// WayBack tells the holder of a certificate that does not count what to do.
const WayBack = "get a new token from an admin, and use `rung login` or `rungd join`"

func (l *Ledger) holder(key string, now time.Time) (*entry, error) {
	switch e := l.entries[key]; {
	case e == nil || e.Token:
		return nil, errs.Unauthenticated.New("the cluster has no record of this certificate, as after a restore from an older backup; " + WayBack)
	case e.Revoked != "":
		return nil, errs.Unauthenticated.Errorf("the certificate of %s %s was revoked %s; %s", e.Role.Word(), e.Name, e.Revoked, WayBack)
	case expired(e.Credential, now):
		return nil, Expired(e.ExpiresAt.AsTime())
	default:
		return e, nil
	}
}

// Expired refuses a certificate that was not renewed in time.
func Expired(at time.Time) error {
	return errs.Unauthenticated.Errorf("this certificate expired at %s; %s", at.Format(time.RFC3339), WayBack)
}

// List returns up to limit credentials that have not expired or been used up, by id.
func (l *Ledger) List(after string, limit int, now time.Time) *api.CredentialList {
	l.mu.RLock()
	defer l.mu.RUnlock()
	list := &api.CredentialList{}
	for _, id := range slices.Sorted(maps.Keys(l.entries)) {
		c := l.entries[id].Credential
		if id <= after || expired(c, now) || (c.Token && c.UsesLeft == 0) {
			continue
		}
		list.Credentials = append(list.Credentials, c)
		if len(list.Credentials) == limit {
			list.Next = id
			break
		}
	}
	return list
}
