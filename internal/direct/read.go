package direct

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"iter"

	"golang.org/x/sync/semaphore"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/ranged"
)

// spare bounds what the windows of all bundles that are being read take together.
var spare = semaphore.NewWeighted(32 << 20)

var errChecksum = errors.New("the bytes do not match their checksum")

// copyExtent holds back the last part until the checksum is known to be right, so that a damaged file is never whole.
func copyExtent(ctx context.Context, extent *api.Extent, take func([]byte) error) error {
	from, err := get(ctx, extent.Url, extent.Offset, extent.Size)
	if err != nil {
		return err
	}
	defer from.Close()
	buffer := make([]byte, api.ChunkSize)
	var sum uint32
	for left := extent.Size; left > 0; {
		part := buffer[:min(left, api.ChunkSize)]
		if err := fill(from, part); err != nil {
			return err
		}
		sum = crc32.Update(sum, crc32.IEEETable, part)
		left -= int64(len(part))
		if left == 0 && sum != extent.Checksum {
			return &failure{cause: errChecksum}
		}
		if err := take(part); err != nil {
			return err
		}
	}
	return nil
}

// Log gives take a run of a log, in parts if it is in the store. Such a run is read twice, and first only to check it,
// because what has been shown cannot be taken back.
func Log(ctx context.Context, run *api.Data, take func(*api.Data) error) error {
	if run.Stored == nil {
		return take(run)
	}
	if err := copyExtent(ctx, run.Stored, func([]byte) error { return nil }); err != nil {
		return err
	}
	offset := run.Offset
	err := copyExtent(ctx, run.Stored, func(part []byte) error {
		offset += int64(len(part))
		return take(&api.Data{Stream: run.Stream, Offset: offset - int64(len(part)), Bytes: part})
	})
	if failed, is := errors.AsType[*failure](err); is && errors.Is(failed.cause, errChecksum) {
		return fmt.Errorf("the log changed while it was read from the blob store, so read it again: %w", errChecksum)
	}
	return err
}

// copyBundle gives a bundle's entries as part of a tar stream, just as the RM would have.
func copyBundle(ctx context.Context, stored *api.StoredBundle, take func([]byte) error) error {
	source := ranged.New(stored.Size, spare, func(window []byte, offset int64) error {
		from, err := get(ctx, stored.Url, offset, int64(len(window)))
		if err != nil {
			return err
		}
		defer from.Close()
		return fill(from, window)
	})
	defer source.Close()
	opened, err := bundle.Open(source, stored.Size)
	if err == nil {
		out := api.NewChunkWriter(take)
		entries := tar.NewWriter(out)
		if _, err = opened.Select(entries, stored.Prefix, nil); err == nil {
			err = errors.Join(entries.Flush(), out.Flush())
		}
	}
	if _, known := errors.AsType[*failure](err); err != nil && !known {
		return &failure{cause: err}
	}
	return err
}

// Chunks turns a stream that may have addresses into one that has only bytes, which last until the next call.
// The caller must call stop.
func Chunks(ctx context.Context, recv func() (*api.Chunk, error)) (next func() (*api.Chunk, error), stop func()) {
	pull, stop := iter.Pull2(func(yield func(*api.Chunk, error) bool) {
		stopped := false
		take := func(part []byte) error {
			if stopped = stopped || !yield(&api.Chunk{Bytes: part}, nil); stopped {
				return io.ErrClosedPipe
			}
			return nil
		}
		var err error
		for err == nil {
			var chunk *api.Chunk
			switch chunk, err = recv(); {
			case err != nil:
			case chunk.Extent != nil:
				err = copyExtent(ctx, chunk.Extent, take)
			case chunk.Bundle != nil:
				err = copyBundle(ctx, chunk.Bundle, take)
			default:
				err = take(chunk.Bytes)
			}
		}
		for !stopped {
			stopped = !yield(nil, err)
		}
	})
	return func() (*api.Chunk, error) {
		chunk, err, _ := pull()
		return chunk, err
	}, stop
}
