// Package master serves YARN's master and container protocols to an application's master, and turns its calls into
// Rung's own. It runs beside the master: in the master's task as a sidecar, or in the gateway for an unmanaged master.
// It therefore lasts as long as the master does, and hides restarts of agents and RMs from it.
package master

import (
	"context"
	"crypto/rand"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/yarn/hadooppb"
	"github.com/rung/rung/yarn/ids"
	"github.com/rung/rung/yarn/rpc"
)

// The kinds of token, as Hadoop's clients select them.
const (
	masterTokenKind    = "YARN_AM_RM_TOKEN"
	nodeTokenKind      = "NMToken"
	containerTokenKind = "ContainerToken"
)

// A Host serves any number of masters on one loopback port, each to its own tokens only.
type Host struct {
	port int32

	mu sync.Mutex
	// holders has each token that opens a connection, by its identifier.
	holders map[string]holder
	masters map[ids.Application]*hadooppb.Token
}

// A holder is whom a token stands for.
type holder struct {
	attempt *attempt
	// node is the address of the one node on which the token acts. It is empty in the master's own token.
	node     string
	password []byte
}

// NewHost returns a host whose server listens on a port of 127.0.0.1.
func NewHost(port int) *Host {
	return &Host{port: int32(port), holders: map[string]holder{}, masters: map[ids.Application]*hadooppb.Token{}}
}

// Handle adds the master and container protocols to a server, whose Config must have the host's Password.
func (h *Host) Handle(s *rpc.Server) {
	handleMaster(h, s, "registerApplicationMaster", (*attempt).register)
	handleMaster(h, s, "allocate", (*attempt).allocate)
	handleMaster(h, s, "finishApplicationMaster", (*attempt).finish)
	handleNode(h, s, "startContainers", nodeManager.start)
	handleNode(h, s, "stopContainers", nodeManager.stop)
	handleNode(h, s, "getContainerStatuses", nodeManager.statuses)
}

func handleMaster[Request, Response proto.Message](h *Host, s *rpc.Server, name string, call func(*attempt, context.Context, Request) (Response, error)) {
	rpc.Handle(s, rpc.MasterProtocol, name, func(ctx context.Context, caller rpc.Caller, request Request) (none Response, _ error) {
		who, known := h.holder(caller.Token)
		switch {
		case caller.Token == "" || who.node != "":
			return none, rpc.AccessDenied.Errorf("only an application's master may call %s, with the token that it was given", name)
		case !known:
			return none, errAttemptOver
		}
		return call(who.attempt, ctx, request)
	})
}

func handleNode[Request, Response proto.Message](h *Host, s *rpc.Server, name string, call func(nodeManager, context.Context, Request) (Response, error)) {
	rpc.Handle(s, rpc.ContainerProtocol, name, func(ctx context.Context, caller rpc.Caller, request Request) (none Response, _ error) {
		who, _ := h.holder(caller.Token)
		if who.node == "" {
			return none, rpc.AccessDenied.Errorf("%s needs the token for a node, which a running master gets with its first container there", name)
		}
		return call(nodeManager{who.attempt, who.node}, ctx, request)
	})
}

var errAttemptOver = rpc.ApplicationAttemptNotFound.Errorf("this attempt of the application is over, since it was killed or has ended")

// Password is for rpc.Config.
func (h *Host) Password(_ context.Context, identifier []byte) ([]byte, error) {
	who, known := h.holder(string(identifier))
	if !known {
		return nil, rpc.InvalidToken.Errorf("the token is not that of a running application's master; it was issued elsewhere, or its attempt has ended")
	}
	return who.password, nil
}

// Token returns the token of an application's master, or nil if the host does not serve it. It is for the owner alone.
func (h *Host) Token(id ids.Application) *hadooppb.Token {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.masters[id]
}

// Idle reports whether the host serves no master.
func (h *Host) Idle() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.masters) == 0
}

func (h *Host) holder(identifier string) (holder, bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	who, known := h.holders[identifier]
	return who, known
}

// admit issues the token of an attempt's master.
func (h *Host) admit(a *attempt) {
	token := newToken(masterTokenKind, &hadooppb.AMRMTokenIdentifier{AppAttemptId: a.id.Proto(), KeyId: proto.Int32(1)})
	h.mu.Lock()
	defer h.mu.Unlock()
	h.holders[string(token.Identifier)], h.masters[a.id.Application] = holder{attempt: a, password: token.Password}, token
}

// nodeToken issues an attempt's token for a node.
func (h *Host) nodeToken(a *attempt, id *hadooppb.NodeId, address string) *hadooppb.NMToken {
	token := newToken(nodeTokenKind, &hadooppb.NMTokenIdentifier{AppAttemptId: a.id.Proto(), NodeId: id, AppSubmitter: &a.user, KeyId: proto.Int32(1)})
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.masters[a.id.Application] != nil { // A call may still be in flight when its attempt is dismissed.
		h.holders[string(token.Identifier)] = holder{a, address, token.Password}
	}
	return &hadooppb.NMToken{NodeId: id, Token: token}
}

// dismiss ends all of an attempt's tokens, on open connections too.
func (h *Host) dismiss(a *attempt) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.masters, a.id.Application)
	for identifier, who := range h.holders {
		if who.attempt == a {
			delete(h.holders, identifier)
		}
	}
}

func newToken(kind string, identifier proto.Message) *hadooppb.Token {
	encoded, _ := proto.Marshal(identifier) // These messages have no required fields, and so always encode.
	return &hadooppb.Token{Identifier: encoded, Password: []byte(rand.Text()), Kind: &kind, Service: new("")}
}
