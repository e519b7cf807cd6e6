// Package issuer gives out join tokens and certificates, and takes them back.
//
// Package trust decides. The Issuer changes its ledger within steps of the loop, which keeps the commits in the order
// of the changes. The Authority holds the key that signs.
package issuer

import (
	"cmp"
	"context"
	"crypto"
	"crypto/rand"
	"log/slog"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/pki"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/links"
	"github.com/rung/rung/rmlite/loop"
	"github.com/rung/rung/rmlite/people"
	"github.com/rung/rung/rmlite/store"
	"github.com/rung/rung/rmlite/trust"
)

// Issuer lasts one term. Set every field.
type Issuer struct {
	Loop      *loop.Loop
	Ledger    *trust.Ledger
	Authority *Authority
	People    *people.Directory
	// Terms returns those now in force.
	Terms func() trust.Terms
	// Addresses lists where other hosts reach the RMs.
	Addresses func(context.Context) ([]string, error)
	Log       *slog.Logger
}

const credentialsPage = 5000

// CreateToken makes a join token. The RM keeps only its hash.
func (i *Issuer) CreateToken(ctx context.Context, who auth.Caller, request *api.CreateTokenRequest) (*api.CreateTokenReply, error) {
	return i.newToken(ctx, request.Role == api.Role_ROLE_NODE, func(id string, now time.Time) (*api.Credential, []store.Op, error) {
		return i.Ledger.AddToken(id, request, who.Name, now)
	})
}

// CreateOwnToken makes a login token for a user whom the kernel has vouched for.
func (i *Issuer) CreateOwnToken(ctx context.Context, user string, request *api.CreateTokenRequest) (*api.CreateTokenReply, error) {
	account, err := i.People.Account(ctx, user)
	if err != nil {
		return nil, err
	}
	return i.newToken(ctx, false, func(id string, now time.Time) (*api.Credential, []store.Op, error) {
		return i.Ledger.AddOwnToken(id, user, account, request, now)
	})
}

func (i *Issuer) newToken(
	ctx context.Context, forNodes bool, list func(id string, now time.Time) (*api.Credential, []store.Op, error),
) (*api.CreateTokenReply, error) {
	addresses, err := i.Addresses(ctx)
	if err != nil {
		return nil, err
	}
	reply := &api.CreateTokenReply{Addresses: addresses}
	if len(reply.Addresses) == 0 {
		return nil, errs.Precondition.New(
			"the RM serves only its unix socket, where nobody needs a token; restart it with --listen HOST:PORT, or `listen:` in its configuration")
	}
	token := pki.Token{
		Pin: pki.PinOf(i.Authority.signer.Load().Certificate.Raw), Node: forNodes, Addresses: strings.Join(reply.Addresses, ","),
	}
	rand.Read(token.Secret[:])
	reply.Token = token.Text()
	return reply, i.Loop.DoAndWrite(func(_ *cluster.Cluster, now time.Time) (ops []store.Op, err error) {
		reply.Credential, ops, err = list(token.ID(), now)
		return ops, err
	})
}

// List returns a page of tokens and certificates.
func (i *Issuer) List(request *api.ListCredentialsRequest) *api.CredentialList {
	return i.Ledger.List(request.After, credentialsPage, time.Now())
}

// Revoke withdraws certificates and tokens, and so ends their holders' streams.
func (i *Issuer) Revoke(who auth.Caller, request *api.RevokeRequest) (*api.CredentialList, error) {
	reply := &api.CredentialList{}
	return reply, i.Loop.DoAndWrite(func(*cluster.Cluster, time.Time) (ops []store.Op, err error) {
		reply.Credentials, ops, err = i.Ledger.Revoke(request, "by "+who.Name)
		return ops, err
	})
}

// Block shuts a user out, or lets them in again.
func (i *Issuer) Block(who auth.Caller, request *api.BlockRequest) error {
	return i.Loop.DoAndWrite(func(_ *cluster.Cluster, now time.Time) ([]store.Op, error) {
		if request.Lift {
			return i.Ledger.Unblock(request.User), nil
		}
		return i.Ledger.Block(request.User, who.Name, now)
	})
}

// RevokeForgotten is part of the step that forgets a node, which must commit the records.
func (i *Issuer) RevokeForgotten(node, by string) []store.Op {
	// A node that links by the RM's socket has no certificate.
	_, ops, _ := i.Ledger.Revoke(&api.RevokeRequest{Target: &api.RevokeRequest_Node{Node: node}}, "when "+by+" forgot the node")
	return ops
}

// Join certifies the key of whoever has a token. origin says where they call from.
func (i *Issuer) Join(request *api.JoinRequest, origin string) (*api.Issued, error) {
	key, id, err := pki.ParseRequest(request.Request)
	if err != nil {
		return nil, errs.Invalid.Errorf("the request for a certificate cannot be used: %v", err)
	}
	if request.Node != "" && !api.IsNodeName(request.Node) {
		return nil, links.BadNodeName(request.Node)
	}
	applicant := trust.Applicant{Token: pki.ID(request.Secret), Key: id, Node: request.Node}
	if err := i.Ledger.Admits(applicant, time.Now()); err != nil {
		return nil, err
	}
	var joined *api.Credential
	var ops []store.Op
	if err := i.Loop.DoAndWrite(func(c *cluster.Cluster, now time.Time) (_ []store.Op, err error) {
		applicant.Presence = presence(c, request.Node, now)
		joined, ops, err = i.Ledger.Join(applicant, i.Terms(), now)
		return ops, err
	}); err != nil {
		return nil, err
	}
	if len(ops) > 0 {
		i.Log.Info("joined", "role", joined.Role.Word(), "name", joined.Name, "credential", joined.ShortID(),
			"token", applicant.Token[:api.ShortIDLength], "from", origin)
	}
	return i.issue(key, joined)
}

func presence(c *cluster.Cluster, name string, now time.Time) trust.Presence {
	switch detail, err := c.Node(name, now); {
	case err != nil:
		return trust.Unknown
	case detail.Node.Connected:
		return trust.Linked
	case detail.Node.State == api.NodeState_NODE_STATE_LOST:
		return trust.Lost
	default:
		return trust.Away
	}
}

func (i *Issuer) issue(key crypto.PublicKey, to *api.Credential) (*api.Issued, error) {
	signer := i.Authority.signer.Load()
	certificate, err := signer.Issue(key, to.Role.Word(), to.Name, time.Now(), to.ExpiresAt.AsTime())
	return &api.Issued{Certificate: certificate, Authority: signer.Certificate.Raw}, err
}

// Renew extends the life of a key, which the caller has shown to be its own.
func (i *Issuer) Renew(ctx context.Context, id string, key crypto.PublicKey) (*api.Issued, error) {
	if held, _, err := i.Ledger.Holder(id, time.Now()); err == nil && held.Own {
		account, err := i.People.Account(ctx, held.Name)
		if err := cmp.Or(err, trust.CheckAccount(held, account)); err != nil {
			return nil, err
		}
	}
	var renewed *api.Credential
	if err := i.Loop.DoAndWrite(func(_ *cluster.Cluster, now time.Time) (ops []store.Op, err error) {
		renewed, ops, err = i.Ledger.Renew(id, i.Terms().Lifetime, now)
		return ops, err
	}); err != nil {
		return nil, err
	}
	return i.issue(key, renewed)
}

// Logout revokes the caller's own key.
func (i *Issuer) Logout(id string) error {
	return i.Loop.DoAndWrite(func(*cluster.Cluster, time.Time) ([]store.Op, error) {
		_, ops, err := i.Ledger.Revoke(&api.RevokeRequest{Target: &api.RevokeRequest_Id{Id: id}}, "by `rung logout`")
		return ops, err
	})
}
