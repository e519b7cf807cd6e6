package files

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/sidehash"
	"github.com/rung/rung/rmlite/blob"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/record"
)

// Hold keeps every blob from being deleted until release is called.
func (f *Files) Hold(ctx context.Context) (release func(), err error) {
	if err := f.inUse.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	return func() { f.inUse.Release(1) }, nil
}

// Needed finds the blobs that a backup needs, from its records. Its zero value is ready.
type Needed struct {
	blobs []neededBlob
	// removing has the jobs that have left history. Their blobs go before their records do.
	removing map[uint64]bool
}

// neededBlob is a blob's name, and its job unless it is an upload.
type neededBlob struct {
	name string
	job  uint64
}

// Add takes a record of any kind.
func (n *Needed) Add(key string, value []byte) error {
	var job uint64
	switch {
	case strings.HasPrefix(key, record.Removing):
		if n.removing == nil {
			n.removing = map[uint64]bool{}
		}
		n.removing[record.LastNumber(key)] = true
		return nil
	case strings.HasPrefix(key, record.JobBlobRecords):
		job = record.LastNumber(key[:len(record.BlobsOf(0))])
	case !strings.HasPrefix(key, record.UploadRecords):
		return nil
	}
	saved := &record.Blob{}
	err := record.Decode(key, value, saved)
	n.blobs = append(n.blobs, neededBlob{saved.Name, job})
	return err
}

// Names lists the blobs, once every record has been added.
func (n *Needed) Names() (names []string) {
	for _, b := range n.blobs {
		if !n.removing[b.job] {
			names = append(names, b.name)
		}
	}
	return names
}

// Export hands a blob to a backup, and checks it. One that is damaged is handed over all the same, since the rest of
// its files may be sound. damage says what is wrong with it, or that it is missing.
func (f *Files) Export(ctx context.Context, name string, write func(content io.ReaderAt, size int64) error) (damage, err error) {
	stored, err := f.Blobs.open(ctx, name)
	if err == nil {
		defer stored.Close()
		if err := write(stored, stored.Size()); err != nil {
			return nil, err
		}
		err = verify(name, stored)
	}
	switch {
	case errors.Is(err, errUnmounted):
		// One lost blob must not cost every later backup. But a backup that lacks them all must not replace a good one.
		return nil, errs.Precondition.Errorf("%w, and then back up again", err)
	case isDamage(err):
		return err, nil
	}
	return nil, err
}

// verify holds an upload to the hash in its name, since its user may have sent what is no bundle.
func verify(name string, stored blob.Blob) error {
	if sum, _, _ := strings.Cut(path.Base(name), "-"); jobspec.IsHash(sum) {
		content := bufio.NewReaderSize(io.NewSectionReader(stored, 0, stored.Size()), int(min(stored.Size(), api.ChunkSize)))
		_, err := io.Copy(io.Discard, &hashed{Reader: content, sum: sidehash.New(), want: sum})
		if errs.Invalid.Has(err) {
			return fmt.Errorf("%w: it does not match its hash", bundle.ErrDamaged)
		}
		return err
	}
	opened, err := bundle.Open(stored, stored.Size())
	if err != nil {
		return err
	}
	return opened.Verify()
}

// NoteDamaged lets a retry mend the outputs among the blobs that a backup found damaged or missing.
func (f *Files) NoteDamaged(names []string) error {
	for _, name := range names {
		if id := record.AttemptOfOutput(name); id != nil {
			if err := f.suspect(id); err != nil {
				return err
			}
		}
	}
	return nil
}

// Import stores a blob from a backup, which brings its record too.
func (b *Blobs) Import(ctx context.Context, name string, content io.Reader) error {
	_, err := b.store.Put(ctx, name, content)
	return err
}
