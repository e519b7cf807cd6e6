package agent

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/rmconn"
	"github.com/rung/rung/internal/testenv"
)

func TestLogsAreReadFromOffsetsOrTheirTailAndSayWhenTheyArePruned(t *testing.T) {
	r := newRig(t)
	id, silent := r.assign("printf 0123456789; printf abcdef >&2"), r.assign("true")
	r.succeeds(id)
	r.succeeds(silent)
	r.holdsNothing()
	for want, request := range map[string]*api.LogRequest{
		"0123456789|abcdef": {Follow: true},
		"789|":              {StdoutOffset: 7, StderrOffset: -1},
		"9|cdef":            {StdoutOffset: 9, TailBytes: 4},
		"|":                 {StdoutOffset: 99, StderrOffset: 6},
	} {
		request.Attempt = id
		got := r.logs(request)
		equal(t, "the logs", got.stdout+"|"+got.stderr+got.end.GetError(), want)
	}
	equal(t, "a silent task's error", r.logs(&api.LogRequest{Attempt: silent}).end.GetError(), "")
	r.must(os.RemoveAll(filepath.Join(r.agent.dirs.logs, id.Key())))
	r.has(r.logs(&api.LogRequest{Attempt: id}).end.GetError(), "pruned from n1")
}

func TestFollowingWaitsForAQueuedAttemptAndShowsItLive(t *testing.T) {
	r := newRig(t)
	r.fill()
	id, recalled := r.assign("echo first; await more; echo second; echo error >&2"), r.assign("true")
	follow := func(id *api.AttemptID) answer {
		return r.call(&api.Call{Kind: &api.Call_Log{Log: &api.LogRequest{Attempt: id, Follow: true}}})
	}
	live, never := follow(id), follow(recalled)
	r.order(&api.Orders{Recall: ids(recalled)})
	equal(t, "the error", r.drain(never).end.GetError(), "")
	r.signal("go")
	frame, err := live.Recv()
	r.must(err)
	equal(t, "the first bytes", string(frame.GetData().GetBytes()), "first\n")
	r.signal("more")
	got := r.drain(live)
	equal(t, "the rest", got.stdout+got.stderr, "second\nerror\n")
}

func stdin(offset int, data []byte) *api.Frame {
	return &api.Frame{Kind: &api.Frame_Data{Data: &api.Data{Offset: int64(offset), Bytes: data}}}
}

var closeStdin = &api.Frame{Kind: &api.Frame_Close{Close: &api.Position{}}}

func TestAttachPassesEveryByteThroughASmallCapAndACutStream(t *testing.T) {
	r := newRig(t, func(r *rig) { r.options.Config.LogCap = 64 * resource.KiB })
	var input, output []byte
	for i := 0; len(input) < 3<<20; i++ {
		input = fmt.Appendf(input, "%d\n", i)
	}
	id := r.assign("cat", func(a *api.Assignment) { a.Attached = true })
	taken := 0
	// attach goes on until it has had that much output, or the end.
	attach := func(until int) {
		stream := r.call(&api.Call{Kind: &api.Call_Attach{Attach: &api.LogRequest{Attempt: id, StdoutOffset: int64(len(output))}}})
		defer stream.hangUp()
		for sent := taken; len(output) < until; {
			for sent < min(len(input), taken+1<<20) {
				part := input[sent:min(len(input), sent+50_000)]
				r.must(stream.Send(stdin(sent, part)))
				if sent += len(part); sent == len(input) {
					r.must(stream.Send(closeStdin))
				}
			}
			frame, err := stream.Recv()
			r.must(err)
			if frame.GetEnd() != nil {
				equal(t, "the error", frame.GetEnd().GetError(), "")
				return
			}
			taken, output = max(taken, int(frame.GetAck().GetOffset())), append(output, frame.GetData().GetBytes()...)
			r.must(stream.Send(&api.Frame{Kind: &api.Frame_Ack{Ack: &api.Position{Stream: api.Stream_STREAM_STDOUT, Offset: int64(len(output))}}}))
		}
	}
	attach(1 << 20)
	attach(len(input) + 1)
	if !bytes.Equal(output, input) {
		t.Errorf("%d bytes went in, and %d others came out", len(input), len(output))
	}
	equal(t, "success", r.ended(id).GetResult().Succeeded(), true)
}

func TestExecRunsBesideTheTask(t *testing.T) {
	r := newRig(t)
	id := r.assign("echo mine > file; signal ready; await go")
	r.await("ready")
	exec := func(request *api.ExecRequest) answer {
		request.Attempt = id
		return r.call(&api.Call{Kind: &api.Call_Exec{Exec: request}})
	}
	stream := exec(&api.ExecRequest{Command: []string{"sh", "-c", "cat file -; echo $RUNG_JOB >&2; exit 4"}})
	r.must(errors.Join(stream.Send(stdin(0, []byte("typed\n"))), stream.Send(closeStdin)))
	got := r.drain(stream)
	equal(t, "the output", got.stdout+got.stderr, "mine\ntyped\n7\n")
	equal(t, "the exit code", got.end.GetExitCode(), 4)

	stream = exec(&api.ExecRequest{Command: []string{"sh", "-c", "read line; stty size; echo $TERM"}, Terminal: &api.Window{Rows: 1, Columns: 1}, Term: "vt100"})
	r.must(errors.Join(stream.Send(&api.Frame{Kind: &api.Frame_Resize{Resize: &api.Window{Rows: 30, Columns: 90}}}), stream.Send(stdin(0, []byte("\n")))))
	r.has(r.drain(stream).stdout, "30 90\r\nvt100")

	r.has(r.drain(exec(&api.ExecRequest{Command: []string{"no-such-program"}})).end.GetError(), "no-such-program")
	r.signal("go")
	r.succeeds(id)
	r.has(r.drain(exec(&api.ExecRequest{Command: []string{"true"}})).end.GetError(), "not running")
}

func TestFinishedLogsAreCopiedInOneBundleWithTheirGaps(t *testing.T) {
	r := newRig(t, func(r *rig) { r.options.Config.LogCap, r.rm.withhold = 64*resource.KiB, true })
	small, large := r.assign("echo out; echo error >&2"), r.assign("seq 100000")
	r.ended(small)
	written := r.ended(large).GetResult().GetStdoutBytes()
	r.order(&api.Orders{Acknowledged: ids(small, large)})
	testenv.Eventually(t, "the janitor to be told", func() bool {
		usage := r.agent.janitor.Usage()
		return usage.Entries == 2 && usage.Running+usage.Uncopied == 0
	})
	r.rm.locked(func() {
		equal(t, "the number of bundles", r.rm.logBundles, 1)
		equal(t, "the marks of the log that has two streams", len(r.rm.logs["1/order"]), 16)
		delete(r.rm.logs, "1/order")
		equal(t, "the number of runs", len(r.rm.logs), 4)
		equal(t, "the small log", r.rm.logs["1/stdout/0"]+r.rm.logs["1/stderr/0"], "out\nerror\n")
		equal(t, "whether the start is kept", strings.HasPrefix(r.rm.logs["2/stdout/0"], "1\n2\n"), true)
		for name, run := range r.rm.logs {
			if !strings.HasSuffix(name, "/0") && (name != fmt.Sprint("2/stdout/", written-int64(len(run))) || !strings.HasSuffix(run, "\n100000\n")) {
				t.Errorf("%s has %d bytes, of %d written", name, len(run), written)
			}
		}
	})
}

func TestALogThatTheRMRefusesIsNotTakenForCopiedNorSentAgain(t *testing.T) {
	r := newRig(t, func(r *rig) { r.rm.logRefusal = status.Error(codes.FailedPrecondition, "over the limit") })
	r.ended(r.assign("echo out"))
	testenv.Eventually(t, "the log to be offered", func() (offered bool) {
		r.rm.locked(func() { offered = r.rm.logBundles > 0 })
		return offered && len(r.agent.janitor.Uncopied(1)) == 0
	})
	equal(t, "the number of only copies", r.agent.janitor.Usage().Uncopied, 1)
}

func TestTheTasksSocketPassesOnOnlyJobCallsThatCarryAToken(t *testing.T) {
	r := newRig(t)
	<-r.agent.Welcomed()
	dial := func(pairs ...string) *rmconn.Conn {
		conn, err := rmconn.Dial(filepath.Join(r.agent.dirs.shared, "rm.sock"), nil, pairs...)
		r.must(err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	for _, pairs := range [][]string{nil, {api.TokenKey, ""}, {api.TokenKey, "", api.TokenKey, "x"}} {
		_, err := api.NewJobsClient(dial(pairs...)).GetJob(t.Context(), &api.JobRef{Job: 7})
		equal(t, "the code without a token", status.Code(err), codes.Unauthenticated)
	}
	conn := dial(api.TokenKey, "token", api.NodeKey, "n1", "authorization", "root")
	fetch, err := api.NewNodesClient(conn).Fetch(t.Context(), &api.FetchRequest{})
	r.must(err)
	_, err = fetch.Recv()
	equal(t, "the code of a node's call", status.Code(err), codes.PermissionDenied)

	jobs := api.NewJobsClient(conn)
	job, err := jobs.GetJob(t.Context(), &api.JobRef{Job: 7})
	r.must(err)
	equal(t, "the reply", fmt.Sprint(job.GetId(), job.GetName()), "7seen")
	r.rm.locked(func() {
		seen := r.rm.jobsMetadata
		equal(t, "the identity", fmt.Sprint(seen[api.TokenKey], seen[api.NodeKey], seen["authorization"]), "[token] [] []")
	})
	_, err = jobs.GetJob(t.Context(), &api.JobRef{})
	equal(t, "the error", err.Error(), status.Error(codes.NotFound, "there is no job 0").Error())

	echo, err := jobs.Attach(t.Context())
	r.must(err)
	r.must(errors.Join(echo.Send(stdin(5, []byte("both ways"))), echo.CloseSend()))
	frame, err := echo.Recv()
	r.must(err)
	equal(t, "the echo", string(frame.GetData().GetBytes()), "both ways")
	_, err = echo.Recv()
	equal(t, "the end", err, io.EOF)

	r.rm.server.Stop()
	_, err = jobs.GetJob(t.Context(), &api.JobRef{Job: 7})
	equal(t, "the code while the RM is away", status.Code(err), codes.Unavailable)
}

func TestTasksTogetherCanKeepOnlySoManyCallsOpen(t *testing.T) {
	r := newRig(t)
	<-r.agent.Welcomed()
	var jobs api.JobsClient
	for open := 0; open <= maxTaskCalls; open++ {
		if open%100 == 0 {
			conn, err := rmconn.Dial(filepath.Join(r.agent.dirs.shared, "rm.sock"), nil, api.TokenKey, "token")
			r.must(err)
			t.Cleanup(func() { conn.Close() })
			jobs = api.NewJobsClient(conn)
		}
		echo, err := jobs.Attach(t.Context())
		r.must(err)
		_ = echo.Send(stdin(0, []byte("x"))) // Recv gives the reason for a failure.
		if _, err := echo.Recv(); (err != nil) != (open == maxTaskCalls) {
			t.Fatalf("with %d open, a call gave %v", open, err)
		}
	}
}

func TestATaskWithATokenFindsRungOnItsPath(t *testing.T) {
	r := newRig(t, func(r *rig) {
		bin := testenv.ShortDir(t)
		r.must(os.Symlink(filepath.Join(r.options.BinDir, "rung-init"), filepath.Join(bin, "rung-init")))
		r.must(os.WriteFile(filepath.Join(bin, "rung"), []byte("#!/bin/sh\necho $0"), 0o700))
		r.options.BinDir = bin
	})
	got := r.succeeds(r.assign("rung", func(a *api.Assignment) { a.Attempts[0].Token, a.Stage.Env = "token", map[string]string{"PATH": "/bin"} }))
	equal(t, "the program", got, "/run/rung/bin/rung\n")
}
