package rmlite

import (
	"context"
	"crypto/rand"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/cluster"
)

// answerWithin is how long a node may take to open the stream that it was asked for.
const answerWithin = 30 * time.Second

// ends are the two directions of a client's stream. recv is nil if the client only listens.
type ends struct {
	send func(*api.Frame) error
	recv func() (*api.Frame, error)
}

// pendingCall waits for a node to answer. The node's stream lasts as long as ctx.
type pendingCall struct {
	node     string
	ctx      context.Context
	answered chan api.Nodes_AnswerServer
}

func (s *switchboard) expect(id string, call *pendingCall) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.calls == nil {
		s.calls = map[string]*pendingCall{}
	}
	s.calls[id] = call
}

// claim removes and returns a call that waits for a node, or nil.
func (s *switchboard) claim(id, node string) *pendingCall {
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
func (nodesService) Answer(stream api.Nodes_AnswerServer) error {
	ctx := stream.Context()
	l, _ := callOf(ctx)
	call := l.links.claim(firstValue(ctx, api.CallKey), nodeOf(ctx))
	if call == nil {
		return status.Error(codes.NotFound, "nobody waits for this answer")
	}
	call.answered <- stream
	// Not the stream's own end: frames that the node sent before it may be still unread.
	<-call.ctx.Done()
	return nil
}

// relay has a node open a stream, and joins it to a client's. Flow control passes through: a slow reader slows the writer.
func (l *leader) relay(ctx context.Context, node string, call *api.Call, client ends) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	call.Id = rand.Text()
	pending := &pendingCall{node: node, ctx: ctx, answered: make(chan api.Nodes_AnswerServer, 1)}
	l.links.expect(call.Id, pending)
	defer l.links.claim(call.Id, node)

	var link cluster.LinkID
	if err := l.do(func(c *cluster.Cluster, _ time.Time) (err error) {
		link, err = c.Call(node, call)
		return err
	}); err != nil {
		return err
	}
	cut := status.Errorf(codes.Unavailable, "the stream from node %s was cut", node)
	line := l.links.line(link)
	if line == nil {
		return cut
	}
	defer context.AfterFunc(line.ctx, hangUp)()

	var stream api.Nodes_AnswerServer
	select {
	case stream = <-pending.answered:
	case <-time.After(answerWithin):
		return cut
	case <-ctx.Done():
		return cut
	}
	if client.recv != nil {
		go func() {
			for frame, err := client.recv(); err == nil && stream.Send(frame) == nil; frame, err = client.recv() {
			}
		}()
	}
	for {
		frame, err := stream.Recv()
		switch end := frame.GetEnd(); {
		case err != nil:
			return cut
		case end.GetError() != "" && call.GetExec() != nil:
			return status.Error(codes.FailedPrecondition, end.Error)
		case end.GetError() != "":
			return status.Error(codes.NotFound, end.Error)
		}
		if err := client.send(frame); err != nil || frame.GetEnd() != nil {
			return err
		}
	}
}
