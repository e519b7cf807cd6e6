package rmlite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/pki"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
	"github.com/rung/rung/rmlite/trust"
)

// signer is the cluster's certificate authority, and the TLS that this RM serves under it.
type signer struct {
	*pki.Authority
	security credentials.TransportCredentials
}

func newSigner(stored []byte) (*signer, error) {
	authority, err := pki.ParseAuthority(stored)
	if err != nil {
		return nil, fmt.Errorf("%w: its certificate authority cannot be read: %w", store.ErrDamaged, err)
	}
	own, err := authority.IssueRM()
	if err != nil {
		return nil, err
	}
	config := pki.ServerConfig(own)
	config.GetConfigForClient = awaitTurn
	return &signer{authority, credentials.NewTLS(config)}, nil
}

// loadTrust begins a term with what the store holds. The first term of a cluster makes its authority.
func (rm *RM) loadTrust(ctx context.Context, st *store.Store) (*trust.Ledger, error) {
	stored, err := st.Get(ctx, trust.AuthorityKey)
	if err == nil && stored == nil {
		stored, err = rm.foundCluster(ctx, st)
	}
	if err != nil {
		return nil, err
	}
	signer, err := newSigner(stored)
	if err != nil {
		return nil, err
	}
	rm.signer.Store(signer)
	var all []*api.Credential
	var damage error
	err = st.Scan(ctx, store.Range{Prefix: trust.Prefix}, func(key string, value []byte) bool {
		all = append(all, &api.Credential{})
		damage = record.Decode(key, value, all[len(all)-1])
		return damage == nil
	})
	return trust.NewLedger(all...), cmp.Or(err, damage)
}

// foundCluster makes the authority of a new cluster, unless this RM's jobs would be left behind for it.
func (rm *RM) foundCluster(ctx context.Context, st *store.Store) (authority []byte, err error) {
	if _, err := os.Stat(rm.storeFile()); err == nil && rm.backing.shared {
		return nil, fmt.Errorf("etcd holds no cluster, and %s does; move that one to etcd with `rung backup` and `rungd restore`, or move %[1]s aside to begin a new one", rm.dir)
	}
	if authority, err = pki.NewAuthority(time.Now()); err != nil {
		return nil, err
	}
	return authority, st.Commit(ctx, []store.Op{{Key: trust.AuthorityKey, Value: authority}})
}

// findSigner lets an RM that has never led serve TLS. Callers that come together share one look at the store.
func (rm *RM) findSigner() (*signer, error) {
	if s := rm.signer.Load(); s != nil {
		return s, nil
	}
	_, err, _ := rm.findingSigner.Do("", func() (any, error) { return nil, rm.peekSigner() })
	return rm.signer.Load(), err
}

func (rm *RM) peekSigner() error {
	stored, err := rm.peek(context.Background(), trust.AuthorityKey)
	if err != nil {
		return err
	} else if stored == nil {
		return errors.New("no RM has led yet, so the cluster has no certificate authority")
	}
	signer, err := newSigner(stored)
	if err == nil {
		rm.signer.CompareAndSwap(nil, signer)
	}
	return err
}
