package files

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/health"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/cluster"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// framing allows for a bundle's own records beside its content.
const framing = 512 * resource.MiB

// storedBytes counts what each user has in the blob store.
type storedBytes struct {
	mu sync.Mutex
	// arriving is what has been read of blobs that are not on record yet.
	recorded, arriving map[string]int64
}

func loadStoredBytes(ctx context.Context, st *store.Store) (*storedBytes, error) {
	s := &storedBytes{recorded: map[string]int64{}, arriving: map[string]int64{}}
	return s, st.Scan(ctx, store.Range{Prefix: record.Stored}, func(key string, value []byte) bool {
		s.add(strings.TrimPrefix(key, record.Stored), int64(record.LastNumber(string(value))))
		return true
	})
}

// add returns the user's new record. Only a step calls it, so that records are written in the order of their counts.
func (s *storedBytes) add(user string, bytes int64) store.Op {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.recorded[user] += bytes
	if s.recorded[user] == 0 {
		delete(s.recorded, user)
		return record.Delete(record.Stored + user)
	}
	return store.Op{Key: record.Stored + user, Value: []byte(record.Number(uint64(s.recorded[user])))}
}

// arrive returns what the user has on record, and what they have with all that is arriving.
func (s *storedBytes) arrive(user string, bytes resource.Bytes) (recorded, all resource.Bytes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.arriving[user] += int64(bytes)
	if s.arriving[user] == 0 {
		delete(s.arriving, user)
	}
	return resource.Bytes(s.recorded[user]), resource.Bytes(s.recorded[user] + s.arriving[user])
}

func (s *storedBytes) all() map[string]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.recorded)
}

// writeStored commits records together with the change that they make to a user's stored bytes.
func (f *Files) writeStored(user string, bytes int64, ops ...store.Op) error {
	return f.Loop.DoAndWrite(func(*cluster.Cluster, time.Time) ([]store.Op, error) {
		return append(ops, f.stored.add(user, bytes)), nil
	})
}

// put stores a bundle of a kind, fills in its size, and has it recorded.
func (f *Files) put(ctx context.Context, k kind, b *record.Blob, content io.Reader, thenRecord func() error) (err error) {
	reader := &bounded{Reader: content, files: f, kind: k, user: b.User, most: jobspec.MaxOutputBytes}
	if k == newWork {
		reader.most = jobspec.MaxUploadBytes
	}
	defer func() { f.stored.arrive(b.User, -reader.read) }()
	if b.Size, err = f.Blobs.put(ctx, b.Name, reader); err != nil {
		if refused, is := errors.AsType[*refusal](err); is {
			return f.explain(ctx, k, b.User, refused)
		}
		return err
	}
	return thenRecord()
}

// putForJob stores a bundle of a job's logs.
func (f *Files) putForJob(ctx context.Context, job uint64, b *record.Blob, content io.Reader, ops ...store.Op) error {
	return f.putAs(ctx, logCopy, job, b, content, ops...)
}

// putAs stores a blob of a job, and commits further records with its own.
func (f *Files) putAs(ctx context.Context, k kind, job uint64, b *record.Blob, content io.Reader, ops ...store.Op) error {
	return f.put(ctx, k, b, content, func() error {
		key := record.BlobsOf(job) + b.Name
		defer f.locks.Lock(key)()
		replaced, err := f.History.Blob(f.Loop.Context(), key)
		if err != nil {
			return err
		}
		err = f.Catalog.WriteFor(job, func() []store.Op {
			return append(ops, record.Put(key, b), f.stored.add(b.User, b.Size-replaced.GetSize()))
		})
		if errs.NotFound.Has(err) { // The job has left history meanwhile.
			return cmp.Or(f.Loop.Write(record.Time(record.Trash+b.Name, time.Now())), err)
		}
		return err
	})
}

// bounded fails once a blob is too large for its kind, for its user or for the disk.
type bounded struct {
	io.Reader
	files                 *Files
	kind                  kind
	user                  string
	most, read, measureAt resource.Bytes
	space                 health.DiskSpace
}

func (b *bounded) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	first, limits := b.measureAt == 0, b.files.Limits()
	b.read += resource.Bytes(n)
	if b.read >= b.measureAt {
		b.measureAt, b.space = b.read+api.ChunkSize, b.files.Blobs.Space()
	}
	recorded, all := b.files.stored.arrive(b.user, resource.Bytes(n))
	if b.read > b.most+framing {
		return n, errs.Exhausted.Errorf("over the limit of %s; keep large data on a shared file system or in S3", b.most)
	}
	if refused := limits.overLimit(b.kind, all, b.space); refused != nil {
		return n, refused
	}
	// The last of the disk is the store's, without which no job could even end.
	if b.space.Known() && b.space.Free < b.space.Brink() {
		return n, errs.Storage(fmt.Errorf("only %s is left for blobs: %w", b.space.Free, syscall.ENOSPC))
	}
	// An output that is refused is sent again, so it is refused at its start or not at all.
	if b.kind == newWork || b.kind == failedFiles {
		recorded = all
	} else if !first {
		return n, err
	}
	if refused := limits.crowdedOut(b.kind, recorded, b.space); refused != nil {
		return n, refused
	}
	return n, err
}
