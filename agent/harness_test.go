package agent

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithNetwork(m) }

// rig is a real agent, with real sandboxes, linked to a fake RM. The node has room for two tasks.
type rig struct {
	*testing.T
	rm      *fakeRM
	options Options
	agent   *Agent
	// shared is a directory that every task has mounted, and through which tests and tasks wait for each other.
	shared string
	stop   func()
	serial uint64
	said   lockedBuffer
}

type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

var taskSize = resource.Room{CPU: resource.Core, Memory: 64 * resource.MiB}

// newRig starts the RM and the agent, once adjust has had its say.
func newRig(t *testing.T, adjust ...func(*rig)) *rig {
	t.Helper()
	testenv.NeedNamespaces(t)
	dir := testenv.ShortDir(t)
	r := &rig{T: t, rm: newFakeRM(filepath.Join(dir, "rm.sock")), shared: filepath.Join(dir, "shared")}
	r.must(os.Mkdir(r.shared, 0o777))
	r.must(os.Chmod(r.shared, 0o777))
	config := DefaultConfig()
	config.Name, config.RM, config.Address = "n1", r.rm.socket, "127.0.0.1"
	config.CPU, config.Memory = 2*taskSize.CPU, 8*taskSize.Memory
	config.Mounts = []Mount{{Path: r.shared, Users: []string{"*"}, Writable: true}}
	config.Health.Listen = "127.0.0.1:0"
	config.Health.WarnOnly = []string{"disk.root.space", "disk.work.space", "disk.logs.space", "memory"}
	config.Health.Timeout = testenv.Patience
	r.options = Options{
		Dir: filepath.Join(dir, "agent"), Config: config, BinDir: testenv.Binaries(t, "rung-init"),
		Log: slog.New(slog.NewTextHandler(&r.said, nil)),
	}
	for _, f := range adjust {
		f(r)
	}
	r.must(r.rm.start())
	t.Cleanup(func() {
		if r.agent != nil {
			if err := r.agent.Destroy(); err != nil {
				t.Error(err)
			}
		}
		r.rm.server.Stop()
		if t.Failed() {
			t.Log(r.said.String())
		}
	})
	r.start()
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// start starts an agent, and waits for its hello.
func (r *rig) start() *api.Hello {
	r.Helper()
	agent, err := Open(r.options)
	r.must(err)
	ctx, cancel := context.WithCancel(context.Background())
	stopped := make(chan error, 1)
	r.agent, r.stop = agent, func() { cancel(); r.must(<-stopped) }
	go func() { stopped <- agent.Run(ctx) }()
	var hello *api.Hello
	r.until("a hello", func() bool {
		if n := len(r.rm.hellos); n > 0 {
			hello = r.rm.hellos[n-1]
		}
		return hello.GetProcess() == agent.process
	})
	return hello
}

// until waits for a condition of the fake RM.
func (r *rig) until(what string, holds func() bool) {
	r.Helper()
	testenv.Eventually(r, what, func() (held bool) {
		r.rm.locked(func() { held = holds() })
		return held
	})
}

func (r *rig) order(orders *api.Orders) {
	r.Helper()
	r.until("a link", func() bool { return r.rm.link != nil && r.rm.link.Send(orders) == nil })
}

// assignment is of one attempt that runs a script. The script may `await NAME`, which the test then signals.
func (r *rig) assignment(script string) *api.Assignment {
	r.serial++
	prelude := "await() { until [ -e " + r.shared + "/$1 ]; do sleep 0.01; done; }; signal() { : > " + r.shared + "/$1; }\n"
	return &api.Assignment{
		Epoch: r.rm.epoch, BootId: r.agent.bootID, User: "ann",
		Stage: &api.StageSpec{
			Name: "map", Count: 3, Command: []string{"/bin/sh", "-c", prelude + script}, Size: api.NewRoom(taskSize),
			Grace: durationpb.New(time.Hour), Mounts: []*api.Mount{{Path: r.shared, Writable: true}},
		},
		Attempts: []*api.Order{{Id: &api.AttemptID{Cluster: testCluster, Serial: r.serial, Job: 7, Index: 1}, Number: 1}},
	}
}

func (r *rig) assign(script string, adjust ...func(*api.Assignment)) *api.AttemptID {
	r.Helper()
	assignment := r.assignment(script)
	for _, f := range adjust {
		f(assignment)
	}
	r.order(&api.Orders{Assignments: []*api.Assignment{assignment}})
	return assignment.Attempts[0].Id
}

func asCleanup(a *api.Assignment) {
	a.Kind, a.Outcome, a.Attempts[0].Reserved = api.StageKind_STAGE_KIND_CLEANUP, api.State_STATE_CANCELLED, true
	a.Stage.Name, a.Stage.Size.Millicores, a.Stage.TimeLimit = "cleanup", 250, durationpb.New(5*time.Minute)
}

func withFile(name, hash string) func(*api.Assignment) {
	return func(a *api.Assignment) { a.Files = append(a.Files, &api.File{Name: name, Hash: hash}) }
}

func (r *rig) signal(name string) { r.must(os.WriteFile(filepath.Join(r.shared, name), nil, 0o666)) }

func (r *rig) await(name string) {
	r.Helper()
	testenv.Eventually(r, "a task to signal "+name, func() bool { return exists(filepath.Join(r.shared, name)) })
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (r *rig) started(ids ...*api.AttemptID) {
	r.Helper()
	for _, id := range ids {
		r.until("a start", func() bool { return r.rm.started[id.GetSerial()] })
	}
}

// fill takes all the node's room until the test signals "go".
func (r *rig) fill() {
	r.Helper()
	r.started(r.assign("await go"), r.assign("await go"))
}

func (r *rig) ended(id *api.AttemptID) (end *api.Ended) {
	r.Helper()
	r.until("a result", func() bool {
		if ends := r.rm.ended[id.GetSerial()]; len(ends) > 0 {
			end = ends[0]
		}
		return end != nil
	})
	return end
}

// endsAs checks the cause, and that the reason has the words.
func (r *rig) endsAs(id *api.AttemptID, cause api.Cause, words ...string) *api.Ended {
	r.Helper()
	end := r.ended(id)
	if end.GetResult().GetCause() != cause || cause == api.Cause_CAUSE_NOT_STARTED && end.GetStartedAt() != nil {
		r.Fatalf("ended as %v, want %s", end, cause)
	}
	r.has(end.GetResult().GetReason(), words...)
	return end
}

func (r *rig) has(text string, words ...string) {
	r.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			r.Errorf("%q is not in:\n%s", word, text)
		}
	}
}

// succeeds returns the attempt's standard output.
func (r *rig) succeeds(id *api.AttemptID) string {
	r.Helper()
	result, got := r.ended(id).GetResult(), r.logs(&api.LogRequest{Attempt: id})
	if !result.Succeeded() || result.GetReason() != "" {
		r.Fatalf("failed with %v, and wrote %q", result, got.stderr)
	}
	return got.stdout
}

func (r *rig) call(call *api.Call) answer {
	r.Helper()
	call.Id = "call"
	r.order(&api.Orders{Calls: []*api.Call{call}})
	select {
	case a := <-r.rm.answers:
		return a
	case <-time.After(testenv.Patience):
		r.Fatal("the call was not answered")
		return answer{}
	}
}

type streams struct {
	stdout, stderr string
	end            *api.End
}

// drain reads an answer to its end.
func (r *rig) drain(a answer) (got streams) {
	r.Helper()
	defer a.hangUp()
	for got.end == nil {
		frame, err := a.Recv()
		r.must(err)
		if got.end = frame.GetEnd(); frame.GetData().GetStream() == api.Stream_STREAM_STDERR {
			got.stderr += string(frame.GetData().GetBytes())
		} else {
			got.stdout += string(frame.GetData().GetBytes())
		}
	}
	return got
}

func (r *rig) logs(request *api.LogRequest) streams {
	r.Helper()
	return r.drain(r.call(&api.Call{Kind: &api.Call_Log{Log: request}}))
}

// holdsNothing waits until the node has forgotten every attempt.
func (r *rig) holdsNothing() {
	r.Helper()
	testenv.Eventually(r, "the node to hold nothing", func() bool {
		var held int
		r.must(r.agent.ask(r.Context(), func(n *node) { held = len(n.attempts) }))
		inputs, _ := os.ReadDir(r.agent.dirs.inputs)
		records, _ := filepath.Glob(filepath.Join(r.agent.dirs.tasks, "*", "*-000000c1"))
		return held+len(inputs)+len(records) == 0
	})
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s is %v, want %v", what, got, want)
	}
}

func ids(ids ...*api.AttemptID) []*api.AttemptID { return ids }
