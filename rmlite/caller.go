package rmlite

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
)

// role is a set of the things that a caller can be.
type role uint8

const (
	roleUser role = 1 << iota
	roleAdmin
	roleNode
	roleJob
	// roleStranger is what everyone is to Join, which asks for a token and nothing else.
	roleStranger
)

// caller is who made a call.
type caller struct {
	roles role
	// name is the user's, the node's, or for a job its user's.
	name string
	job  uint64
	// Over TCP, remote is the connection, and standing ends when its certificate is revoked.
	remote   *remotePeer
	standing context.Context
}

func (c caller) is(roles role) bool { return c.roles&roles != 0 }

func (c caller) String() string {
	if c.is(roleJob) {
		return fmt.Sprintf("a task of job %d", c.job)
	}
	return c.name
}

// owns reports whether the caller may read and change the jobs of a user, of those that it sees.
func (c caller) owns(user string) bool { return c.is(roleAdmin) || c.name == user }

// checkSees keeps a task to its own job.
func (c caller) checkSees(job uint64) error {
	if c.is(roleJob) && c.job != job {
		return status.Errorf(codes.PermissionDenied, "this task's token is for job %d only", c.job)
	}
	return nil
}

// mayActAsNode lets root on the RM's own host be any node.
func (c caller) mayActAsNode(name string) bool {
	return c.is(roleNode) && (c.is(roleAdmin) || c.name == name)
}

// nodeOf is the node for which a call is made.
func nodeOf(ctx context.Context) string {
	if _, who := callOf(ctx); !who.is(roleAdmin) {
		return who.name
	}
	return firstValue(ctx, api.NodeKey)
}

func firstValue(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[0]
	}
	return ""
}

// identify finds who is calling. l is nil on a standby.
func (rm *RM) identify(ctx context.Context, l *leader) (who caller, err error) {
	from, _ := peer.FromContext(ctx)
	switch end := from.AuthInfo.(type) {
	case localPeer:
		who, err = end.caller(l)
	case *remotePeer:
		who, err = end.caller(ctx, rm, l)
	default:
		err = status.Error(codes.Unauthenticated, "the connection does not say who is calling")
	}
	if err != nil {
		return caller{}, err
	}
	// A node's agent passes on its tasks' calls. A token takes the place of the connection's own rights.
	if tokens := metadata.ValueFromIncomingContext(ctx, api.TokenKey); len(tokens) > 0 {
		return redeem(l, who, tokens[0])
	}
	return who, nil
}

func redeem(l *leader, bearer caller, token string) (caller, error) {
	if l == nil {
		return caller{}, status.Error(codes.Unavailable, "this RM is a standby")
	}
	who := caller{roles: roleJob, remote: bearer.remote, standing: bearer.standing}
	err := l.do(func(c *cluster.Cluster, _ time.Time) (err error) {
		who.job, who.name, err = c.Redeem(token)
		return err
	})
	return who, err
}
