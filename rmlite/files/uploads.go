package files

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/rung/rung/internal/jobspec"
	"github.com/rung/rung/internal/sidehash"
	"github.com/rung/rung/rmlite/blob"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/loop"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

// abandonUploadAfter is when a blob that was begun and never recorded counts as left by a crash.
const abandonUploadAfter = 24 * time.Hour

// Missing says which bundles a user has yet to upload. The others are kept for their submission.
func (f *Files) Missing(ctx context.Context, user string, hashes []string) (missing []string, err error) {
	if most := jobspec.MaxFiles + jobspec.MaxStages; len(hashes) > most {
		return nil, errs.Invalid.Errorf("ask about at most %d files at once", most)
	}
	f.uploads.RLock()
	defer f.uploads.RUnlock()
	var offers []store.Op
	for _, sum := range hashes {
		switch has, err := f.hasUpload(ctx, user, sum); {
		case err != nil:
			return nil, err
		case has:
			offers = append(offers, record.Time(record.Offered+record.UploadID(user, sum), time.Now()))
		default:
			missing = append(missing, sum)
		}
	}
	return missing, f.Loop.Write(offers...)
}

// uploadName returns the name of the blob that holds a user's upload.
func (f *Files) uploadName(ctx context.Context, user, sum string) (string, error) {
	upload, err := f.History.Blob(ctx, record.UploadRecords+record.UploadID(user, sum))
	if err == nil && upload == nil {
		err = fmt.Errorf("%w: the file with hash %s", blob.ErrNotFound, sum)
	}
	return upload.GetName(), err
}

func (f *Files) hasUpload(ctx context.Context, user, sum string) (bool, error) {
	if err := checkHash(sum); err != nil {
		return false, err
	}
	name, err := f.uploadName(ctx, user, sum)
	if err == nil {
		err = f.Blobs.stat(ctx, name)
	}
	if errors.Is(err, blob.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

func checkHash(sum string) error {
	if !jobspec.IsHash(sum) {
		return errs.Invalid.New("a file's hash must be a SHA-256 in lower-case hex")
	}
	return nil
}

// Refer checks that a user has uploads, and keeps them while it runs a step, which returns their Marks.
func (f *Files) Refer(ctx context.Context, user string, hashes []string, step loop.WritingStep) error {
	if len(hashes) > 0 {
		f.uploads.RLock()
		defer f.uploads.RUnlock()
	}
	for _, sum := range hashes {
		if has, err := f.hasUpload(ctx, user, sum); !has {
			return cmp.Or(err, errs.Precondition.Errorf("%s has not uploaded the file with hash %s; submit again", user, sum))
		}
	}
	return f.Loop.DoAndWrite(step)
}

// Marks keep the uploads that a job now refers to for as long as the job. Those that it referred to only before
// are left to the next sweep.
func Marks(job uint64, user string, before, after []string, now time.Time) []store.Op {
	ops := record.UseMarks(job, user, after)
	for _, sum := range before {
		if id := record.UploadID(user, sum); !slices.Contains(after, sum) {
			ops = append(ops, record.Delete(record.Uses(id)+record.Number(job)), record.Time(record.Offered+id, now))
		}
	}
	return ops
}

// Upload stores a bundle under its hash, among a user's own.
func (f *Files) Upload(ctx context.Context, user, sum string, from io.Reader) error {
	if err := errors.Join(checkHash(sum), f.CheckRoom()); err != nil {
		return err
	}
	// No name is used twice. The blob store has no guard, so a deposed leader may yet delete one that it had given up.
	upload := &record.Blob{Name: record.UserFiles(user) + sum + "-" + rand.Text(), User: user}
	if err := f.Loop.Write(record.Time(record.Trash+upload.Name, time.Now().Add(abandonUploadAfter))); err != nil {
		return err
	}
	content := &hashed{Reader: from, sum: sidehash.New(), want: sum}
	if err := f.put(ctx, newWork, upload, content, func() error {
		return f.recordUpload(record.UploadID(user, sum), upload)
	}); err != nil {
		if errors.Is(err, syscall.ENOSPC) {
			// Otherwise the client would send it all again, and again.
			err = errs.Exhausted.Errorf("%w", err)
		}
		return cmp.Or(f.Loop.Write(record.Time(record.Trash+upload.Name, time.Now())), err)
	}
	return nil
}

func (f *Files) recordUpload(id string, upload *record.Blob) error {
	key := record.UploadRecords + id
	defer f.locks.Lock(key)()
	f.uploads.RLock()
	defer f.uploads.RUnlock()
	replaced, err := f.History.Blob(f.Loop.Context(), key)
	if err != nil {
		return err
	}
	ops := []store.Op{record.Put(key, upload), record.Delete(record.Trash + upload.Name), record.Time(record.Offered+id, time.Now())}
	if replaced != nil {
		// A node may be fetching it.
		ops = append(ops, record.Time(record.Trash+replaced.Name, time.Now().Add(f.Limits().KeepUnused)))
	}
	return f.writeStored(upload.User, upload.Size-replaced.GetSize(), ops...)
}

// hashed fails at its end if its bytes do not have the hash that was claimed.
type hashed struct {
	io.Reader
	sum  *sidehash.Hash
	want string
}

func (h *hashed) Read(p []byte) (int, error) {
	n, err := h.Reader.Read(p)
	_, _ = h.sum.Write(p[:n])
	if errors.Is(err, io.EOF) && hex.EncodeToString(h.sum.Sum()) != h.want {
		return n, errs.Invalid.New("the upload does not match its hash; did a file change while it was being sent?")
	}
	return n, err
}
