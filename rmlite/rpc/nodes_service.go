package rpc

import (
	"context"
	"io"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/rmlite/auth"
	"github.com/rung/rung/rmlite/files"
	"github.com/rung/rung/rmlite/links"
)

// nodesService serves one call of an agent.
type nodesService struct {
	api.UnimplementedNodesServer
	links *links.Links
	files *files.Files
	who   auth.Caller
	// remote is nil on the unix socket.
	remote    *remotePeer
	turnstile *turnstile
}

// node is the node for which the call is made. Root on the RM's own host may name any.
func (s nodesService) node(ctx context.Context) string {
	if !s.who.Is(auth.Admin) {
		return s.who.Name
	}
	return firstValue(ctx, api.NodeKey)
}

func (s nodesService) Link(stream api.Nodes_LinkServer) error {
	if s.remote != nil {
		s.remote.conn.turnstile.Store(s.turnstile)
	}
	return s.links.Serve(stream.Context(), s.who, stream)
}

func (s nodesService) Answer(stream api.Nodes_AnswerServer) error {
	ctx := stream.Context()
	return s.links.Answer(s.node(ctx), firstValue(ctx, api.CallKey), answerStream{stream, api.Borrowing[api.Frame](stream)})
}

// answerStream lends each frame that it receives.
type answerStream struct {
	api.Nodes_AnswerServer
	recv func() (*api.Frame, error)
}

func (s answerStream) Recv() (*api.Frame, error) { return s.recv() }

func (s nodesService) AgreeOnImage(ctx context.Context, offer *api.ImageDigest) (*api.ImageDigest, error) {
	return s.links.AgreeOnImage(s.node(ctx), offer)
}

func (s nodesService) Fetch(request *api.FetchRequest, stream api.Nodes_FetchServer) error {
	ctx := stream.Context()
	return sendChunks(stream, request.Direct, func(to io.Writer) error { return s.files.Fetch(ctx, s.node(ctx), request, to) })
}

func (s nodesService) StoreOutput(stream api.Nodes_StoreOutputServer) error {
	ctx := stream.Context()
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	store := s.files.StoreOutput
	if first.Failed {
		store = s.files.StoreFailedFiles
	}
	if err := store(ctx, s.node(ctx), first.Attempt, api.NewChunkReader(first.Bytes, api.Borrowing[api.OutputPart](stream))); err != nil {
		return err
	}
	return stream.SendAndClose(&emptypb.Empty{})
}

func (s nodesService) StoreLogs(stream api.Nodes_StoreLogsServer) error {
	ctx := stream.Context()
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if err := s.files.StoreLogs(ctx, s.node(ctx), first.Attempts, api.NewChunkReader(first.Bytes, api.Borrowing[api.LogsPart](stream))); err != nil {
		return err
	}
	return stream.SendAndClose(&emptypb.Empty{})
}
