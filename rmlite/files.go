package rmlite

import (
	"archive/tar"
	"context"
	"errors"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/record"
)

func (l *leader) grant(ctx context.Context, id *api.AttemptID) (grant cluster.Grant, err error) {
	node := nodeOf(ctx)
	err = l.do(func(c *cluster.Cluster, _ time.Time) (err error) {
		grant, err = c.Grant(node, id)
		return err
	})
	return grant, err
}

// Fetch gives a node a file of an attempt that it holds, or the attempt's inputs.
func (nodesService) Fetch(request *api.FetchRequest, stream api.Nodes_FetchServer) error {
	ctx := stream.Context()
	l, _ := callOf(ctx)
	grant, err := l.grant(ctx, request.Attempt)
	if err != nil {
		return err
	}
	return l.stalls.note(request.Attempt.Job, fetching, l.fetch(request, grant, stream))
}

func (l *leader) fetch(request *api.FetchRequest, grant cluster.Grant, stream api.Nodes_FetchServer) error {
	ctx := stream.Context()
	switch {
	case request.Hash == "":
		return l.sendOutputs(stream, request.Attempt.Job, grant.Stage.Inputs, request.Attempt.Index)
	case !slices.Contains(record.Uploads(grant.Files, grant.Stage), request.Hash):
		return status.Error(codes.PermissionDenied, "that file is not one of the attempt's")
	}
	name, err := l.uploadName(ctx, grant.User, request.Hash)
	if err != nil {
		return err
	}
	err = sendTar(stream, func(tw *tar.Writer) error {
		return l.withBundle(ctx, name, func(b *bundle.Bundle) error {
			_, err := b.Select(tw, "", nil)
			return err
		})
	})
	if errors.Is(err, bundle.ErrDamaged) {
		// Without it, the next submission uploads a sound copy.
		err = errors.Join(err, l.blobs.Delete(ctx, name))
	}
	return err
}

// StoreOutput keeps what an attempt wrote under $RUNG_OUT.
func (nodesService) StoreOutput(stream api.Nodes_StoreOutputServer) error {
	ctx := stream.Context()
	l, _ := callOf(ctx)
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	id := first.Attempt
	grant, err := l.grant(ctx, id)
	if err != nil {
		return err
	}
	output, undecided := &record.Blob{Name: record.OutputBlob(id), User: grant.User}, record.Mark(record.UndecidedOf(id.Job)+id.Key())
	err = l.putForJob(ctx, id.Job, output, api.NewChunkReader(first.Bytes, stream.Recv), undecided)
	if l.stalls.note(id.Job, storing, err) != nil {
		return err
	}
	return stream.SendAndClose(&emptypb.Empty{})
}

// Download gives a job's owner its committed outputs.
func (jobsService) Download(request *api.DownloadRequest, stream api.Jobs_DownloadServer) error {
	l, who := callOf(stream.Context())
	if _, err := l.owned(stream.Context(), who, request.Job); err != nil {
		return err
	}
	if len(request.Globs) > jobspec.MaxInputs {
		return status.Errorf(codes.InvalidArgument, "give at most %d globs", jobspec.MaxInputs)
	}
	return l.sendOutputs(stream, request.Job, request.Globs, 0)
}

func (l *leader) withBundle(ctx context.Context, name string, use func(*bundle.Bundle) error) error {
	stored, err := l.blobs.Get(ctx, name)
	if err != nil {
		return err
	}
	defer stored.Close()
	b, err := bundle.Open(stored, stored.Size())
	if err != nil {
		return err
	}
	return use(b)
}

// sendTar streams what fill writes. After an error the stream lacks its end marker, so no reader takes it for whole.
func sendTar(stream grpc.ServerStreamingServer[api.Chunk], fill func(*tar.Writer) error) error {
	chunks := api.NewChunkWriter(func(p []byte) error { return stream.Send(&api.Chunk{Bytes: p}) })
	tw := tar.NewWriter(chunks)
	if err := fill(tw); err != nil {
		return err
	}
	if err := tw.Close(); err != nil {
		return err
	}
	return chunks.Flush()
}
