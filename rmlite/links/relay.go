package links

import (
	"context"
	"crypto/rand"
	"sync"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/flow"
)

// answerWithin is how long a node may take to open the stream that it was asked for.
const answerWithin = 30 * time.Second

// Client is the two directions of a client's stream. Recv is nil if the client only listens.
type Client struct {
	// Send returns when a frame's data has left the RM.
	Send func(*api.Frame) error
	Recv func() (*api.Frame, error)
}

// AnswerStream is the stream that a node opens when it is called.
type AnswerStream interface {
	Send(*api.Frame) error
	// Recv returns a frame whose bytes last until the next call.
	Recv() (*api.Frame, error)
}

// pendingCalls has the calls that no node has answered yet, by id. Its zero value is ready.
type pendingCalls struct {
	mu    sync.Mutex
	calls map[string]*pendingCall
}

// pendingCall waits for a node to answer. The node's stream lasts as long as ctx.
type pendingCall struct {
	node     string
	ctx      context.Context
	answered chan AnswerStream
}

func (s *pendingCalls) expect(id string, call *pendingCall) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls == nil {
		s.calls = map[string]*pendingCall{}
	}
	s.calls[id] = call
}

// claim removes and returns a call that waits for a node, or nil.
func (s *pendingCalls) claim(id, node string) *pendingCall {
	s.mu.Lock()
	defer s.mu.Unlock()
	call := s.calls[id]
	if call == nil || call.node != node {
		return nil
	}
	delete(s.calls, id)
	return call
}

// Answer hands a node's stream to the client's call that asked for it.
func (l *Links) Answer(node, callID string, stream AnswerStream) error {
	call := l.calls.claim(callID, node)
	if call == nil {
		return errs.NotFound.New("nobody waits for this answer")
	}
	call.answered <- stream
	// Not the stream's own end: frames that the node sent before it may be still unread.
	<-call.ctx.Done()
	return nil
}

// Relay has a node open a stream, and joins it to a client's. A slow reader slows the writer, since the node gets
// credit, within the window, only as the client takes what was sent.
func (l *Links) Relay(ctx context.Context, node string, call *api.Call, client Client, window *flow.Window) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	call.Id, call.Credit = rand.Text(), flow.Least
	pending := &pendingCall{node: node, ctx: ctx, answered: make(chan AnswerStream, 1)}
	l.calls.expect(call.Id, pending)
	defer l.calls.claim(call.Id, node)

	var link cluster.LinkID
	if err := l.Loop.Do(func(c *cluster.Cluster, _ time.Time) (err error) {
		link, err = c.Call(node, call)
		return err
	}); err != nil {
		return err
	}
	cut := errs.Unavailable.Errorf("the stream from node %s was cut", node)
	line := l.board.line(link)
	if line == nil {
		return cut
	}
	defer context.AfterFunc(line.ctx, hangUp)()

	var stream AnswerStream
	select {
	case stream = <-pending.answered:
	case <-time.After(answerWithin):
		return cut
	case <-ctx.Done():
		return cut
	}
	var sending sync.Mutex
	toNode := func(frame *api.Frame) error {
		sending.Lock()
		defer sending.Unlock()
		return stream.Send(frame)
	}
	if client.Recv != nil {
		go forwardInput(client, toNode)
	}
	for credit := call.Credit; ; {
		frame, err := stream.Recv()
		switch end := frame.GetEnd(); {
		case err != nil:
			return cut
		case end.GetError() != "" && call.GetExec() != nil:
			return errs.Precondition.New(end.Error)
		case end.GetError() != "":
			return errs.NotFound.New(end.Error)
		case end != nil:
			return client.Send(frame)
		}
		backlog := frame.Backlog
		credit, frame.Backlog = credit-frame.Cost(), 0
		if err := client.Send(frame); err != nil {
			return err
		}
		if size := window.Fit(max(backlog, credit)); credit <= size/2 {
			// If the node's stream has ended, Recv says how.
			_ = toNode(&api.Frame{Kind: &api.Frame_Credit{Credit: size - credit}})
			credit = size
		}
	}
}

// forwardInput drops credit, which is only the RM's to give.
func forwardInput(client Client, toNode func(*api.Frame) error) {
	for {
		frame, err := client.Recv()
		if err != nil || frame.GetCredit() == 0 && toNode(frame) != nil {
			return
		}
	}
}
