// Package filecache keeps jobs' files on a node, by key, so that many tasks share one fetch.
//
// When the cache is over its limit the least recently used entries go, but never one that is in use.
// Each entry is a directory KEY.RANDOM, which is complete once it has a file "size". The random part keeps a sandbox
// that still has a pruned entry mounted from being taken for one that has the entry's successor.
// An entry that something else has removed or changed is fetched again.
package filecache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/google/btree"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/seal"
)

// overhead is roughly what an entry's own directories take. It also bounds the number of entries.
const overhead = 64 * resource.KiB

// Cache is safe for concurrent use, and does no I/O while it holds its lock.
type Cache struct {
	dir string

	mu           sync.Mutex
	limit, bytes resource.Bytes
	entries      map[string]*entry
	idle         *btree.BTreeG[*entry]
}

type entry struct {
	key, dir string
	bytes    resource.Bytes
	used     time.Time
	users    int
	// filling is closed when the fetch ends, and is nil once the entry is complete.
	filling chan struct{}

	// seal is zero for an entry of the first release, which only the tasks that already run may use.
	seal seal.Seal
	// inspecting guards inspected and damaged.
	inspecting sync.Mutex
	inspected  time.Time
	damaged    bool
}

func usedEarlier(a, b *entry) bool {
	return a.used.Before(b.used) || a.used.Equal(b.used) && a.key < b.key
}

// Open reads what was cached under the same generation, and removes the rest. It prunes nothing, so that the caller
// can first Pin what running tasks use.
func Open(dir, generation string, limit resource.Bytes) (*Cache, error) {
	c := &Cache{dir: filepath.Join(dir, generation), limit: limit, entries: map[string]*entry{}, idle: btree.NewG(16, usedEarlier)}
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return nil, err
	}
	return c, errors.Join(sift(dir, func(name string) bool { return name == generation }), sift(c.dir, c.load))
}

// sift removes from dir all that is not to be kept.
func sift(dir string, keep func(name string) bool) error {
	found, err := os.ReadDir(dir)
	for _, each := range found {
		if !keep(each.Name()) {
			err = errors.Join(err, os.RemoveAll(filepath.Join(dir, each.Name())))
		}
	}
	return err
}

func (c *Cache) load(name string) bool {
	key, _, _ := strings.Cut(name, ".")
	e := &entry{key: key, dir: filepath.Join(c.dir, name)}
	text, _ := os.ReadFile(e.sizeFile()) // Without it there is no number, and the entry is incomplete.
	size, err := strconv.ParseInt(string(text), 10, 64)
	info, statErr := os.Stat(e.dir)
	if err != nil || statErr != nil || c.entries[key] != nil {
		return false
	}
	text, _ = os.ReadFile(e.sealFile()) // Without it, the entry will be fetched again.
	_, _ = fmt.Sscan(string(text), &e.seal.Sum, &e.seal.Entries)
	e.bytes, e.used = resource.Bytes(size), info.ModTime()
	c.entries[key], c.bytes = e, c.bytes+e.bytes
	c.idle.ReplaceOrInsert(e)
	return true
}

func (e *entry) sizeFile() string { return filepath.Join(e.dir, "size") }
func (e *entry) sealFile() string { return filepath.Join(e.dir, "seal") }
func (e *entry) content() string  { return filepath.Join(e.dir, contentName) }

const contentName = "content"

func isContent(name string) bool { return strings.HasPrefix(name, contentName) }

// Fill makes path, and any files whose names begin with it, and returns their size.
type Fill func(path string) (resource.Bytes, error)

// Held is an entry that stays until Release is called.
type Held struct {
	Path    string
	Bytes   resource.Bytes
	Release func()
}

func (c *Cache) held(e *entry) Held { return Held{e.content(), e.bytes, func() { c.release(e) }} }

// Knows reports whether the key has an entry, which may still be being filled.
func (c *Cache) Knows(key string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.entries[key] != nil
}

// Get holds the key's entry. A key has no dots or slashes.
// Of many callers one fills the entry. If that fails, the next tries with its own fill.
func (c *Cache) Get(ctx context.Context, key string, fill Fill) (Held, error) {
	for ctx.Err() == nil {
		c.mu.Lock()
		e := c.entries[key]
		switch {
		case e == nil:
			e = &entry{key: key, users: 1, filling: make(chan struct{})}
			c.entries[key] = e
			c.mu.Unlock()
			if err := c.fill(e, fill); err != nil {
				return Held{}, err
			}
			return c.held(e), nil
		case e.filling == nil:
			release := c.use(e)
			c.mu.Unlock()
			if c.inspect(e) {
				return c.held(e), nil
			}
			release()
			continue
		}
		filling := e.filling
		c.mu.Unlock()
		select {
		case <-filling:
		case <-ctx.Done():
		}
	}
	return Held{}, ctx.Err()
}

// inspect reports whether an entry that the caller holds is whole. One that is not goes with its last user.
func (c *Cache) inspect(e *entry) bool {
	e.inspecting.Lock()
	defer e.inspecting.Unlock()
	if e.damaged || !e.seal.Due(e.inspected) {
		return !e.damaged
	}
	if e.seal.Holds(e.dir, isContent) {
		e.inspected = time.Now()
		return true
	}
	e.damaged = true
	_ = os.Remove(e.sizeFile()) // If this fails, the entry is found damaged again after a restart.
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.entries, e.key)
	return false
}

// write makes the entry's directory, and leaves nothing of it after an error.
func (e *entry) write(parent string, fill Fill) (err error) {
	if err := os.MkdirAll(parent, 0o700); err != nil { // Someone may have emptied the cache by hand.
		return err
	}
	if e.dir, err = os.MkdirTemp(parent, e.key+"."); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(e.dir) // The next Open removes what is left.
		}
	}()
	if e.bytes, err = fill(e.content()); err != nil {
		return err
	}
	e.bytes += overhead
	if e.seal, err = seal.Of(e.dir, isContent); err != nil {
		return err
	}
	e.inspected = time.Now()
	if err := os.WriteFile(e.sealFile(), fmt.Append(nil, e.seal.Sum, e.seal.Entries), 0o600); err != nil {
		return err
	}
	return os.WriteFile(e.sizeFile(), strconv.AppendInt(nil, int64(e.bytes), 10), 0o600)
}

func (c *Cache) fill(e *entry, fill Fill) error {
	err := e.write(c.dir, fill)
	c.mu.Lock()
	close(e.filling)
	e.filling = nil
	if err == nil {
		c.bytes += e.bytes
	} else {
		delete(c.entries, e.key)
	}
	c.mu.Unlock()
	c.prune()
	return err
}

// Pin keeps the key's entry, if there is one, until release is called.
func (c *Cache) Pin(key string) (release func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.entries[key]; e != nil && e.filling == nil {
		return c.use(e)
	}
	return func() {}
}

func (c *Cache) use(e *entry) (release func()) {
	e.users++
	if e.users == 1 {
		c.idle.Delete(e)
	}
	return func() { c.release(e) }
}

func (c *Cache) release(e *entry) {
	c.mu.Lock()
	e.users--
	discarded := e.users == 0 && c.entries[e.key] != e
	if discarded {
		c.bytes -= e.bytes
	} else if e.users == 0 {
		e.used = time.Now()
		c.idle.ReplaceOrInsert(e)
	}
	c.mu.Unlock()
	if discarded {
		_ = os.RemoveAll(e.dir) // The next Open removes what is left.
	}
	c.prune()
}

// SetLimit prunes to a new limit.
func (c *Cache) SetLimit(limit resource.Bytes) {
	c.mu.Lock()
	c.limit = limit
	c.mu.Unlock()
	c.prune()
}

// Size is how much the cache holds.
func (c *Cache) Size() resource.Bytes {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.bytes
}

// Free removes entries that are not in use until it has freed want or ctx ends, and returns what it freed.
func (c *Cache) Free(ctx context.Context, want resource.Bytes) (freed resource.Bytes) {
	return c.removeWhile(func(freed resource.Bytes) bool { return freed < want && ctx.Err() == nil })
}

func (c *Cache) prune() { c.removeWhile(func(resource.Bytes) bool { return c.bytes > c.limit }) }

func (c *Cache) removeWhile(more func(freed resource.Bytes) bool) (freed resource.Bytes) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.idle.Len() > 0 && more(freed) {
		e, _ := c.idle.DeleteMin()
		delete(c.entries, e.key)
		c.bytes, freed = c.bytes-e.bytes, freed+e.bytes
		c.mu.Unlock()
		// The size goes first, so that a kill leaves no half that looks whole. The next Open deals with any failure.
		if err := os.Remove(e.sizeFile()); err == nil || errors.Is(err, fs.ErrNotExist) {
			_ = os.RemoveAll(e.dir)
		}
		c.mu.Lock()
	}
	return freed
}
