package rmlite

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"hash"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/blob"
	"github.com/rung/rung/rmlite/record"
)

// framing allows for a bundle's own records beside its content.
const framing = 512 * resource.MiB

// MissingFiles says which bundles the caller has yet to upload.
func (jobsService) MissingFiles(ctx context.Context, request *api.Hashes) (*api.Hashes, error) {
	l, who := callOf(ctx)
	if most := jobspec.MaxFiles + jobspec.MaxStages; len(request.Hashes) > most {
		return nil, status.Errorf(codes.InvalidArgument, "ask about at most %d files at once", most)
	}
	missing, err := l.missing(ctx, who.name, request.Hashes)
	return &api.Hashes{Hashes: missing}, err
}

func (l *leader) missing(ctx context.Context, user string, hashes []string) (missing []string, err error) {
	for _, sum := range hashes {
		if err := checkHash(sum); err != nil {
			return nil, err
		}
		switch _, err := l.blobs.Stat(ctx, record.UserFiles(user)+sum); {
		case errors.Is(err, blob.ErrNotFound):
			missing = append(missing, sum)
		case err != nil:
			return nil, err
		}
	}
	return missing, nil
}

func checkHash(sum string) error {
	if !jobspec.IsHash(sum) {
		return status.Error(codes.InvalidArgument, "a file's hash must be a SHA-256 in lower-case hex")
	}
	return nil
}

func (l *leader) checkUploaded(ctx context.Context, user string, hashes []string) error {
	missing, err := l.missing(ctx, user, hashes)
	if len(missing) > 0 {
		return status.Errorf(codes.FailedPrecondition, "%s has not uploaded the file with hash %s; submit again", user, missing[0])
	}
	return err
}

// Upload stores a bundle under its hash, among the caller's own.
func (jobsService) Upload(stream api.Jobs_UploadServer) error {
	l, who := callOf(stream.Context())
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if err := errors.Join(checkHash(first.Hash), l.checkRoom()); err != nil {
		return err
	}
	content := &hashed{Reader: api.NewChunkReader(first.Bytes, stream.Recv), sum: sha256.New(), want: first.Hash}
	if err := l.put(stream.Context(), record.UserFiles(who.name)+first.Hash, content, jobspec.MaxUploadBytes); err != nil {
		return err
	}
	return stream.SendAndClose(&emptypb.Empty{})
}

// put stores a bundle whose content may be at most a size.
func (l *leader) put(ctx context.Context, name string, content io.Reader, most resource.Bytes) error {
	_, err := l.blobs.Put(ctx, name, &bounded{Reader: content, most: most})
	return err
}

// hashed fails at its end if its bytes do not have the hash that was claimed.
type hashed struct {
	io.Reader
	sum  hash.Hash
	want string
}

func (h *hashed) Read(p []byte) (int, error) {
	n, err := h.Reader.Read(p)
	h.sum.Write(p[:n])
	if errors.Is(err, io.EOF) && hex.EncodeToString(h.sum.Sum(nil)) != h.want {
		return n, status.Error(codes.InvalidArgument, "the upload does not match its hash; did a file change while it was being sent?")
	}
	return n, err
}

// bounded fails, where io.LimitReader would end quietly.
type bounded struct {
	io.Reader
	most, read resource.Bytes
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if b.read += resource.Bytes(n); b.read > b.most+framing {
		return n, status.Errorf(codes.ResourceExhausted, "over the limit of %s; keep large data on a shared file system or in S3", b.most)
	}
	return n, err
}
