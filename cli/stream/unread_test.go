package stream

import (
	"context"
	"io"
	"testing"

	"google.golang.org/grpc"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
)

// oneTask is an RM that knows one task.
type oneTask struct {
	api.JobsClient
	task *api.Task
}

func (o oneTask) ListTasks(context.Context, *api.ListTasksRequest, ...grpc.CallOption) (*api.ListTasksReply, error) {
	return &api.ListTasksReply{Tasks: []*api.Task{o.task}}, nil
}

func TestEitherStreamOfASuccessMustBeReadToItsEnd(t *testing.T) {
	for name, c := range map[string]struct {
		stdout, stderr int64
		code           int32
		whole          bool
	}{
		"both were read":         {5, 5, 0, true},
		"stdout was not":         {4, 5, 0, false},
		"stderr was not":         {5, 4, 0, false},
		"the attempt had failed": {0, 0, 1, true},
	} {
		attempt := &api.Attempt{Result: &api.Result{Cause: api.Cause_CAUSE_EXITED, ExitCode: c.code, StdoutBytes: 5, StderrBytes: 5}}
		task := &api.Task{Stage: "main", Attempts: []*api.Attempt{attempt}}
		logs := Logs{client: &client.Client{JobsClient: oneTask{task: task}}}
		logs.flaws.noteUnread(unread{
			task: task, attempt: attempt,
			shown: client.Outputs{Stdout: client.Output{To: io.Discard, Offset: c.stdout}, Stderr: client.Output{To: io.Discard, Offset: c.stderr}},
		})
		if err := logs.checkUnread(t.Context(), 1); (err == nil) != c.whole {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
