package rmlite

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/rmlite/blob"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// abandonUploadAfter is when a blob that was begun and never recorded counts as left by a crash.
const abandonUploadAfter = 24 * time.Hour

// MissingFiles says which bundles the caller has yet to upload. The others are kept for its submission.
func (jobsService) MissingFiles(ctx context.Context, request *api.Hashes) (*api.Hashes, error) {
	l, who := callOf(ctx)
	if most := jobspec.MaxFiles + jobspec.MaxStages; len(request.Hashes) > most {
		return nil, status.Errorf(codes.InvalidArgument, "ask about at most %d files at once", most)
	}
	l.uploads.RLock()
	defer l.uploads.RUnlock()
	reply := &api.Hashes{}
	var offers []store.Op
	for _, sum := range request.Hashes {
		switch has, err := l.hasUpload(ctx, who.name, sum); {
		case err != nil:
			return nil, err
		case has:
			offers = append(offers, record.Time(record.Offered+record.UploadID(who.name, sum), time.Now()))
		default:
			reply.Hashes = append(reply.Hashes, sum)
		}
	}
	return reply, l.write(offers...)
}

// uploadName returns the name of the blob that holds a user's upload.
func (l *leader) uploadName(ctx context.Context, user, sum string) (string, error) {
	upload, err := l.history.Blob(ctx, record.UploadRecords+record.UploadID(user, sum))
	if err == nil && upload == nil {
		err = fmt.Errorf("%w: the file with hash %s", blob.ErrNotFound, sum)
	}
	return upload.GetName(), err
}

func (l *leader) hasUpload(ctx context.Context, user, sum string) (bool, error) {
	if err := checkHash(sum); err != nil {
		return false, err
	}
	name, err := l.uploadName(ctx, user, sum)
	if err == nil {
		_, err = l.blobs.Stat(ctx, name)
	}
	if errors.Is(err, blob.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func checkHash(sum string) error {
	if !jobspec.IsHash(sum) {
		return status.Error(codes.InvalidArgument, "a file's hash must be a SHA-256 in lower-case hex")
	}
	return nil
}

// pinUploads checks that a user has uploads, and keeps them until unpin. By then the caller has written their UseMarks.
func (l *leader) pinUploads(ctx context.Context, user string, hashes []string) (unpin func(), err error) {
	if len(hashes) == 0 {
		return func() {}, nil
	}
	l.uploads.RLock()
	for _, sum := range hashes {
		if has, err := l.hasUpload(ctx, user, sum); !has {
			l.uploads.RUnlock()
			return nil, cmp.Or(err, status.Errorf(codes.FailedPrecondition, "%s has not uploaded the file with hash %s; submit again", user, sum))
		}
	}
	return l.uploads.RUnlock, nil
}

// Upload stores a bundle under its hash, among the caller's own.
func (jobsService) Upload(stream api.Jobs_UploadServer) error {
	ctx := stream.Context()
	l, who := callOf(ctx)
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	if err := errors.Join(checkHash(first.Hash), l.checkStorage()); err != nil {
		return err
	}
	// No name is used twice. The blob store has no guard, so a deposed leader may yet delete one that it had given up.
	upload := &record.Blob{Name: record.UserFiles(who.name) + first.Hash + "-" + rand.Text(), User: who.name}
	if err := l.write(record.Time(record.Trash+upload.Name, time.Now().Add(abandonUploadAfter))); err != nil {
		return err
	}
	content := &hashed{Reader: api.NewChunkReader(first.Bytes, stream.Recv), sum: sha256.New(), want: first.Hash}
	if err := l.put(ctx, upload, content, jobspec.MaxUploadBytes, func() error {
		return l.recordUpload(record.UploadID(who.name, first.Hash), upload)
	}); err != nil {
		return cmp.Or(l.write(record.Time(record.Trash+upload.Name, time.Now())), err)
	}
	return stream.SendAndClose(&emptypb.Empty{})
}

func (l *leader) recordUpload(id string, upload *record.Blob) error {
	key := record.UploadRecords + id
	defer l.locks.lock(key)()
	l.uploads.RLock()
	defer l.uploads.RUnlock()
	replaced, err := l.history.Blob(l.ctx, key)
	if err != nil {
		return err
	}
	ops := []store.Op{record.Put(key, upload), record.Delete(record.Trash + upload.Name), record.Time(record.Offered+id, time.Now())}
	if replaced != nil {
		// A node may be fetching it.
		ops = append(ops, record.Time(record.Trash+replaced.Name, time.Now().Add(l.config.Load().History.MinAge)))
	}
	return l.writeStored(upload.User, upload.Size-replaced.GetSize(), ops...)
}

// dropUpload removes an upload unless a job refers to it or a submission may be about to.
// It returns the bytes that emptying the trash will then free.
func (l *leader) dropUpload(id string) (freed int64, err error) {
	l.uploads.Lock()
	defer l.uploads.Unlock()
	offered, err := l.store.Get(l.ctx, record.Offered+id)
	if err != nil || offered != nil && time.Since(record.TimeOf(offered)) < l.config.Load().History.MinAge {
		return 0, err
	}
	used := false
	if err := l.store.Scan(l.ctx, store.Range{Prefix: record.Uses(id), Limit: 1}, func(string, []byte) bool {
		used = true
		return false
	}); err != nil || used && offered == nil {
		return 0, err
	}
	upload, err := l.history.Blob(l.ctx, record.UploadRecords+id)
	if err != nil {
		return 0, err
	} else if used || upload == nil {
		return 0, l.write(record.Delete(record.Offered + id))
	}
	return upload.Size, l.writeStored(upload.User, -upload.Size,
		record.Delete(record.Offered+id), record.Delete(record.UploadRecords+id), record.Time(record.Trash+upload.Name, time.Now()))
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
