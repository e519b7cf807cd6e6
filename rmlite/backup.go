package rmlite

import (
	"context"
	"errors"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/backupfile"
	"github.com/rung/rung/rmlite/blob"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// Backup sends every record as it was between two commits, and then the blobs that those name.
func (clusterService) Backup(_ *emptypb.Empty, stream api.Cluster_BackupServer) error {
	ctx := stream.Context()
	l, _ := callOf(ctx)
	if err := l.blobsInUse.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.blobsInUse.Release(1)
	chunks := api.NewChunkWriter(func(p []byte) error { return stream.Send(&api.Chunk{Bytes: p}) })
	w, err := backupfile.NewWriter(chunks, time.Now())
	if err != nil {
		return err
	}
	names, err := l.backUpRecords(ctx, w)
	if errors.Is(err, store.ErrSnapshotExpired) {
		return status.Error(codes.Aborted, err.Error())
	} else if err != nil {
		return err
	}
	for _, name := range names {
		if err := l.backUpBlob(ctx, w, name); err != nil {
			return err
		}
	}
	if err := w.Close(); err != nil {
		return err
	}
	return chunks.Flush()
}

func (l *leader) backUpRecords(ctx context.Context, w *backupfile.Writer) (blobs []string, err error) {
	// A new cluster's identity is in its first commit.
	if err := l.write(); err != nil {
		return nil, err
	}
	snapshot := l.store.Snapshot()
	defer snapshot.Close()
	var failure error
	err = snapshot.Scan(ctx, store.Range{}, func(key string, value []byte) bool {
		if strings.HasPrefix(key, record.JobBlobRecords) || strings.HasPrefix(key, record.UploadRecords) {
			saved := &record.Blob{}
			if failure = record.Decode(key, value, saved); failure != nil {
				return false
			}
			blobs = append(blobs, saved.Name)
		}
		failure = w.Record(key, value)
		return failure == nil
	})
	return blobs, errors.Join(err, failure)
}

func (l *leader) backUpBlob(ctx context.Context, w *backupfile.Writer, name string) error {
	stored, err := l.blobs.Get(ctx, name)
	if errors.Is(err, blob.ErrNotFound) {
		// One lost blob must not cost every later backup. But a backup that lacks them all must not replace a good one.
		if err := l.probeBlobs(ctx); err != nil {
			return status.Errorf(codes.FailedPrecondition, "%v; check that it is mounted, and back up again", err)
		}
		l.log.Warn("a blob is missing, so the backup lacks it", "blob", name)
		return w.Lost(name)
	} else if err != nil {
		return err
	}
	defer stored.Close()
	return w.Blob(name, stored, stored.Size())
}
