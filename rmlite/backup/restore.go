package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/backupfile"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/files"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
	"github.com/rung/rung/rmlite/trust"
)

// Restored describes a restore that has finished.
type Restored struct {
	backupfile.Summary
	// NextJob is the number that the next job will get.
	NextJob uint64
}

// Checked is a backup that has been read through once, and is whole.
type Checked struct {
	from    io.Reader
	summary backupfile.Summary
	// records is about what its records will take in a store.
	records resource.Bytes
}

// Check reads a whole backup, and writes nothing.
func Check(from io.ReadSeeker) (*Checked, error) {
	var records int64
	summary, err := backupfile.Read(from, func(kind backupfile.Kind, name string, content io.Reader) error {
		size, err := io.Copy(io.Discard, content)
		if kind == backupfile.Record {
			records += record.Size(name, nil) + size
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if _, err := from.Seek(0, io.SeekStart); err != nil {
		return nil, fmt.Errorf("a backup is read twice, so it must be a file and not a pipe: %w", err)
	}
	return &Checked{from, summary, resource.Bytes(records)}, nil
}

// Target is where a backup is restored to.
type Target struct {
	// Store is empty, or holds a restore that did not finish. Nobody else uses it.
	Store *store.Store
	// Blobs is the blob store's location.
	Blobs string
	// CheckRoom, if set, refuses a store that has no room for so many bytes of records.
	CheckRoom func(context.Context, *store.Store, resource.Bytes) error
}

// Restore fills a target, as a cluster with a new identity. No RM starts on what it leaves unfinished.
func (c *Checked) Restore(ctx context.Context, to Target) (_ Restored, err error) {
	r := restore{store: to.Store, counters: &record.Counters{}}
	if err := r.claim(ctx); err != nil {
		return Restored{}, err
	}
	if to.CheckRoom != nil {
		if err := to.CheckRoom(ctx, to.Store, c.records); err != nil {
			return Restored{}, err
		}
	}
	if r.blobs, err = files.OpenBlobs(to.Blobs); err != nil {
		return Restored{}, err
	}
	// Even the backup's own cluster may still be using it.
	if err := r.blobs.CheckUnclaimed(ctx); err != nil {
		return Restored{}, err
	}
	if _, err := backupfile.Read(c.from, func(kind backupfile.Kind, name string, content io.Reader) error {
		return r.take(ctx, kind, name, content)
	}); err != nil {
		return Restored{}, err
	}
	r.counters.Job = pastLostJobs(r.counters.Job, time.Since(c.summary.Taken))
	r.ops = append(r.ops, record.Put(record.CountersKey, r.counters), record.Put(record.IdentityKey, record.NewIdentity()),
		record.Delete(record.BlobsClaimedKey), record.Mark(record.RestoredKey), record.Delete(record.RestoringKey))
	if err := r.flush(ctx); err != nil {
		return Restored{}, err
	}
	return Restored{c.summary, r.counters.Job + 1}, r.blobs.Claim(ctx, r.store)
}

// pastLostJobs skips the numbers that may have been given out since a backup, so that a script that still holds one
// cannot wait for, read or cancel another job.
func pastLostJobs(last uint64, since time.Duration) uint64 {
	const round, jobsPerSecond = 1_000_000, 1000
	return ((last+jobsPerSecond*uint64(max(since, 0)/time.Second))/round + 2) * round
}

type restore struct {
	store    *store.Store
	blobs    *files.Blobs
	counters *record.Counters
	// ops are not committed yet.
	ops   []store.Op
	bytes int
}

// claim marks an empty store as being restored, or empties one that already is so marked.
func (r *restore) claim(ctx context.Context) error {
	unfinished, err := r.store.Get(ctx, record.RestoringKey)
	if err != nil {
		return err
	}
	var failure error
	err = r.store.Scan(ctx, store.Range{}, func(key string, _ []byte) bool {
		if unfinished == nil {
			failure = errors.New("the store already holds a cluster, which a restore never overwrites; choose a new --dir, or for etcd another etcd.prefix")
		} else if key != record.RestoringKey {
			failure = r.add(ctx, record.Delete(key))
		}
		return failure == nil
	})
	if err := errors.Join(err, failure); err != nil {
		return err
	}
	r.ops = append(r.ops, record.Mark(record.RestoringKey))
	return r.flush(ctx)
}

func (r *restore) take(ctx context.Context, kind backupfile.Kind, name string, content io.Reader) error {
	if kind == backupfile.Blob {
		return r.blobs.Import(ctx, name, content)
	} else if kind != backupfile.Record {
		return nil
	}
	value, err := io.ReadAll(content)
	switch {
	case err != nil:
		return err
	case name == record.CountersKey:
		return record.Decode(name, value, r.counters)
	case strings.HasPrefix(name, trust.Prefix):
		// A token may have been spent or revoked since.
		held := &api.Credential{}
		if err := record.Decode(name, value, held); err != nil || held.Token {
			return err
		}
	}
	return r.add(ctx, store.Op{Key: name, Value: value})
}

func (r *restore) add(ctx context.Context, op store.Op) error {
	const bytesAtOnce = 512 << 10
	r.ops = append(r.ops, op)
	r.bytes += len(op.Key) + len(op.Value)
	if r.bytes < bytesAtOnce {
		return nil
	}
	return r.flush(ctx)
}

func (r *restore) flush(ctx context.Context) error {
	ops := r.ops
	r.ops, r.bytes = nil, 0
	return r.store.Commit(ctx, ops)
}
