// Package image turns an image reference into a root filesystem on this node.
//
// Each layer is verified and unpacked once, into numbered files and a list of entries, so that no name
// from an archive reaches the disk. An image's layers are merged in memory, and the result is written as
// directories and hard links to those files. Images that share a layer share its disk and its page cache.
package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/yamlfile"
)

// Config holds a store's limits, and how it reaches registries.
type Config struct {
	// CacheSize is what the store is pruned to after each pull. Images in use are kept, whatever their size.
	CacheSize resource.Bytes `yaml:"cache_size"`
	// MaxSize and MaxEntries limit one image, unpacked and summed over its layers.
	MaxSize    resource.Bytes `yaml:"max_size"`
	MaxEntries int            `yaml:"max_entries"`
	// Stall is how long a pull may make no progress.
	Stall time.Duration `yaml:"stall"`
	// PlainHTTP lists the registries, as HOST or HOST:PORT, that may be reached without TLS. Loopback always may.
	PlainHTTP []string `yaml:"plain_http"`
	// Credentials says whom the node's own credentials serve.
	Credentials []Grant `yaml:"credentials"`
	// CertsDir has a directory of certificates for each registry that needs one, named HOST or HOST:PORT.
	CertsDir string `yaml:"certs_dir"`
}

// DefaultConfig returns the settings that apply where the admin gives none.
func DefaultConfig() Config {
	return Config{CacheSize: 20 << 30, MaxSize: 32 << 30, MaxEntries: 1_000_000, Stall: 2 * time.Minute, CertsDir: "/etc/docker/certs.d"}
}

// Validate names the first setting that is out of range.
func (c Config) Validate() error {
	switch {
	case c.MaxSize <= 0:
		return &yamlfile.Invalid{Path: "max_size", Reason: "must be more than 0"}
	case c.MaxEntries <= 0:
		return &yamlfile.Invalid{Path: "max_entries", Reason: "must be more than 0"}
	case c.Stall <= 0:
		return &yamlfile.Invalid{Path: "stall", Reason: "must be longer than 0s"}
	case !filepath.IsAbs(c.CertsDir):
		return &yamlfile.Invalid{Path: "certs_dir", Reason: "must be an absolute path"}
	}
	for i, grant := range c.Credentials {
		if err := grant.validate(); err != nil {
			return yamlfile.Under(fmt.Sprint("credentials.", i), err)
		}
	}
	return nil
}

// Owner is the account that owns every file of every image, so that a task can change its own copy.
type Owner struct{ UID, GID int }

// Request asks for an image on behalf of a job.
type Request struct {
	// Ref is a registry reference, or the path of an OCI layout or an archive: see package imageref.
	Ref string
	// Job is any text that is the same for a job's tasks. A tag is looked up once for each job.
	Job string
	// User is whose rights Open has, and whom Config.Credentials must name. What one user has read is never taken
	// as proof that another may.
	User string
	// Owner, if set, takes the place of the store's, and gets a copy of the image of its own.
	Owner Owner
	// Logins are the user's own, by registry.
	Logins map[string]Login
	// Open opens the files of a local image. Nil refuses every local image.
	Open Opener
	// Claim begins a pull's claim on the disk. Nil sets no bound.
	Claim func() Claim
}

// A Claim is asked before each file is written, and gives the reader to take its content from.
type Claim interface {
	Admit(ctx context.Context, content io.Reader, size int64) (io.Reader, error)
	Close()
}

type unbounded struct{}

func (unbounded) Admit(_ context.Context, content io.Reader, _ int64) (io.Reader, error) {
	return content, nil
}
func (unbounded) Close() {}

func (r Request) claim() Claim {
	if r.Claim == nil {
		return unbounded{}
	}
	return r.Claim()
}

// Opener opens a path, or a path beneath it, for reading if the user may read it. It must not block on a
// pipe, and may be called until the pull ends, which other callers can prolong. See Beneath.
type Opener func(path string) (*os.File, error)

// Image is an unpacked image, which stays on disk until it is released.
type Image struct {
	// ID names the root filesystem for Pin.
	ID string
	// Rootfs is shared, so a task must reach it only through an overlay. Everything in it is the Owner's, and
	// it holds no device, pipe or setuid file. Its symbolic links are the image's own, and may point anywhere.
	Rootfs string
	// Digest is what a registry calls it. It is empty for a local image, and after Pin.
	Digest string
	// These are from the image's configuration, and Pin leaves them empty. Command is ENTRYPOINT and then CMD.
	Env, Command []string
	WorkDir      string

	once    sync.Once
	release func()
}

// Release lets the image be pruned. It may be called more than once.
func (i *Image) Release() { i.once.Do(i.release) }

// Error is why an image could not be had.
type Error struct {
	Ref string
	// NodeFault says that another node, or a later try, might succeed. Otherwise the fault is the job's.
	NodeFault bool
	Err       error
}

func (e *Error) Error() string { return fmt.Sprintf("image %.300q: %v", e.Ref, e.Err) }

func (e *Error) Unwrap() error { return e.Err }

// IsNodeFault reports whether err is an Error that is not the job's fault.
func IsNodeFault(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.NodeFault
}

// nodeError marks a failure of the node's disk or network. Any other is the image's.
type nodeError struct{ error }

func (e nodeError) Unwrap() error { return e.error }

func onNode(err error) error {
	if err == nil {
		return nil
	}
	return nodeError{err}
}

func blame(ref string, err error) error {
	_, nodeFault := errors.AsType[nodeError](err)
	return &Error{Ref: ref, NodeFault: nodeFault, Err: err}
}
