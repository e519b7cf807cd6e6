package rmlite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/backupfile"
	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/rmlite/blob"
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

// Restore fills the empty store of an RM's directory and configuration from a backup, as a cluster with a new identity.
// It checks the whole backup before it writes anything. No RM starts on what it leaves unfinished, and it can be run again.
func Restore(ctx context.Context, dir string, config Config, backup io.ReadSeeker) (_ Restored, err error) {
	if err := config.Validate(); err != nil {
		return Restored{}, err
	}
	var records int64
	summary, err := backupfile.Read(backup, func(kind backupfile.Kind, name string, content io.Reader) error {
		size, err := io.Copy(io.Discard, content)
		if kind == backupfile.Record {
			records += recordBytes(name, nil) + size
		}
		return err
	})
	if err != nil {
		return Restored{}, err
	}
	if _, err := backup.Seek(0, io.SeekStart); err != nil {
		return Restored{}, fmt.Errorf("a backup is read twice, so it must be a file and not a pipe: %w", err)
	}
	config.Failover = "auto"
	rm := &RM{dir: filepath.Join(dir, "state"), name: "restore"}
	rm.config.Store(&config)
	defer func() { err = errors.Join(err, rm.close()) }()
	r := restore{counters: &record.Counters{}}
	if r.store, err = rm.takeStore(ctx, config); err != nil {
		return Restored{}, err
	}
	if err := r.claim(ctx); err != nil {
		return Restored{}, err
	}
	if err := rm.checkRoom(ctx, r.store, resource.Bytes(records)); err != nil {
		return Restored{}, err
	}
	if rm.blobs, err = blob.Open(rm.blobLocation()); err != nil {
		return Restored{}, err
	}
	// Even the backup's own cluster may still be using it.
	if claim, err := rm.readClaim(ctx); err != nil || claim != "" {
		return Restored{}, cmp.Or(err, rm.blobsAreTaken())
	}
	r.blobs = rm.blobs
	if _, err := backupfile.Read(backup, func(kind backupfile.Kind, name string, content io.Reader) error {
		return r.take(ctx, kind, name, content)
	}); err != nil {
		return Restored{}, err
	}
	r.counters.Job = pastLostJobs(r.counters.Job, time.Since(summary.Taken))
	r.ops = append(r.ops, record.Put(record.CountersKey, r.counters), record.Put(record.IdentityKey, NewIdentity()),
		record.Delete(record.BlobsClaimedKey), record.Mark(record.RestoredKey), record.Delete(record.RestoringKey))
	if err := r.flush(ctx); err != nil {
		return Restored{}, err
	}
	return Restored{summary, r.counters.Job + 1}, rm.claimBlobs(ctx, r.store)
}

// checkRoom refuses an etcd that holds so much else, such as the old cluster, that retention would remove what is restored.
func (rm *RM) checkRoom(ctx context.Context, empty *store.Store, records resource.Bytes) error {
	for settled := 0; rm.backing.shared; settled++ {
		size, err := empty.Size(ctx)
		most := rm.mostRecords(rm.config.Load().History, size)
		if err != nil || size.Used <= most/10 || size.Used+records <= most {
			break // Retention removes nothing from a store that it cannot measure.
		}
		if settled == settlings || empty.Settle(ctx) != nil {
			return fmt.Errorf("etcd already holds %s, and with the backup's %s it would pass history.max_records (%s), so the RM would remove restored jobs; "+
				"delete the old cluster's keys with `etcdctl del --prefix PREFIX`, or raise that limit and etcd's quota", size.Used, records, most)
		}
	}
	return nil
}

// pastLostJobs skips the numbers that may have been given out since a backup, so that a script that still holds one
// cannot wait for, read or cancel another job.
func pastLostJobs(last uint64, since time.Duration) uint64 {
	const round, jobsPerSecond = 1_000_000, 1000
	return ((last+jobsPerSecond*uint64(max(since, 0)/time.Second))/round + 2) * round
}

// takeStore opens the store as its only user, until the RM is closed.
func (rm *RM) takeStore(ctx context.Context, config Config) (*store.Store, error) {
	if len(config.Etcd.Endpoints) == 0 {
		if err := errors.Join(os.MkdirAll(filepath.Dir(rm.dir), 0o755), os.MkdirAll(rm.dir, 0o700)); err != nil {
			return nil, err
		}
	}
	if err := rm.openBacking(ctx, config); err != nil {
		return nil, err
	}
	members, err := rm.backing.Members(ctx)
	if err != nil {
		return nil, err
	} else if len(members) > 1 {
		return nil, errors.New("an RM is using this etcd; stop every RM first, or choose another etcd.prefix")
	}
	term, err := rm.backing.Campaign(ctx)
	if err != nil {
		return nil, err
	}
	st, done, err := rm.backing.open(ctx, term)
	if err == nil {
		rm.closers = append(rm.closers, done)
	}
	return st, err
}

type restore struct {
	store    *store.Store
	blobs    blob.Store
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
		_, err := r.blobs.Put(ctx, name, content)
		return err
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
	if r.bytes += len(op.Key) + len(op.Value); r.bytes < bytesAtOnce {
		return nil
	}
	return r.flush(ctx)
}

func (r *restore) flush(ctx context.Context) error {
	ops := r.ops
	r.ops, r.bytes = nil, 0
	return r.store.Commit(ctx, ops)
}
