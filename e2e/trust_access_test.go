package e2e

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/rmconn"
	"github.com/rung/rung/internal/testenv"
)

// The callers. Every request is about one job: "owner" submitted it, it runs on "node", and "job" has its token.
const (
	asAdmin    = "admin"
	asPeople   = "admin owner other-user"
	asOwners   = "admin owner job"
	asViewers  = asPeople + " job"
	asNodes    = "node other-node"
	asJobs     = "job other-job"
	asUnknown  = "no-certificate token-only foreign expired revoked"
	asEveryone = asPeople + " " + asNodes + " " + asJobs + " " + asUnknown
)

// accessRow is a call. Those who are let in get the code; the requests are such that none disturbs the scene.
type accessRow struct {
	allowed string
	request proto.Message
	code    codes.Code
}

func accessTable(s *accessScene) map[string]accessRow {
	id, none := s.attempt, &emptypb.Empty{}
	job, missing := &api.JobRef{Job: id.Job}, &api.NodeRef{Node: "missing"}
	logs := &api.LogRequest{Attempt: id}
	hello := &api.Hello{Node: "node", Instance: "second", BootId: "b", Offer: &api.Offer{}}
	return map[string]accessRow{
		"Jobs/MissingFiles": {asPeople + " " + asJobs, &api.Hashes{}, codes.OK},
		"Jobs/Upload":       {asPeople + " " + asJobs, &api.UploadPart{Hash: s.hash}, codes.InvalidArgument},
		"Jobs/Submit":       {asPeople, &api.SubmitRequest{}, codes.InvalidArgument},
		"Jobs/NewTicket":    {asPeople, none, codes.OK},
		"Jobs/ListJobs":     {asPeople, &api.ListJobsRequest{}, codes.OK},
		"Jobs/GetUsage":     {asPeople, &api.UsageRequest{}, codes.OK},
		"Jobs/GetJob":       {asViewers, job, codes.OK},
		"Jobs/WatchJob":     {asViewers, &api.WatchRequest{Job: id.Job}, codes.OK},
		"Jobs/ListTasks":    {asViewers, &api.ListTasksRequest{Job: id.Job, Stage: "main"}, codes.OK},
		"Jobs/WhyJob":       {asViewers, job, codes.OK},
		"Jobs/GetUse":       {asViewers, &api.UseRequest{Jobs: []uint64{id.Job}}, codes.OK},
		"Jobs/GetSpec":      {asOwners, job, codes.OK},
		"Jobs/Cancel":       {asOwners, &api.CancelRequest{Job: id.Job, Stage: "missing"}, codes.NotFound},
		"Jobs/CancelTasks":  {asOwners, &api.CancelTasksRequest{Job: id.Job, Stage: "missing", Indexes: []*api.IndexRange{{}}}, codes.NotFound},
		"Jobs/Hold":         {"admin owner", &api.HoldRequest{Job: id.Job, Reason: strings.Repeat("long", 1000)}, codes.InvalidArgument},
		"Jobs/Release":      {"admin owner", job, codes.OK},
		"Jobs/Update":       {"admin owner", &api.UpdateRequest{Job: id.Job}, codes.OK},
		"Jobs/Retry":        {"admin owner", &api.RetryRequest{Job: id.Job, RequestId: "r"}, codes.FailedPrecondition},
		"Jobs/Delete":       {"admin owner", job, codes.FailedPrecondition},
		"Jobs/ConfirmFetch": {asViewers, &api.FetchReceipt{Job: id.Job}, codes.OK},
		"Jobs/AddStage":     {asOwners, &api.AddStageRequest{Job: id.Job, Stage: &api.StageSpec{Name: "x"}}, codes.InvalidArgument},
		"Jobs/Scale":        {asOwners, &api.ScaleRequest{Job: id.Job, Count: 1}, codes.FailedPrecondition},
		"Jobs/Allocate":     {asOwners, &api.AllocateRequest{Job: id.Job, Stage: "missing"}, codes.NotFound},
		"Jobs/Launch":       {asOwners, &api.LaunchRequest{Job: id.Job, Stage: "missing", Command: []string{"true"}}, codes.NotFound},
		"Jobs/Requeue":      {asOwners, &api.AttemptID{Job: id.Job}, codes.OK},
		"Jobs/Annotate":     {asOwners, &api.AnnotateRequest{Job: id.Job}, codes.OK},
		"Jobs/Download":     {asOwners, &api.DownloadRequest{Job: id.Job}, codes.OK},
		"Jobs/ListOutputs":  {asOwners, &api.ListOutputsRequest{Job: id.Job}, codes.OK},
		"Jobs/ReadLog":      {asOwners, logs, codes.OK},
		"Jobs/Attach":       {asOwners, &api.Frame{Kind: &api.Frame_Attach{Attach: logs}}, codes.OK},
		"Jobs/Exec":         {asOwners, &api.Frame{Kind: &api.Frame_Exec{Exec: &api.ExecRequest{Attempt: id, Command: []string{"true"}}}}, codes.OK},

		"Cluster/GetOverview":  {asPeople, none, codes.OK},
		"Cluster/ListNodes":    {asPeople, &api.ListNodesRequest{}, codes.OK},
		"Cluster/GetNode":      {asPeople, &api.NodeRef{Node: "node"}, codes.OK},
		"Cluster/ListQueues":   {asPeople, none, codes.OK},
		"Cluster/ResolveRacks": {asPeople, &api.Hosts{}, codes.OK},
		"Cluster/ListRMs":      {asPeople, none, codes.OK},
		"Cluster/AwaitLead":    {asPeople + " " + asNodes, &api.Term{}, codes.OK},
		"Cluster/Backup":       {asAdmin, none, codes.OK},
		"Cluster/Drain":        {asAdmin, &api.DrainRequest{Node: "missing"}, codes.NotFound},
		"Cluster/Resume":       {asAdmin, missing, codes.NotFound},
		"Cluster/ResumeNodes":  {asAdmin, &api.ResumeRequest{Nodes: []string{"missing"}}, codes.NotFound},
		"Cluster/Pardon":       {asAdmin, missing, codes.NotFound},
		"Cluster/Forget":       {asAdmin, missing, codes.NotFound},
		"Cluster/Failover":     {asAdmin, &api.FailoverRequest{}, codes.FailedPrecondition},

		"Nodes/Link":         {"node", &api.Report{Hello: hello}, codes.AlreadyExists},
		"Nodes/Fetch":        {"node", &api.FetchRequest{Attempt: id, Hash: s.hash}, codes.OK},
		"Nodes/StoreOutput":  {"node", &api.OutputPart{Attempt: id}, codes.OK},
		"Nodes/AgreeOnImage": {"node", &api.ImageDigest{Attempt: id, Digest: "sha256:" + strings.Repeat("0", 64)}, codes.OK},
		"Nodes/StoreLogs":    {"node", &api.LogsPart{Attempts: []*api.AttemptID{id}}, codes.OK},
		"Nodes/Answer":       {asNodes, &api.Frame{}, codes.NotFound},

		"Trust/CreateToken":     {asAdmin, &api.CreateTokenRequest{}, codes.InvalidArgument},
		"Trust/CreateOwnToken":  {"", &api.CreateTokenRequest{}, codes.OK}, // Only on the socket.
		"Trust/ListCredentials": {asAdmin, &api.ListCredentialsRequest{}, codes.OK},
		"Trust/Revoke":          {asAdmin, &api.RevokeRequest{}, codes.InvalidArgument},
		"Trust/Block":           {asAdmin, &api.BlockRequest{}, codes.InvalidArgument},
		"Trust/UnknownGroups":   {asPeople + " " + asNodes, &api.GroupNames{}, codes.OK},
		"Trust/Join":            {asEveryone, &api.JoinRequest{}, codes.InvalidArgument},
		"Trust/Renew":           {asPeople + " " + asNodes, none, codes.OK},
		"Trust/Logout":          {asPeople, none, codes.OK},
	}
}

// everyCall lists the contract's calls, as SERVICE/METHOD.
func everyCall() (calls []string) {
	protoregistry.GlobalFiles.RangeFilesByPackage("rung.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				calls = append(calls, fmt.Sprintf("%s/%s", service.Name(), service.Methods().Get(j).Name()))
			}
		}
		return true
	})
	return slices.Sorted(slices.Values(calls))
}

// callRaw makes a call of any kind with one message, and returns how it ends or nil at its first reply.
func callRaw(t *testing.T, conn *rmconn.Conn, call string, request proto.Message) error {
	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/rung.v1."+call)
	if err != nil {
		return err
	}
	_, _ = stream.SendMsg(request), stream.CloseSend() // RecvMsg gives the reason.
	if err := stream.RecvMsg(&emptypb.Empty{}); !errors.Is(err, io.EOF) {
		return err
	}
	return nil
}

func dialRaw(t *testing.T, address string, security *tls.Config, metadata ...string) *rmconn.Conn {
	t.Helper()
	conn, err := rmconn.Dial(address, security, metadata...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func (r accessRow) want(call, caller string) codes.Code {
	switch {
	case slices.Contains(strings.Fields(r.allowed), caller):
		return r.code
	case slices.Contains(strings.Fields(asUnknown), caller):
		return codes.Unauthenticated
	case caller == "other-node" && (call == "Nodes/AgreeOnImage" || call == "Nodes/Fetch" || call == "Nodes/StoreOutput"):
		return codes.FailedPrecondition // as for an attempt that it once held
	default:
		return codes.PermissionDenied
	}
}

func TestEveryCallLetsInOnlyThoseWhoMayMakeIt(t *testing.T) {
	t.Parallel()
	s := newAccessScene(t)
	table, calls := accessTable(s), everyCall()
	if rows := slices.Sorted(maps.Keys(table)); !slices.Equal(rows, calls) {
		t.Fatalf("every call needs a row, and every row a call:\ncalls %v\nrows  %v", calls, rows)
	}
	t.Run("a hash grants nothing", s.hashGrantsNothing)
	t.Run("a protocol that is not served is told what to upgrade", s.protocolsAreChecked)
	t.Run("only an RM's certificate serves", s.nobodyPosesAsAnRM)

	// This one spends its callers' certificates.
	calls = append(slices.DeleteFunc(calls, func(call string) bool { return call == "Trust/Logout" }), "Trust/Logout")
	for _, call := range calls {
		for _, caller := range strings.Fields(asEveryone) {
			err := callRaw(t, s.callers[caller], call, table[call].request)
			if want := table[call].want(call, caller); status.Code(err) != want {
				t.Errorf("%s as %s: %v, want %s", call, caller, cmp.Or(err, errors.New("OK")), want)
			}
		}
	}
}
