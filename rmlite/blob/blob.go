// Package blob keeps the RM's large, unchanging data, such as jobs' files,
// outputs and old logs, in a directory or in S3.
package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// ErrNotFound is the error for a blob that does not exist.
var ErrNotFound = errors.New("no such blob")

// These leave room for a location's own prefix in an S3 key, which may have 1024
// bytes, and fit a file's name.
const (
	maxName = 768
	maxPart = 255
)

// Store holds blobs by name, and is safe for use by many goroutines.
//
// A name is parts with slashes between, such as "out/7/map/0.zip". No part is
// empty or starts with a dot, and no blob's name may be the leading parts of
// another's. A prefix is any start of a name: "out/7" covers "out/70/x" too, and
// "out/7/" does not.
type Store interface {
	// Put stores all that r yields, in place of any blob of that name, and
	// returns its size. The blob is whole and durable on return. If r fails,
	// Put returns its error and changes nothing.
	Put(ctx context.Context, name string, r io.Reader) (int64, error)
	// Get opens a blob, which can be read for as long as ctx lasts.
	Get(ctx context.Context, name string) (Blob, error)
	Stat(ctx context.Context, name string) (Info, error)
	// List calls visit for each blob under prefix, in no set order, until it
	// returns false. It may delete them as they come.
	List(ctx context.Context, prefix string, visit func(name string, size int64, modified time.Time) bool) error
	// Delete removes a blob. One that does not exist is no error.
	Delete(ctx context.Context, name string) error
	// DeletePrefix removes every blob under a prefix, which must not be empty.
	DeletePrefix(ctx context.Context, prefix string) error
}

// Blob is an open blob.
type Blob interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

// Info describes a blob.
type Info struct {
	Size     int64
	Modified time.Time
}

// Open returns the store at a location: a directory, which it creates if need
// be, or s3://BUCKET[/PREFIX][?endpoint=URL&region=NAME].
func Open(location string) (Store, error) {
	if err := CheckLocation(location); err != nil {
		return nil, err
	} else if IsDir(location) {
		return openDir(location)
	}
	return openS3(location)
}

// IsDir tells a directory from a URL.
func IsDir(location string) bool { return !strings.Contains(location, "://") }

// CheckLocation checks the form of a location, and touches nothing.
func CheckLocation(location string) (err error) {
	switch scheme, _, _ := strings.Cut(location, "://"); {
	case location == "":
		err = errors.New("the blob store has no location: give a directory or s3://BUCKET/PREFIX")
	case IsDir(location):
	case strings.EqualFold(scheme, "s3"):
		_, err = parseS3(location)
	default:
		err = fmt.Errorf("a blob store cannot be at %s://: give a directory or s3://BUCKET/PREFIX", scheme)
	}
	return err
}

func checkName(name string) error {
	if len(name) > maxName || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return fmt.Errorf("the blob name %.80q is not printable text of at most %d bytes", name, maxName)
	}
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part[0] == '.' || len(part) > maxPart {
			return fmt.Errorf("the blob name %.80q has a part that is empty, starts with a dot or is over %d bytes", name, maxPart)
		}
	}
	return nil
}

func checkPrefix(prefix string) error {
	if prefix == "" {
		return nil
	}
	return checkName(strings.TrimSuffix(prefix, "/"))
}

var errEmptyPrefix = errors.New("refusing to delete every blob: the prefix is empty")

func notFound(name string) error { return fmt.Errorf("%w: %s", ErrNotFound, name) }

// source is the reader of a Put. It ends a long copy when its context does, and
// repeats its first error, which io.CopyN drops if it comes with the last bytes.
type source struct {
	ctx context.Context
	r   io.Reader
	err error
}

func (s *source) Read(p []byte) (n int, _ error) {
	if s.err == nil {
		s.err = s.ctx.Err()
	}
	if s.err == nil {
		n, s.err = s.r.Read(p)
	}
	return n, s.err
}
