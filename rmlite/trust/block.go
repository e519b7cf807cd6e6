package trust

import (
	"context"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/pki"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// BlockID is the id of the entry that shuts a user out.
func BlockID(user string) string { return pki.ID([]byte("block " + user)) }

// Block shuts a user out, and revokes their logins and tokens.
func (l *Ledger) Block(user, by string, now time.Time) ([]store.Op, error) {
	switch {
	case user == "" || len(user) > maxAccountName:
		return nil, errs.Invalid.New("name the user to block")
	case user == "root" || user == by:
		return nil, errs.Invalid.Errorf("%s cannot be blocked by %s, since no admin might be left to undo it", user, by)
	}
	// A user who has only the socket has nothing to revoke.
	_, ops, _ := l.Revoke(&api.RevokeRequest{Target: &api.RevokeRequest_User{User: user}}, "when "+by+" blocked the user")
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries[BlockID(user)] != nil {
		return ops, nil
	}
	if welcome := l.welcome[user]; welcome != nil {
		welcome.revoke()
		delete(l.welcome, user)
	}
	return append(ops, l.put(&api.Credential{
		Id: BlockID(user), Block: true, Role: api.Role_ROLE_USER, Name: user, MadeBy: by, MadeAt: timestamppb.New(now),
	})), nil
}

// maxAccountName is the longest name that Linux allows.
const maxAccountName = 256

// Unblock lets a user in again. Their old logins stay revoked.
func (l *Ledger) Unblock(user string) []store.Op {
	l.mu.Lock()
	defer l.mu.Unlock()
	if block := l.entries[BlockID(user)]; block != nil {
		return []store.Op{l.drop(block)}
	}
	return nil
}

func (l *Ledger) drop(e *entry) store.Op {
	l.withdraw(e)
	delete(l.entries, e.Id)
	return record.Delete(Prefix + e.Id)
}

// Welcome refuses a user who is blocked. For any other it returns a context that ends when they are.
func (l *Ledger) Welcome(user string) (context.Context, error) {
	l.mu.RLock()
	welcome := l.welcome[user]
	l.mu.RUnlock()
	if welcome != nil {
		return welcome.validity, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.checkBlock(user); err != nil {
		return nil, err
	}
	if l.welcome[user] == nil {
		l.welcome[user] = newEntry()
	}
	return l.welcome[user].validity, nil
}

func (l *Ledger) checkBlock(user string) error {
	if block := l.entries[BlockID(user)]; block != nil {
		return errs.Denied.Errorf("%s was blocked from this cluster by %s; an admin can undo that with `rung unblock %[1]s`", user, block.MadeBy)
	}
	return nil
}
