package rpc

import (
	"cmp"
	"context"
	"log/slog"
	"strconv"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/version"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/errs"
)

// rule says who may make a call. Handlers then check whose job or attempt it is about.
type rule struct {
	roles auth.Role
	// anyRM lets a standby answer too.
	anyRM bool
	// atOnce is set for a listing, which may read much. It is how many of one user's are served together, and so
	// how many another user's call can find ahead of it.
	atOnce int
}

const (
	people = auth.User | auth.Admin
	owners = people | auth.Job
)

// rules has every call. One that is not here is refused.
var rules = map[string]rule{
	api.Jobs_MissingFiles_FullMethodName: {roles: owners},
	api.Jobs_Upload_FullMethodName:       {roles: owners},
	api.Jobs_NewTicket_FullMethodName:    {roles: people},
	api.Jobs_Submit_FullMethodName:       {roles: people},
	api.Jobs_GetJob_FullMethodName:       {roles: owners},
	api.Jobs_GetSpec_FullMethodName:      {roles: owners},
	api.Jobs_WatchJob_FullMethodName:     {roles: owners},
	api.Jobs_ListJobs_FullMethodName:     {roles: people, atOnce: 2},
	api.Jobs_ListTasks_FullMethodName:    {roles: owners, atOnce: 8},
	api.Jobs_WhyJob_FullMethodName:       {roles: owners, atOnce: 2},
	api.Jobs_GetUse_FullMethodName:       {roles: owners, atOnce: 4},
	api.Jobs_GetUsage_FullMethodName:     {roles: people, atOnce: 2},
	api.Jobs_Cancel_FullMethodName:       {roles: owners},
	api.Jobs_CancelTasks_FullMethodName:  {roles: owners},
	api.Jobs_Hold_FullMethodName:         {roles: people},
	api.Jobs_Release_FullMethodName:      {roles: people},
	api.Jobs_Update_FullMethodName:       {roles: people},
	api.Jobs_Retry_FullMethodName:        {roles: people},
	api.Jobs_Requeue_FullMethodName:      {roles: owners},
	api.Jobs_Delete_FullMethodName:       {roles: people},
	api.Jobs_ConfirmFetch_FullMethodName: {roles: owners},
	api.Jobs_AddStage_FullMethodName:     {roles: owners},
	api.Jobs_Scale_FullMethodName:        {roles: owners},
	api.Jobs_Allocate_FullMethodName:     {roles: owners},
	api.Jobs_Launch_FullMethodName:       {roles: owners},
	api.Jobs_Annotate_FullMethodName:     {roles: owners},
	api.Jobs_Download_FullMethodName:     {roles: owners},
	api.Jobs_ListOutputs_FullMethodName:  {roles: owners, atOnce: 4},
	api.Jobs_ReadLog_FullMethodName:      {roles: owners},
	api.Jobs_Attach_FullMethodName:       {roles: owners},
	api.Jobs_Exec_FullMethodName:         {roles: owners},

	api.Cluster_GetOverview_FullMethodName:  {roles: people, atOnce: 1},
	api.Cluster_ListNodes_FullMethodName:    {roles: people, atOnce: 1},
	api.Cluster_GetNode_FullMethodName:      {roles: people, atOnce: 1},
	api.Cluster_ListQueues_FullMethodName:   {roles: people, atOnce: 1},
	api.Cluster_ResolveRacks_FullMethodName: {roles: people, atOnce: 2},
	api.Cluster_ListRMs_FullMethodName:      {roles: people, anyRM: true},
	api.Cluster_AwaitLead_FullMethodName:    {roles: people | auth.Node, anyRM: true},
	api.Cluster_Backup_FullMethodName:       {roles: auth.Admin},
	api.Cluster_Drain_FullMethodName:        {roles: auth.Admin},
	api.Cluster_Resume_FullMethodName:       {roles: auth.Admin},
	api.Cluster_ResumeNodes_FullMethodName:  {roles: auth.Admin},
	api.Cluster_Pardon_FullMethodName:       {roles: auth.Admin},
	api.Cluster_Forget_FullMethodName:       {roles: auth.Admin},
	api.Cluster_Failover_FullMethodName:     {roles: auth.Admin, anyRM: true},

	api.Trust_CreateToken_FullMethodName:     {roles: auth.Admin},
	api.Trust_CreateOwnToken_FullMethodName:  {roles: people, atOnce: 1},
	api.Trust_ListCredentials_FullMethodName: {roles: auth.Admin, atOnce: 1},
	api.Trust_Revoke_FullMethodName:          {roles: auth.Admin},
	api.Trust_Block_FullMethodName:           {roles: auth.Admin},
	api.Trust_UnknownGroups_FullMethodName:   {roles: people | auth.Node, atOnce: 1},
	api.Trust_Join_FullMethodName:            {roles: auth.Stranger},
	api.Trust_Renew_FullMethodName:           {roles: people | auth.Node},
	api.Trust_Logout_FullMethodName:          {roles: people},

	api.Nodes_Link_FullMethodName:         {roles: auth.Node},
	api.Nodes_Fetch_FullMethodName:        {roles: auth.Node},
	api.Nodes_StoreOutput_FullMethodName:  {roles: auth.Node},
	api.Nodes_AgreeOnImage_FullMethodName: {roles: auth.Node},
	api.Nodes_StoreLogs_FullMethodName:    {roles: auth.Node},
	api.Nodes_Answer_FullMethodName:       {roles: auth.Node},
}

// handler serves a call that was admitted. On a standby, which serves only rules with anyRM, the parts are all nil.
type handler func(ctx context.Context, parts *Parts, who caller) error

// admit checks a call's size, its protocol version and its caller's rights and rate, and runs its handler.
// request is nil for a stream. Every answer passes through here, and gets its code.
func (s *server) admit(ctx context.Context, method string, request proto.Message, handle handler) (err error) {
	defer func() { err = statusOf(err) }()
	rule, known := rules[method]
	if err := cmp.Or(checkSize(request), checkProtocol(firstValue(ctx, api.ProtocolKey))); err != nil {
		return err
	} else if !known {
		return errs.Unimplemented.Errorf("this RM (%s) does not know the call %.100q; upgrade the RM first", version.String(), method)
	}
	if request != nil {
		s.nameRMs(ctx)
	}
	parts, err := s.Leading(ctx, !rule.anyRM)
	if err != nil && !rule.anyRM {
		return err
	}
	who := caller{Caller: auth.Caller{Roles: auth.Stranger}}
	if rule.roles != auth.Stranger {
		if who, err = s.identify(ctx, parts, rule); err != nil {
			return err
		}
	}
	if request == nil && who.validity != nil {
		// Only the end of its connection is sure to wake a handler that waits to send or to receive.
		defer context.AfterFunc(who.validity, func() { _ = who.conn.Close() })()
	}
	run := func() error { return s.run(ctx, parts, who, rule, request, handle) }
	// A node's work and an admin's remedies are never held back.
	if rule.roles == auth.Stranger || (who.Is(rule.roles) && (rule.roles == auth.Node || rule.roles == auth.Admin)) {
		return run()
	}
	return s.throttle.pass(ctx, who.Caller, method, s.CallsPerSecond(), run)
}

// run calls a handler if the caller has the right, for no longer than the term.
func (s *server) run(ctx context.Context, parts *Parts, who caller, rule rule, request proto.Message, handle handler) (err error) {
	if !who.Is(rule.roles) {
		return refusal(who, rule)
	}
	if rule.roles == auth.Admin && rule.atOnce == 0 {
		defer func() { s.audit(ctx, who, err, describe(request)...) }()
	}
	if who.Is(auth.Admin) {
		who.Audit = func(job uint64, user string) {
			s.audit(ctx, who, nil, slog.Uint64("job", job), slog.String("user", user))
		}
	}
	serving, cancel := context.WithCancel(ctx)
	defer cancel()
	if rule.anyRM {
		return handle(serving, cmp.Or(parts, &Parts{}), who)
	}
	defer context.AfterFunc(parts.Loop.Context(), cancel)()
	if err = handle(serving, parts, who); err != nil {
		return cmp.Or(parts.Loop.Err(), err)
	}
	return nil
}

func refusal(who caller, rule rule) error {
	switch {
	case who.Is(auth.Job):
		return errs.Denied.Errorf("a task may act only within its own job, %d", who.Job)
	case rule.roles == auth.Admin:
		return errs.Denied.Errorf("only an admin may do this, and %s is not one; use sudo on the RM's host, or an admin's login", who)
	case rule.roles == auth.Node:
		return errs.Denied.Errorf("%s is not a node; run the agent as root, or join it with a node's token", who)
	default:
		return errs.Denied.Errorf("%s is not a user; use `rung login`", who)
	}
}

// nameRMs tells a caller of the other RMs with every answer, a standby's refusal included.
func (s *server) nameRMs(ctx context.Context) {
	if alive := s.AliveRMs(); alive != nil {
		_ = grpc.SetTrailer(ctx, metadata.MD{api.RMsKey: alive}) // It fails only for a call that has ended.
	}
}

func checkProtocol(stated string) error {
	// A plain gRPC client that states none is served as if it spoke the present one.
	switch n, err := strconv.Atoi(stated); {
	case stated == "" || n == api.Protocol:
		return nil
	case err == nil && n > api.Protocol:
		return errs.Precondition.Errorf("this RM (%s) speaks protocol %d and the caller %d; upgrade the RM first", version.String(), api.Protocol, n)
	default:
		return errs.Precondition.Errorf("this RM (%s) no longer speaks protocol %.20q; upgrade Rung on the caller's host", version.String(), stated)
	}
}
