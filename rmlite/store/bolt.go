package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
	"golang.org/x/sys/unix"

	"github.com/rung/rung/internal/resource"
)

const (
	// bbolt rewrites a leaf with all its values when any of them changes. So a
	// value larger than this gets a bucket of its own, and is written once.
	boltInlineBytes = 4 << 10
	boltPageBytes   = 1 << 20
)

var (
	metaBucket = []byte("meta")
	formatKey  = []byte("format")
	largeKey   = []byte("value")
)

// boltBackend keeps each space in a bucket.
type boltBackend struct{ file *boltFile }

// OpenBolt opens the store in a file, which it creates if need be. One process
// at a time can have it open.
func OpenBolt(path string) (*Store, error) {
	l := defaultLimits
	l.flushOnClose = true
	return openBolt(path, l)
}

func openBolt(path string, l limits) (*Store, error) {
	file, err := openBoltFile(path)
	if err != nil {
		return nil, err
	}
	b := boltBackend{file}
	if err := b.prepare(); err != nil {
		return nil, errors.Join(err, b.close())
	}
	return open(context.Background(), b, l)
}

// prepare checks the format of a file, or gives a new one its buckets.
func (b boltBackend) prepare() error {
	var format []byte
	fresh := false
	err := b.file.view(func(tx *bolt.Tx) error {
		first, _ := tx.Cursor().First()
		fresh = first == nil
		if meta := tx.Bucket(metaBucket); meta != nil {
			format = bytes.Clone(meta.Get(formatKey))
		}
		return nil
	})
	if err != nil {
		return err
	}
	if !fresh {
		return checkFormat(b.file.path, format)
	}
	return b.file.update(func(tx *bolt.Tx) error {
		for _, name := range [][]byte{metaBucket, []byte(journal), []byte(records)} {
			if _, err := tx.CreateBucket(name); err != nil {
				return err
			}
		}
		return tx.Bucket(metaBucket).Put(formatKey, []byte(strconv.Itoa(formatVersion)))
	})
}

func (b boltBackend) apply(ctx context.Context, in space, ops []Op) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return b.file.update(func(tx *bolt.Tx) error {
		bucket := tx.Bucket([]byte(in))
		bucket.FillPercent = 0.8 // most keys are added in order
		for _, op := range ops {
			if err := boltWrite(bucket, []byte(op.Key), op.Value); err != nil {
				return err
			}
		}
		return nil
	})
}

func boltWrite(bucket *bolt.Bucket, key, value []byte) error {
	if len(value) > boltInlineBytes {
		if err := boltWrite(bucket, key, nil); err != nil {
			return err
		}
		own, err := bucket.CreateBucket(key)
		if err != nil {
			return err
		}
		return own.Put(largeKey, value)
	}
	var err error
	if value == nil {
		err = bucket.Delete(key)
	} else {
		err = bucket.Put(key, value)
	}
	if !errors.Is(err, bolterrors.ErrIncompatibleValue) {
		return err
	}
	// The old value was a large one.
	if err := bucket.DeleteBucket(key); err != nil {
		return err
	}
	return boltWrite(bucket, key, value)
}

// boltValue copies out the value of a key, given what its bucket holds for it.
func boltValue(bucket *bolt.Bucket, key, held []byte) []byte {
	if held == nil {
		if own := bucket.Bucket(key); own != nil {
			held = own.Get(largeKey)
		}
	}
	return bytes.Clone(held)
}

func (b boltBackend) trimJournal(_ context.Context, below string) error {
	return b.file.update(func(tx *bolt.Tx) error {
		bucket := tx.Bucket([]byte(journal))
		// A cursor skips keys if they are deleted beneath it.
		var keys [][]byte
		c := bucket.Cursor()
		for key, _ := c.First(); key != nil && string(key) < below; key, _ = c.Next() {
			keys = append(keys, key)
		}
		for _, key := range keys {
			if err := boltWrite(bucket, key, nil); err != nil {
				return err
			}
		}
		return nil
	})
}

func (b boltBackend) get(_ context.Context, key string) (value []byte, err error) {
	err = b.file.view(func(tx *bolt.Tx) error {
		bucket := tx.Bucket([]byte(records))
		value = boltValue(bucket, []byte(key), bucket.Get([]byte(key)))
		return nil
	})
	return value, err
}

func (b boltBackend) page(ctx context.Context, in space, keys span, want int) (p page, err error) {
	if err := ctx.Err(); err != nil {
		return p, err
	}
	err = b.file.view(func(tx *bolt.Tx) error {
		bucket := tx.Bucket([]byte(in))
		c := bucket.Cursor()
		step := c.Next
		if keys.reverse {
			step = c.Prev
		}
		size := 0
		for key, held := boltSeek(c, keys); key != nil && keys.holds(string(key)); key, held = step() {
			if len(p.ops) == want || size >= boltPageBytes {
				p.rest, p.more = keys.after(p.ops[len(p.ops)-1].Key), true
				break
			}
			op := Op{string(key), boltValue(bucket, key, held)}
			p.ops, size = append(p.ops, op), size+len(op.Value)
		}
		return nil
	})
	return p, err
}

func boltSeek(c *bolt.Cursor, keys span) (key, held []byte) {
	if !keys.reverse {
		return c.Seek([]byte(keys.low))
	}
	if keys.high != "" {
		if key, _ := c.Seek([]byte(keys.high)); key != nil {
			return c.Prev()
		}
	}
	return c.Last()
}

func (b boltBackend) size(context.Context) (Size, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(filepath.Dir(b.file.path), &disk); err != nil {
		return Size{}, fmt.Errorf("measuring the disk of %s: %w", b.file.path, err)
	}
	var size Size
	err := b.file.view(func(tx *bolt.Tx) error {
		// FreeAlloc would not do: it is zero until the first write after opening.
		stats := tx.DB().Stats()
		size.Used = resource.Bytes(tx.Size() - int64(stats.FreePageN+stats.PendingPageN)*int64(b.file.pageSize))
		size.Capacity = resource.Bytes(tx.Size() + int64(disk.Bavail)*disk.Bsize)
		return nil
	})
	return size, err
}

// reclaim has nothing to do: bbolt counts a page as free once the commit that freed it ends.
func (boltBackend) reclaim(context.Context) error { return nil }

func (b boltBackend) close() error { return b.file.close() }
