package blob

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"golang.org/x/sync/semaphore"

	"github.com/rung/rung/internal/ranged"
)

// A blob is sent one part at a time. S3 takes 10,000 parts of at least 5 MiB, so
// they double in size every 1,000, up to 5 TiB in all.
const (
	firstPartBytes = 8 << 20
	partsPerSize   = 1000
)

// s3Timeout bounds the requests that no caller's context covers.
const s3Timeout = 15 * time.Second

// readTries is for a reply that is cut off in its body. minio repeats only a request that got no reply.
const readTries = 3

// spareWindows bounds the memory for reading ahead, since every node may be fetching at once.
const spareWindows = 256 << 20

type s3Store struct {
	client minio.Core
	bucket string
	prefix string // empty, or ends in a slash
	direct bool
	spare  *semaphore.Weighted
}

func openS3(location string) (Store, error) {
	at, err := parseS3(location)
	if err != nil {
		return nil, err
	}
	client, err := at.connect()
	if err != nil {
		return nil, err
	}
	s := &s3Store{
		client: minio.Core{Client: client}, bucket: at.bucket, prefix: at.prefix, direct: at.direct,
		spare: semaphore.NewWeighted(spareWindows),
	}
	// Listing needs no right beyond the prefix, and finds a wrong address,
	// bucket or key now and not at the first job.
	ctx, cancel := context.WithTimeout(context.Background(), s3Timeout)
	defer cancel()
	if err := s.List(ctx, "", func(string, int64, time.Time) bool { return false }); err != nil {
		return nil, fmt.Errorf("%w; check that the bucket exists at %s, and the credentials", err, at.endpoint)
	}
	s.sweep(ctx)
	return s, nil
}

// sweep ends the uploads that a crash left, which S3 would keep and charge for.
// Failure is no reason not to start: the key may lack the right to list them.
func (s *s3Store) sweep(ctx context.Context) {
	for upload := range s.client.ListIncompleteUploads(ctx, s.bucket, s.prefix, true) {
		if upload.Err == nil && !upload.Initiated.IsZero() && time.Since(upload.Initiated) > 24*time.Hour {
			_ = s.client.AbortMultipartUpload(ctx, s.bucket, upload.Key, upload.UploadID)
		}
	}
}

func (s *s3Store) explain(doing, name string, err error) error {
	var reply minio.ErrorResponse
	switch {
	case err == nil:
		return nil
	case errors.As(err, &reply) && reply.Code == minio.NoSuchKey:
		return notFound(name)
	case reply.StatusCode == http.StatusPreconditionFailed:
		err = errors.New("it was replaced while it was open")
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		// Callers would take these for a blob that is too short, and so damaged.
		err = errors.New("the connection was cut")
	}
	return fmt.Errorf("%s s3://%s/%s%s: %w", doing, s.bucket, s.prefix, name, err)
}

func (s *s3Store) Put(ctx context.Context, name string, r io.Reader) (int64, error) {
	if err := checkName(name); err != nil {
		return 0, err
	}
	// minio's own streaming takes a reader's ErrUnexpectedEOF for the end of the
	// blob, and sets a whole part's memory aside for the smallest.
	from := &source{ctx: ctx, r: r}
	size, err := s.put(ctx, s.prefix+name, from)
	switch {
	case from.err != nil && from.err != io.EOF: //nolint:errorlint // a wrapped EOF is a reader's failure
		return 0, fmt.Errorf("storing the blob %s: %w", name, from.err)
	case err != nil:
		return 0, s.explain("storing", name, err)
	}
	return size, nil
}

func (s *s3Store) put(ctx context.Context, key string, r io.Reader) (int64, error) {
	first := &part{}
	defer first.close()
	if err := first.fill(r, firstPartBytes); err != nil {
		return 0, err
	}
	size := first.body.Size()
	if size == firstPartBytes {
		return s.putParts(ctx, key, first, r)
	}
	_, err := s.client.PutObject(ctx, s.bucket, key, first.body, size, first.md5, "", minio.PutObjectOptions{DisableContentSha256: true})
	return size, err
}

// putParts uploads a part and then the rest.
func (s *s3Store) putParts(ctx context.Context, key string, next *part, rest io.Reader) (size int64, err error) {
	upload, err := s.client.NewMultipartUpload(ctx, s.bucket, key, minio.PutObjectOptions{})
	if err != nil {
		return 0, err
	}
	defer func() {
		if err != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), s3Timeout)
			defer cancel()
			_ = s.client.AbortMultipartUpload(ctx, s.bucket, key, upload) // or else sweep will
		}
	}()
	var sent []minio.CompletePart
	for next.body.Size() > 0 {
		number := len(sent) + 1
		reply, err := s.client.PutObjectPart(ctx, s.bucket, key, upload, number, next.body, next.body.Size(),
			minio.PutObjectPartOptions{Md5Base64: next.md5, DisableContentSha256: true})
		if err != nil {
			return 0, err
		}
		sent, size = append(sent, minio.CompletePart{PartNumber: number, ETag: reply.ETag}), size+next.body.Size()
		if err := next.fill(rest, firstPartBytes<<(number/partsPerSize)); err != nil {
			return 0, err
		}
	}
	_, err = s.client.CompleteMultipartUpload(ctx, s.bucket, key, upload, sent, minio.PutObjectOptions{})
	return size, err
}

func (s *s3Store) stat(ctx context.Context, name string) (minio.ObjectInfo, error) {
	if err := checkName(name); err != nil {
		return minio.ObjectInfo{}, err
	}
	object, err := s.client.StatObject(ctx, s.bucket, s.prefix+name, minio.StatObjectOptions{})
	return object, s.explain("reading", name, err)
}

func (s *s3Store) Stat(ctx context.Context, name string) (Info, error) {
	object, err := s.stat(ctx, name)
	return Info{Size: object.Size, Modified: object.LastModified}, err
}

func (s *s3Store) Get(ctx context.Context, name string) (Blob, error) {
	object, err := s.stat(ctx, name)
	if err != nil {
		return nil, err
	}
	return ranged.New(object.Size, s.spare, func(window []byte, offset int64) error {
		return s.explain("reading", name, s.read(ctx, s.prefix+name, object.ETag, window, offset))
	}), nil
}

func (s *s3Store) read(ctx context.Context, key, etag string, window []byte, offset int64) (err error) {
	var options minio.GetObjectOptions
	if err := errors.Join(options.SetMatchETag(etag), options.SetRange(offset, offset+int64(len(window))-1)); err != nil {
		return err
	}
	for range readTries {
		body, _, _, refused := s.client.GetObject(ctx, s.bucket, key, options)
		if refused != nil {
			return refused
		}
		_, err = io.ReadFull(body, window)
		_ = body.Close()
		if err == nil {
			break
		}
	}
	return err
}

func (s *s3Store) List(ctx context.Context, prefix string, visit func(string, int64, time.Time) bool) error {
	if err := checkPrefix(prefix); err != nil {
		return err
	}
	options := minio.ListObjectsOptions{Prefix: s.prefix + prefix, Recursive: true}
	for object := range s.client.ListObjectsIter(ctx, s.bucket, options) {
		if object.Err != nil {
			return s.explain("listing", prefix, object.Err)
		}
		// Consoles and some servers add objects that stand for folders.
		name := strings.TrimPrefix(object.Key, s.prefix)
		if checkName(name) == nil && !visit(name, object.Size, object.LastModified) {
			return nil
		}
	}
	// The iterator ends in silence when its context does.
	return s.explain("listing", prefix, ctx.Err())
}

func (s *s3Store) Delete(ctx context.Context, name string) error {
	if err := checkName(name); err != nil {
		return err
	}
	return s.explain("deleting", name, s.client.RemoveObject(ctx, s.bucket, s.prefix+name, minio.RemoveObjectOptions{}))
}

func (s *s3Store) DeletePrefix(ctx context.Context, prefix string) error {
	if prefix == "" {
		return errEmptyPrefix
	}
	var listErr error
	objects := func(yield func(minio.ObjectInfo) bool) {
		listErr = s.List(ctx, prefix, func(name string, _ int64, _ time.Time) bool {
			return yield(minio.ObjectInfo{Key: s.prefix + name})
		})
	}
	results, err := s.client.RemoveObjectsWithIter(ctx, s.bucket, objects, minio.RemoveObjectsOptions{})
	if err != nil {
		return s.explain("deleting", prefix, err)
	}
	for result := range results {
		if result.Err != nil {
			return s.explain("deleting", prefix, result.Err)
		}
	}
	return errors.Join(listErr, ctx.Err())
}
