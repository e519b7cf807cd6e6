package rmlite

import (
	"context"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/version"
)

// rule says who may make a call. Handlers then check whose job or attempt it is about.
type rule struct {
	roles role
	// anyRM lets a standby answer too.
	anyRM bool
	// atOnce is set for a listing, which may read much. It is how many of one user's are served together, and so
	// how many another user's call can find ahead of it.
	atOnce int
}

const (
	people = roleUser | roleAdmin
	owners = people | roleJob
)

// rules has every call. One that is not here is refused.
var rules = map[string]rule{
	api.Jobs_MissingFiles_FullMethodName: {roles: owners},
	api.Jobs_Upload_FullMethodName:       {roles: owners},
	api.Jobs_Submit_FullMethodName:       {roles: people},
	api.Jobs_GetJob_FullMethodName:       {roles: owners},
	api.Jobs_GetSpec_FullMethodName:      {roles: owners},
	api.Jobs_WatchJob_FullMethodName:     {roles: owners},
	api.Jobs_ListJobs_FullMethodName:     {roles: people, atOnce: 2},
	api.Jobs_ListTasks_FullMethodName:    {roles: owners, atOnce: 8},
	api.Jobs_WhyJob_FullMethodName:       {roles: owners, atOnce: 2},
	api.Jobs_GetUsage_FullMethodName:     {roles: people, atOnce: 2},
	api.Jobs_Cancel_FullMethodName:       {roles: owners},
	api.Jobs_Retry_FullMethodName:        {roles: people},
	api.Jobs_AddStage_FullMethodName:     {roles: owners},
	api.Jobs_Scale_FullMethodName:        {roles: owners},
	api.Jobs_Download_FullMethodName:     {roles: owners},
	api.Jobs_ReadLog_FullMethodName:      {roles: owners},
	api.Jobs_Attach_FullMethodName:       {roles: owners},
	api.Jobs_Exec_FullMethodName:         {roles: owners},

	api.Cluster_GetOverview_FullMethodName:  {roles: people, atOnce: 1},
	api.Cluster_ListNodes_FullMethodName:    {roles: people, atOnce: 1},
	api.Cluster_GetNode_FullMethodName:      {roles: people, atOnce: 1},
	api.Cluster_ListQueues_FullMethodName:   {roles: people, atOnce: 1},
	api.Cluster_ResolveRacks_FullMethodName: {roles: people, atOnce: 2},
	api.Cluster_ListRMs_FullMethodName:      {roles: people, anyRM: true},
	api.Cluster_AwaitLead_FullMethodName:    {roles: people | roleNode, anyRM: true},
	api.Cluster_Backup_FullMethodName:       {roles: roleAdmin},
	api.Cluster_Drain_FullMethodName:        {roles: roleAdmin},
	api.Cluster_Resume_FullMethodName:       {roles: roleAdmin},
	api.Cluster_Pardon_FullMethodName:       {roles: roleAdmin},
	api.Cluster_Forget_FullMethodName:       {roles: roleAdmin},
	api.Cluster_Failover_FullMethodName:     {roles: roleAdmin, anyRM: true},

	api.Trust_CreateToken_FullMethodName:     {roles: roleAdmin},
	api.Trust_ListCredentials_FullMethodName: {roles: roleAdmin, atOnce: 1},
	api.Trust_Revoke_FullMethodName:          {roles: roleAdmin},
	api.Trust_Join_FullMethodName:            {roles: roleStranger},
	api.Trust_Renew_FullMethodName:           {roles: people | roleNode},
	api.Trust_Logout_FullMethodName:          {roles: people},

	api.Nodes_Link_FullMethodName:         {roles: roleNode},
	api.Nodes_Fetch_FullMethodName:        {roles: roleNode},
	api.Nodes_StoreOutput_FullMethodName:  {roles: roleNode},
	api.Nodes_AgreeOnImage_FullMethodName: {roles: roleNode},
	api.Nodes_StoreLogs_FullMethodName:    {roles: roleNode},
	api.Nodes_Answer_FullMethodName:       {roles: roleNode},
}

// call is what a handler is given in its context.
type call struct {
	leader *leader
	caller caller
}

type callKey struct{}

// callOf returns the leader that serves a call, and who made it. The leader is nil only if the rule has anyRM.
func callOf(ctx context.Context) (*leader, caller) {
	c, _ := ctx.Value(callKey{}).(call)
	return c.leader, c.caller
}

// admit checks a call's protocol version and its caller's rights and rate, and runs its handler.
// request is nil for a stream.
func (rm *RM) admit(ctx context.Context, method string, request proto.Message, handle func(context.Context) error) error {
	rule, known := rules[method]
	if err := checkProtocol(firstValue(ctx, api.ProtocolKey)); err != nil {
		return err
	} else if !known {
		return status.Errorf(codes.Unimplemented, "this RM (%s) does not know the call %.100q; upgrade the RM first", version.String(), method)
	}
	l, err := rm.leading(ctx, !rule.anyRM)
	if err != nil && !rule.anyRM {
		return err
	}
	who := caller{roles: roleStranger}
	if rule.roles != roleStranger {
		if who, err = rm.identify(ctx, l); err != nil {
			return statusOf(err)
		}
	}
	if request == nil && who.remote != nil {
		// Only the end of its connection is sure to wake a handler that waits to send or to receive.
		defer context.AfterFunc(who.standing, func() { _ = who.remote.conn.Close() })()
	}
	run := func() error { return rm.run(context.WithValue(ctx, callKey{}, call{l, who}), rule, request, handle) }
	// A node's work and an admin's remedies are never held back.
	if rule.roles == roleStranger || (who.is(rule.roles) && (rule.roles == roleNode || rule.roles == roleAdmin)) {
		return run()
	}
	return statusOf(rm.throttle.pass(ctx, who, method, rm.config.Load().Limits.CallsPerSecond, run))
}

// run calls a handler if the caller has the right, for no longer than the term.
func (rm *RM) run(ctx context.Context, rule rule, request proto.Message, handle func(context.Context) error) (err error) {
	l, who := callOf(ctx)
	if !who.is(rule.roles) {
		return refusal(who, rule)
	}
	if rule.roles == roleAdmin && rule.atOnce == 0 {
		defer func() { rm.audit(ctx, who, err, describe(request)...) }()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if rule.anyRM {
		return statusOf(handle(ctx))
	}
	defer context.AfterFunc(l.ctx, cancel)()
	if err = handle(ctx); err != nil && l.ctx.Err() != nil {
		return l.gone()
	}
	return statusOf(err)
}

func refusal(who caller, rule rule) error {
	switch {
	case who.is(roleJob):
		return status.Errorf(codes.PermissionDenied, "a task may act only within its own job, %d", who.job)
	case rule.roles == roleAdmin:
		return status.Errorf(codes.PermissionDenied, "only an admin may do this, and %s is not one; use sudo on the RM's host, or an admin's login", who)
	case rule.roles == roleNode:
		return status.Errorf(codes.PermissionDenied, "%s is not a node; run the agent as root, or join it with a node's token", who)
	default:
		return status.Errorf(codes.PermissionDenied, "%s is not a user; use `rung login`", who)
	}
}

func checkProtocol(stated string) error {
	// A plain gRPC client that states none is served as if it spoke the present one.
	switch n, err := strconv.Atoi(stated); {
	case stated == "" || n == api.Protocol:
		return nil
	case err == nil && n > api.Protocol:
		return status.Errorf(codes.FailedPrecondition, "this RM (%s) speaks protocol %d and the caller %d; upgrade the RM first", version.String(), api.Protocol, n)
	default:
		return status.Errorf(codes.FailedPrecondition, "this RM (%s) no longer speaks protocol %.20q; upgrade Rung on the caller's host", version.String(), stated)
	}
}

func (rm *RM) interceptUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	message, _ := request.(proto.Message)
	err = rm.admit(ctx, info.FullMethod, message, func(ctx context.Context) (err error) {
		reply, err = handler(ctx, request)
		return err
	})
	return reply, err
}

func (rm *RM) interceptStream(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return rm.admit(stream.Context(), info.FullMethod, nil, func(ctx context.Context) error {
		return handler(service, admittedStream{stream, ctx})
	})
}

type admittedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s admittedStream) Context() context.Context { return s.ctx }
