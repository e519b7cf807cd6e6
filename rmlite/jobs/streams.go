package jobs

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/files"
	"github.com/rung/rung/rmlite/links"
)

// ReadLog sends an attempt's logs.
func (j *Jobs) ReadLog(ctx context.Context, who auth.Caller, request *api.LogRequest, send func(*api.Frame) error) error {
	return j.sendLogs(ctx, who, request, &api.Call{Kind: &api.Call_Log{Log: request}}, links.Client{Send: send})
}

// Attach joins a client to an attempt's standard streams.
func (j *Jobs) Attach(ctx context.Context, who auth.Caller, request *api.LogRequest, client links.Client) error {
	defer j.attend(who, request.GetAttempt().GetJob())()
	return j.sendLogs(ctx, who, request, &api.Call{Kind: &api.Call_Attach{Attach: request}}, client)
}

// Exec runs a command in a running attempt's sandbox.
func (j *Jobs) Exec(ctx context.Context, who auth.Caller, request *api.ExecRequest, client links.Client) error {
	switch attempt, err := j.ownedAttempt(ctx, who, request.GetAttempt()); {
	case err != nil:
		return err
	case len(request.Command) == 0 || proto.Size(request) > int(jobspec.MaxSpecBytes):
		return errs.Invalid.Errorf("give a command, of at most %s", jobspec.MaxSpecBytes)
	case attempt.Result != nil:
		return errs.Precondition.New("that attempt has ended, and its sandbox is gone")
	default:
		window := j.Links.Budget.Open(who.Name)
		defer window.Close()
		return j.Links.Relay(ctx, attempt.Node, &api.Call{Kind: &api.Call_Exec{Exec: request}}, client, window)
	}
}

// sendLogs serves logs from their copy if there is a sound one, and otherwise from the node.
func (j *Jobs) sendLogs(ctx context.Context, who auth.Caller, request *api.LogRequest, call *api.Call, client links.Client) error {
	attempt, err := j.ownedAttempt(ctx, who, request.GetAttempt())
	if err != nil {
		return err
	}
	window := j.Links.Budget.Open(who.Name)
	defer window.Close()
	var badCopy error
	if result := attempt.Result; result != nil {
		// The node of a lost attempt never said how much it wrote.
		if result.StdoutBytes+result.StderrBytes == 0 && (result.Usage != nil || attempt.StartedAt == nil) {
			return client.Send(files.EndFrame)
		}
		var sent bool
		sent, badCopy = j.Files.SendLogs(ctx, request, client.Send, window)
		if sent {
			return badCopy
		}
	}
	switch err = j.Links.Relay(ctx, attempt.Node, call, client, window); {
	case err != nil && badCopy != nil:
		return badCopy
	case errs.NotFound.Has(err):
		// The node may have copied and pruned them meanwhile.
		if sent, err := j.Files.SendLogs(ctx, request, client.Send, window); sent || err != nil {
			return err
		}
	}
	return j.lostLogs(ctx, attempt.Id.Job, err)
}

func (j *Jobs) ownedAttempt(ctx context.Context, who auth.Caller, id *api.AttemptID) (*api.Attempt, error) {
	if id == nil {
		return nil, errs.Invalid.New("the request names no attempt")
	}
	if _, err := j.owned(ctx, who, id.Job); err != nil {
		return nil, err
	}
	attempts, err := j.Catalog.Attempts(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case len(attempts) == 0:
		return nil, errs.NotFound.Errorf("job %d has no such attempt; it may have been moved before it began", id.Job)
	}
	return attempts[0], nil
}
