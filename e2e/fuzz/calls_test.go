package fuzz

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/lane"
	"github.com/rung/rung/internal/rmconn"
	"github.com/rung/rung/internal/testenv"
	"github.com/rung/rung/rmlite"
)

func everyMethod() (methods []protoreflect.MethodDescriptor) {
	for _, file := range []protoreflect.FileDescriptor{api.File_jobs_proto, api.File_cluster_proto, api.File_link_proto, api.File_trust_proto} {
		for list, i := file.Services().Get(0).Methods(), 0; i < list.Len(); i++ {
			methods = append(methods, list.Get(i))
		}
	}
	return methods
}

func newRequest(t testing.TB, method protoreflect.MethodDescriptor) proto.Message {
	kind, err := protoregistry.GlobalTypes.FindMessageByName(method.Input().FullName())
	must(t, err)
	return kind.New().Interface()
}

// filled sets a message's parts, names and large numbers, so that it speaks of the scene's job, stage, node and attempt.
func filled(message protoreflect.Message) proto.Message {
	for fields, i := message.Descriptor().Fields(), 0; i < fields.Len(); i++ {
		switch field := fields.Get(i); {
		case field.IsList() || field.IsMap():
		case field.Message() != nil:
			filled(message.Mutable(field).Message())
		case field.Kind() == protoreflect.StringKind:
			message.Set(field, protoreflect.ValueOf("main"))
		case field.Kind() == protoreflect.Uint64Kind:
			message.Set(field, protoreflect.ValueOf(uint64(1)))
		}
	}
	return message.Interface()
}

// validRequests are those that filled cannot make.
func validRequests() []proto.Message {
	id, at := &api.AttemptID{Job: 1, Serial: 1}, timestamppb.New(time.Unix(1e9, 0))
	stage := &api.StageSpec{Name: "more", Command: []string{"x"}, Count: 2, Ports: 1, Gang: true, Env: map[string]string{"A": "b"}}
	return []proto.Message{
		&api.SubmitRequest{RequestId: "r", Spec: &api.JobSpec{After: []uint64{1}, Stages: []*api.StageSpec{stage}, Cleanup: &api.StageSpec{Command: stage.Command}}},
		&api.AddStageRequest{Job: 1, Stage: stage},
		&api.ScaleRequest{Job: 1, Count: 3},
		&api.DownloadRequest{Job: 1, Globs: []string{"main/*/f"}},
		&api.Hosts{Hosts: []string{"main"}},
		&api.LogsPart{Attempts: []*api.AttemptID{id}, Bytes: []byte("x")},
		&api.Frame{Kind: &api.Frame_Attach{Attach: &api.LogRequest{Attempt: id}}},
		&api.Frame{Kind: &api.Frame_Exec{Exec: &api.ExecRequest{Attempt: id, Command: stage.Command}}},
		&api.Report{Started: []*api.Held{{Id: id, StartedAt: at}}, Stuck: []*api.AttemptID{id}},
		&api.Report{Ended: []*api.Ended{{Id: id, StartedAt: at, Result: &api.Result{Cause: api.Cause_CAUSE_EXITED, ExitCode: 1, Usage: &api.Usage{}}}}},
	}
}

// scene is an RM in this process, on whose node "main" job 1 has an attempt of the service "main".
type scene struct {
	dir     string
	conn    *rmconn.Conn
	stop    func() error
	link    api.Nodes_LinkClient
	attempt *api.AttemptID
}

func (s *scene) serve(t testing.TB) context.Context {
	config := rmlite.DefaultConfig()
	config.Health.Listen, config.NodeExpiry = "off", time.Hour
	ctx, cancel := context.WithCancel(context.Background())
	rm, err := rmlite.Open(ctx, s.dir, config, slog.New(slog.DiscardHandler))
	must(t, err)
	stopped := make(chan error)
	go func() { stopped <- rm.Run(ctx) }()
	s.conn, err = rmconn.Dial(rm.Socket(), nil, api.NodeKey, "main")
	must(t, err)
	s.stop = func() error { cancel(); return errors.Join(<-stopped, s.conn.Close()) }
	<-rm.Ready()
	return ctx
}

func (s *scene) open(t testing.TB) {
	ctx := s.serve(t)
	spec := &api.JobSpec{Stages: []*api.StageSpec{{Command: []string{"x"}, Service: true}}}
	_, err := api.NewJobsClient(s.conn).Submit(ctx, &api.SubmitRequest{RequestId: "first", Spec: spec})
	must(t, err)
	s.link, err = api.NewNodesClient(s.conn).Link(ctx)
	must(t, err)
	offer := &api.Offer{Room: &api.Room{Millicores: int64(4 * jobspec.DefaultCPU), MemoryBytes: int64(4 * jobspec.DefaultMemory)}, Reserve: api.NewRoom(lane.DefaultReserve)}
	must(t, s.link.Send(&api.Report{Hello: &api.Hello{Node: "main", Instance: "main", Process: "main", BootId: "main", AccountUid: 9, Offer: offer}}))
	for s.attempt == nil {
		orders, err := s.link.Recv()
		if must(t, err); len(orders.Assignments) > 0 {
			s.attempt = orders.Assignments[0].Attempts[0].Id
		}
	}
}

// intact fails the test if the RM cannot show the job, and reports whether the attempt is still there to be spoken of.
func (s *scene) intact(t testing.TB) bool {
	page, err := api.NewJobsClient(s.conn).ListTasks(context.Background(), &api.ListTasksRequest{Job: 1, Stage: "main", Limit: 1})
	must(t, err)
	attempts := page.Tasks[0].GetAttempts()
	return len(attempts) == 1 && attempts[0].Result == nil && proto.Equal(attempts[0].Id, s.attempt)
}

// close checks that an RM can start on whatever was stored.
func (s *scene) close(t testing.TB) {
	if s.attempt == nil {
		return
	}
	must(t, s.stop())
	s.serve(t)
	s.intact(t)
	s.attempt = nil
	must(t, errors.Join(s.stop(), os.RemoveAll(s.dir)))
}

// mayWait are the calls that can rightly wait for something that never comes here.
var mayWait = []protoreflect.Name{"WatchJob", "ReadLog", "Attach", "Exec", "AwaitLead"}

func (s *scene) call(ctx context.Context, method protoreflect.MethodDescriptor, request proto.Message) error {
	if report, is := request.(*api.Report); is && report.Hello == nil {
		_, _ = s.link.Send(report), s.link.Send(&api.Report{}) // The receive tells of any refusal.
		_, err := s.link.Recv()
		return err
	}
	patience := testenv.Patience
	if slices.Contains(mayWait, method.Name()) {
		patience = 20 * time.Millisecond
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stream, err := s.conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, fmt.Sprint("/", method.Parent().FullName(), "/", method.Name()))
	if err == nil {
		_, _ = stream.SendMsg(request), stream.CloseSend()
		err = stream.RecvMsg(&emptypb.Empty{})
	}
	if errors.Is(err, io.EOF) || patience < testenv.Patience && err != nil && time.Until(deadline(ctx)) <= 0 {
		return nil
	}
	return err
}

func deadline(ctx context.Context) time.Time {
	at, _ := ctx.Deadline()
	return at
}

// No request may crash or hang the RM, spoil its store, or be answered as if the fault were the RM's.
func FuzzEveryCall(f *testing.F) {
	testenv.NeedRoot(f) // Only root is an admin and a node.
	methods := everyMethod()
	for i, method := range methods {
		for _, request := range append(validRequests(), filled(newRequest(f, method).ProtoReflect())) {
			if request.ProtoReflect().Descriptor() == method.Input() {
				wire, err := proto.Marshal(request)
				must(f, err)
				f.Add(uint8(i), wire)
			}
		}
	}
	s, calls := &scene{dir: testenv.ShortDir(f)}, 0
	f.Cleanup(func() { s.close(f) })
	f.Fuzz(func(t *testing.T, which uint8, wire []byte) {
		method := methods[int(which)%len(methods)]
		request := newRequest(t, method)
		if proto.Unmarshal(wire, request) != nil {
			return
		}
		if s.attempt == nil {
			s.open(t)
		}
		must(t, protorange.Range(request.ProtoReflect(), func(at protopath.Values) error {
			if part, is := at.Index(-1).Value.Interface().(protoreflect.Message); is {
				if id, is := part.Interface().(*api.AttemptID); is {
					id.Cluster = s.attempt.Cluster // It is random, so no input could guess it.
				}
			}
			return nil
		}))
		err := s.call(t.Context(), method, request)
		if slices.Contains([]codes.Code{codes.Unknown, codes.Internal, codes.Unavailable, codes.DeadlineExceeded}, status.Code(err)) {
			t.Errorf("%s(%v): %v", method.Name(), request, err)
		}
		// A hello or a refused report may have ended the scene's link.
		if calls++; !s.intact(t) || calls%500 == 0 || method.Name() == "Link" {
			s.close(t)
		}
	})
}
