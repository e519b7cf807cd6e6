package agent

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
)

const testCluster = 0xc1

// fakeRM speaks the real protocol, decides nothing, and records what it hears.
type fakeRM struct {
	api.UnimplementedNodesServer
	api.UnimplementedJobsServer
	socket  string
	server  *grpc.Server
	answers chan answer

	mu sync.Mutex
	// What a test sets.
	epoch            uint64
	heartbeat        time.Duration
	logRefusal       error
	mute, withhold   bool // It answers no heartbeat, and acknowledges no result.
	refusal          error
	tars             map[string][]byte        // By hash, and "" for inputs.
	gates            map[string]chan struct{} // A fetch of the hash waits for it.
	nextOutputHangs  bool
	outputsAreFailed bool
	// What the node did.
	link          api.Nodes_LinkServer
	hellos        []*api.Hello
	offer         *api.Offer
	started       map[uint64]bool
	stuck         map[uint64]int
	ended         map[uint64][]*api.Ended
	fetches       map[string]int
	outputTries   int
	failedFiles   int
	outputs       map[uint64]map[string]string
	logs          map[string]string
	logBundles    int
	jobsMetadata  metadata.MD
	largestReport int
}

type answer struct {
	api.Nodes_AnswerServer
	hangUp func()
}

func newFakeRM(socket string) *fakeRM {
	return &fakeRM{
		socket: socket, answers: make(chan answer), epoch: 1, heartbeat: 30 * time.Second,
		tars: map[string][]byte{}, gates: map[string]chan struct{}{}, started: map[uint64]bool{}, stuck: map[uint64]int{},
		ended: map[uint64][]*api.Ended{}, fetches: map[string]int{}, outputs: map[uint64]map[string]string{}, logs: map[string]string{},
	}
}

func (rm *fakeRM) start() error {
	listener, err := net.Listen("unix", rm.socket)
	if err != nil {
		return err
	}
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	api.RegisterNodesServer(server, rm)
	api.RegisterJobsServer(server, rm)
	go func() { _ = server.Serve(listener) }()
	rm.server = server
	return nil
}

func (rm *fakeRM) locked(do func()) {
	rm.mu.Lock()
	defer rm.mu.Unlock()
	do()
}

func (rm *fakeRM) Link(stream api.Nodes_LinkServer) error {
	defer rm.locked(func() {
		if rm.link == stream {
			rm.link = nil
		}
	})
	for {
		report, err := stream.Recv()
		if err != nil {
			return err
		}
		if rm.locked(func() { err = rm.hear(stream, report) }); err != nil {
			return err
		}
	}
}

func (rm *fakeRM) hear(stream api.Nodes_LinkServer, report *api.Report) error {
	orders := &api.Orders{}
	if hello := report.GetHello(); hello != nil {
		if rm.hellos = append(rm.hellos, hello); rm.refusal != nil {
			return rm.refusal
		}
		rm.link, rm.offer = stream, hello.GetOffer()
		orders.Welcome = &api.Welcome{Cluster: testCluster, Epoch: rm.epoch, Heartbeat: durationpb.New(rm.heartbeat)}
	} else if rm.mute {
		return nil
	}
	if report.GetOffer() != nil {
		rm.offer = report.GetOffer()
	}
	for _, held := range report.GetStarted() {
		rm.started[held.GetId().GetSerial()] = true
	}
	for _, id := range report.GetStuck() {
		rm.stuck[id.GetSerial()]++
	}
	for _, end := range report.GetEnded() {
		rm.ended[end.GetId().GetSerial()] = append(rm.ended[end.GetId().GetSerial()], end)
		if !rm.withhold {
			orders.Acknowledged = append(orders.Acknowledged, end.GetId())
		}
	}
	rm.largestReport = max(rm.largestReport, len(report.GetEnded()))
	return stream.Send(orders)
}

// serve offers files under a hash of their own, and returns it. Content that begins with "->" makes a link.
func (rm *fakeRM) serve(files map[string]string) string {
	packed := tarOf(files)
	hash := fmt.Sprintf("%x", sha256.Sum256(packed))
	rm.locked(func() { rm.tars[hash] = packed })
	return hash
}

func tarOf(files map[string]string) []byte {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		content := []byte(files[name])
		if target, isLink := bytes.CutPrefix(content, []byte("->")); isLink {
			_ = w.WriteHeader(&tar.Header{Typeflag: tar.TypeSymlink, Name: name, Linkname: string(target)})
			continue
		}
		_ = w.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: int64(len(content))})
		_, _ = w.Write(content)
	}
	_ = w.Close()
	return packed.Bytes()
}

func (rm *fakeRM) Fetch(request *api.FetchRequest, stream api.Nodes_FetchServer) error {
	var packed []byte
	var gate chan struct{}
	rm.locked(func() {
		rm.fetches[request.GetHash()]++
		packed, gate = rm.tars[request.GetHash()], rm.gates[request.GetHash()]
	})
	if packed == nil || len(metadata.ValueFromIncomingContext(stream.Context(), api.NodeKey)) != 1 {
		return status.Error(codes.NotFound, "the glob matches nothing")
	}
	w := api.NewChunkWriter(func(b []byte) error { return stream.Send(&api.Chunk{Bytes: b}) })
	if gate != nil {
		_, _ = w.Write(packed[:513])
		_ = w.Flush()
		packed = packed[513:]
		select {
		case <-gate:
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
	_, err := w.Write(packed)
	return errors.Join(err, w.Flush())
}

// unpack returns the regular files of the bundle that r gives.
func unpack(r io.Reader) (map[string]string, error) {
	data, err := io.ReadAll(r)
	if err != nil {
		return nil, err
	}
	opened, err := bundle.Open(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	files := map[string]string{}
	for names := slices.Clone(opened.List(".")); len(names) > 0; {
		name := names[0]
		names = append(names[1:], opened.List(name)...)
		if entry, err := opened.Entry(name); err == nil {
			content, _ := io.ReadAll(entry)
			files[name] = string(content)
		}
	}
	return files, nil
}

func (rm *fakeRM) StoreOutput(stream api.Nodes_StoreOutputServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	files, err := unpack(api.NewChunkReader(first.GetBytes(), stream.Recv))
	var hangs bool
	if rm.locked(func() { hangs, rm.nextOutputHangs = rm.nextOutputHangs, false }); hangs {
		<-stream.Context().Done()
		return stream.Context().Err()
	}
	rm.mu.Lock()
	defer rm.mu.Unlock()
	if first.GetFailed() && rm.outputsAreFailed {
		return status.Error(codes.ResourceExhausted, "not stored")
	} else if first.GetFailed() {
		rm.failedFiles++
		return stream.SendAndClose(&emptypb.Empty{})
	}
	if rm.outputTries++; err != nil || rm.outputsAreFailed {
		return status.Errorf(codes.Unavailable, "not stored: %v", err)
	}
	rm.outputs[first.GetAttempt().GetSerial()] = files
	return stream.SendAndClose(&emptypb.Empty{})
}

func (*fakeRM) AgreeOnImage(_ context.Context, offer *api.ImageDigest) (*api.ImageDigest, error) {
	return offer, nil
}

func (rm *fakeRM) StoreLogs(stream api.Nodes_StoreLogsServer) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	files, err := unpack(api.NewChunkReader(first.GetBytes(), stream.Recv))
	if err != nil {
		return err
	}
	rm.locked(func() { maps.Copy(rm.logs, files); rm.logBundles++ })
	if rm.logRefusal != nil {
		return rm.logRefusal
	}
	return stream.SendAndClose(&emptypb.Empty{})
}

func (rm *fakeRM) Answer(stream api.Nodes_AnswerServer) error {
	ctx, hangUp := context.WithCancel(stream.Context())
	defer hangUp()
	select {
	case rm.answers <- answer{stream, hangUp}:
		<-ctx.Done()
	case <-ctx.Done():
	}
	return nil
}

func (rm *fakeRM) GetJob(ctx context.Context, ref *api.JobRef) (*api.Job, error) {
	rm.locked(func() { rm.jobsMetadata, _ = metadata.FromIncomingContext(ctx) })
	if ref.GetJob() == 0 {
		return nil, status.Error(codes.NotFound, "there is no job 0")
	}
	return &api.Job{Id: ref.GetJob(), Name: "seen"}, nil
}

// Attach echoes.
func (rm *fakeRM) Attach(stream api.Jobs_AttachServer) error {
	for {
		frame, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if err := stream.Send(frame); err != nil {
			return err
		}
	}
}
