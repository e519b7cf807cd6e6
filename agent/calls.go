package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/rung/rung/agent/roster"
	"github.com/rung/rung/api"
	"github.com/rung/rung/isolation"
)

// frameSize is the most bytes that go to or from a command's pipe at once.
const frameSize = 128 << 10

// call serves one client's logs, attach or exec, which the RM relays.
type call struct {
	*Agent
	id *api.AttemptID
	// attempt is nil if the node no longer holds it. silent then says that it is known to have written nothing.
	attempt *attempt
	silent  bool

	// ctx ends when the client or the link has gone.
	ctx    context.Context
	cancel context.CancelCauseFunc
	stream api.Nodes_AnswerClient
	// sending is held because the streams of a task share one of gRPC's.
	sending sync.Mutex
	credit  *credit
	// heard is nil until listen, and is closed when the RM has ended the stream.
	heard chan struct{}
}

func (n *node) takeCall(request *api.Call) {
	id := cmp.Or(request.GetLog().GetAttempt(), request.GetAttach().GetAttempt(), request.GetExec().GetAttempt())
	c := &call{Agent: n.Agent, id: id, attempt: n.attempts[roster.KeyOf(id)], silent: n.silent.has(roster.KeyOf(id))}
	n.workers.Go(func() {
		ctx := metadata.AppendToOutgoingContext(c.Agent.ctx, api.CallKey, request.GetId())
		// The client sees a stream that was cut, and resumes it.
		_ = c.rms.callAsNode(ctx, func(ctx context.Context, rm api.NodesClient) error { return c.answer(ctx, rm, request) })
	})
}

func (c *call) answer(ctx context.Context, rm api.NodesClient, request *api.Call) (err error) {
	c.ctx, c.cancel = context.WithCancelCause(ctx)
	defer c.cancel(nil)
	if c.stream, err = rm.Answer(c.ctx, grpc.WaitForReady(true)); err != nil {
		return err
	}
	c.credit = newCredit(request.GetCredit())
	end := &api.End{}
	switch kind := request.GetKind().(type) {
	case *api.Call_Log:
		c.listen(ignoreFrame)
		err = c.logs(kind.Log)
	case *api.Call_Attach:
		err = c.attach(kind.Attach)
	case *api.Call_Exec:
		end.ExitCode, err = c.exec(kind.Exec)
	case *api.Call_Use:
		err = c.tellUse(kind.Use)
	default:
		err = fmt.Errorf("the agent on %s does not know this kind of call; upgrade it", c.name)
	}
	c.listen(ignoreFrame)
	if err != nil {
		end.Error = clip(err.Error(), maxReason)
	}
	if c.ctx.Err() == nil {
		err = errors.Join(c.send(&api.Frame{Kind: &api.Frame_End{End: end}}), c.stream.CloseSend())
	}
	// To cancel sooner would drop the frames that are still on their way.
	<-c.heard
	return err
}

func ignoreFrame(*api.Frame) error { return nil }

// listen hands the client's frames to take, unless something already listens. An error from take cuts the stream.
func (c *call) listen(take func(*api.Frame) error) {
	if c.heard != nil {
		return
	}
	c.heard = make(chan struct{})
	go func() {
		defer close(c.heard)
		for {
			frame, err := c.stream.Recv()
			if err == nil {
				c.credit.add(frame.GetCredit())
				err = take(frame)
			}
			if err != nil {
				c.cancel(err)
				return
			}
		}
	}()
}

func (c *call) send(frame *api.Frame) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	return c.stream.Send(frame)
}

// process returns the attempt's process, or nil if it has none now.
func (c *call) process() *isolation.Attempt {
	if c.attempt == nil || !isClosed(c.attempt.launched) {
		return nil
	}
	return c.attempt.process
}

// awaitProcess is process, once a queued attempt has launched or been given back.
func (c *call) awaitProcess() *isolation.Attempt {
	if c.attempt != nil {
		select {
		case <-c.attempt.launched:
		case <-c.ctx.Done():
		}
	}
	return c.process()
}

func isClosed(ch <-chan struct{}) bool {
	select {
	case <-ch:
		return true
	default:
		return false
	}
}
