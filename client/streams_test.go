package client

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/testenv"
)

// flakyRM cuts every stream after a few frames, which no real RM can be made to do at each point in turn.
// Its one task is cat.
type flakyRM struct {
	api.UnimplementedJobsServer

	mu       sync.Mutex
	requests []string
	log      []byte
	closed   bool
	// leadsAgain is when it stops refusing watches.
	leadsAgain time.Time
}

var errCut = status.Error(codes.Unavailable, "no RM leads")

func serve(t *testing.T, rm *flakyRM) *Client {
	t.Helper()
	socket := filepath.Join(testenv.ShortDir(t), "rm.sock")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	api.RegisterJobsServer(server, rm)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	c, err := Dial(Options{Addr: socket})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func (rm *flakyRM) Submit(_ context.Context, request *api.SubmitRequest) (*api.SubmitReply, error) {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	if rm.requests = append(rm.requests, request.RequestId); len(rm.requests) < 3 {
		return nil, errCut
	}
	return &api.SubmitReply{Job: 7}, nil
}

func (*flakyRM) GetJob(_ context.Context, job *api.JobRef) (*api.Job, error) {
	return &api.Job{Id: job.Job, State: api.State_STATE_RUNNING}, nil
}

func (rm *flakyRM) WatchJob(request *api.WatchRequest, stream api.Jobs_WatchJobServer) error {
	if time.Now().Before(rm.leadsAgain) {
		return errCut
	}
	return stream.Send(&api.Job{Id: request.Job, State: api.State_STATE_SUCCEEDED})
}

// sendFrom begins a little before the offset, as a node that has not seen the last acknowledgement might.
func (rm *flakyRM) sendFrom(offset int64, send func(*api.Frame) error) (int64, error) {
	from, to := max(0, offset-10), min(offset+200<<10, int64(len(rm.log)))
	return to, send(&api.Frame{Kind: &api.Frame_Data{Data: &api.Data{Stream: api.Stream_STREAM_STDOUT, Offset: from, Bytes: rm.log[from:to]}}})
}

var lastFrame = &api.Frame{Kind: &api.Frame_End{End: &api.End{}}}

func (rm *flakyRM) ReadLog(request *api.LogRequest, stream api.Jobs_ReadLogServer) error {
	if request.StdoutOffset == int64(len(rm.log)) {
		return stream.Send(lastFrame)
	}
	_, err := rm.sendFrom(max(request.StdoutOffset, min(request.TailBytes, 1)*(int64(len(rm.log))-request.TailBytes)), stream.Send)
	if request.TailBytes > 0 {
		return stream.Send(lastFrame)
	}
	return err
}

func (rm *flakyRM) Attach(stream api.Jobs_AttachServer) error {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	first, err := stream.Recv()
	sent := first.GetAttach().GetStdoutOffset()
	for frames := 0; err == nil && frames < 25; frames++ {
		switch {
		case sent < int64(len(rm.log)):
			sent, err = rm.sendFrom(sent, stream.Send)
		case rm.closed:
			return stream.Send(lastFrame)
		default:
			err = rm.take(stream)
		}
	}
	return errCut
}

func (rm *flakyRM) take(stream api.Jobs_AttachServer) error {
	frame, err := stream.Recv()
	if data := frame.GetData(); data != nil {
		rm.log = append(rm.log, data.Bytes[min(int64(len(rm.log))-data.Offset, int64(len(data.Bytes))):]...)
	}
	if rm.closed = frame.GetClose() != nil; err != nil {
		return err
	}
	return stream.Send(&api.Frame{Kind: &api.Frame_Ack{Ack: &api.Position{Offset: int64(len(rm.log))}}})
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func TestSubmitRepeatsOneRequest(t *testing.T) {
	rm := &flakyRM{}
	job, err := serve(t, rm).Start(t.Context(), &api.JobSpec{Stages: []*api.StageSpec{{Command: []string{"true"}}}})
	if job != 7 || err != nil || len(rm.requests) != 3 || rm.requests[0] == "" || rm.requests[0] != rm.requests[2] {
		t.Errorf("got job %d, %v, after the requests %q", job, err, rm.requests)
	}
}

func TestAnRMThatWasNeverReachedIsNotWaitedFor(t *testing.T) {
	socket := filepath.Join(testenv.ShortDir(t), "none.sock")
	c, err := Dial(Options{Addr: socket, Waiting: func(error) { t.Error("it waited") }})
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	_, err = c.Wait(t.Context(), 1)
	if status.Code(err) != codes.Unavailable || !strings.HasPrefix(err.Error(), "cannot reach the RM at "+socket+": no such file or directory; ") {
		t.Errorf("got %v", err)
	}
}

func TestAWaitOutlastsALongOutageThatFollowsItsStart(t *testing.T) {
	t.Parallel()
	rm := &flakyRM{leadsAgain: time.Now().Add(shortPatience + 2*time.Second)}
	if job, err := serve(t, rm).Wait(t.Context(), 7); job.GetState() != api.State_STATE_SUCCEEDED {
		t.Errorf("got %v, %v", job, err)
	}
}

func TestLogsResumeWithNoGapAndNoRepeat(t *testing.T) {
	rm := &flakyRM{log: noise(1 << 20)}
	var got bytes.Buffer
	if err := serve(t, rm).Logs(t.Context(), nil, &Outputs{Stdout: Output{To: &got}}, true); err != nil || !bytes.Equal(got.Bytes(), rm.log) {
		t.Errorf("got %d bytes of %d, %v", got.Len(), len(rm.log), err)
	}
}

func TestTailReachesBackUntilItHasItsLines(t *testing.T) {
	long := strings.Repeat("x", 20<<10) + "\n"
	c := serve(t, &flakyRM{log: []byte("first\n" + long + "last")})
	for lines, want := range []string{"", "last", long + "last", "first\n" + long + "last", "first\n" + long + "last"} {
		got, end, err := c.Tail(t.Context(), nil, api.Stream_STREAM_STDOUT, lines, 1<<20)
		if string(got) != want || end != int64(len(long))+10 || err != nil {
			t.Errorf("%d lines: got %d bytes that end at %d, %v", lines, len(got), end, err)
		}
	}
}

func TestADroppedRunIsMarked(t *testing.T) {
	var got strings.Builder
	out := &Output{To: &got, Offset: 5}
	if err := out.deliver(&api.Data{Offset: 105, Bytes: []byte("end")}); err != nil || out.Offset != 108 ||
		!strings.Contains(got.String(), "100 bytes dropped") || !strings.HasSuffix(got.String(), "\nend") {
		t.Errorf("got %q at %d, %v", got.String(), out.Offset, err)
	}
}

func TestAttachCarriesExactBytesThroughCuts(t *testing.T) {
	for size, replay := range map[int]error{0: nil, 1 << 20: nil, inputReplay + 1<<20: ErrInputSpent} {
		data := noise(size)
		in := NewInput(bytes.NewReader(data))
		for attempt, want := range []error{nil, replay} {
			var got bytes.Buffer
			err := serve(t, &flakyRM{}).Attach(t.Context(), nil, in, &Outputs{Stdout: Output{To: &got}})
			if !errors.Is(err, want) || err == nil && !bytes.Equal(got.Bytes(), data) {
				t.Errorf("attempt %d: got %d bytes of %d, %v", attempt+1, got.Len(), size, err)
			}
		}
		in.Close()
	}
}

func TestInputThatCannotBeReadIsNotTakenForItsEnd(t *testing.T) {
	broken, writer := io.Pipe()
	writer.CloseWithError(io.ErrNoProgress)
	if err := serve(t, &flakyRM{}).Attach(t.Context(), nil, NewInput(broken), &Outputs{}); !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("got %v", err)
	}
}

func TestPagesComeInOrderAndEndWithTheirErrorOrTheirReader(t *testing.T) {
	for stopAt, want := range map[uint32][2]int{1: {1, 1}, 4: {4, 3}, 99: {8, 5}} {
		var read, fetched int
		var failure error
		pages(t.Context(), func(task *api.Task, err error) bool {
			if failure = err; err == nil {
				if read++; int(task.Index) != read {
					t.Errorf("task %d came in place %d", task.Index, read)
				}
			}
			return task.GetIndex() != stopAt
		}, func(context.Context) ([]*api.Task, bool, error) {
			if fetched++; fetched == 5 {
				return nil, false, errCut
			}
			return []*api.Task{{Index: uint32(2*fetched - 1)}, {Index: uint32(2 * fetched)}}, true, nil
		})
		if [2]int{read, fetched} != want || (failure != nil) != (stopAt == 99) {
			t.Errorf("stopping at %d: read %d tasks of %d pages, with %v", stopAt, read, fetched, failure)
		}
	}
}
