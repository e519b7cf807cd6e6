package blob

import (
	"bytes"
	"context"
	"crypto/md5" //nolint:gosec // see contentMD5
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
)

// A blob is sent in parts, one of which is in memory at a time. S3 takes 10,000
// parts of at least 5 MiB, so they double in size every 1,000, up to 5 TiB in all.
const (
	firstPartBytes = 8 << 20
	partsPerSize   = 1000
)

// s3Timeout bounds the requests that no caller's context covers.
const s3Timeout = 15 * time.Second

type s3Store struct {
	client minio.Core
	bucket string
	prefix string // empty, or ends in a slash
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
	s := &s3Store{client: minio.Core{Client: client}, bucket: at.bucket, prefix: at.prefix}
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
	}
	return fmt.Errorf("%s s3://%s/%s%s: %w", doing, s.bucket, s.prefix, name, err)
}

func (s *s3Store) Put(ctx context.Context, name string, r io.Reader) (int64, error) {
	if err := checkName(name); err != nil {
		return 0, err
	}
	// minio's own streaming takes a reader's ErrUnexpectedEOF for the end of the
	// blob, and sets a whole part's memory aside for the smallest.
	r = &source{ctx: ctx, r: r}
	var part bytes.Buffer
	size, err := io.CopyN(&part, r, firstPartBytes)
	switch err { //nolint:errorlint // a wrapped EOF is a reader's failure
	case nil:
		size, err = s.putParts(ctx, s.prefix+name, &part, r)
	case io.EOF:
		_, err = s.client.PutObject(ctx, s.bucket, s.prefix+name, bytes.NewReader(part.Bytes()), size,
			contentMD5(part.Bytes()), "", minio.PutObjectOptions{DisableContentSha256: true})
	}
	if err != nil {
		return 0, s.explain("storing", name, err)
	}
	return size, nil
}

// putParts uploads part and then the rest.
func (s *s3Store) putParts(ctx context.Context, key string, part *bytes.Buffer, rest io.Reader) (size int64, err error) {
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
	for part.Len() > 0 {
		number, length := len(sent)+1, int64(part.Len())
		reply, err := s.client.PutObjectPart(ctx, s.bucket, key, upload, number, bytes.NewReader(part.Bytes()), length,
			minio.PutObjectPartOptions{Md5Base64: contentMD5(part.Bytes()), DisableContentSha256: true})
		if err != nil {
			return 0, err
		}
		sent, size = append(sent, minio.CompletePart{PartNumber: number, ETag: reply.ETag}), size+length
		part.Reset()
		if _, err := io.CopyN(part, rest, firstPartBytes<<(number/partsPerSize)); err != nil && err != io.EOF { //nolint:errorlint // as in Put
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
	return &windowBlob{size: object.Size, fetch: func(window []byte, offset int64) error {
		var options minio.GetObjectOptions
		if err := errors.Join(options.SetMatchETag(object.ETag), options.SetRange(offset, offset+int64(len(window))-1)); err != nil {
			return s.explain("reading", name, err)
		}
		body, _, _, err := s.client.GetObject(ctx, s.bucket, s.prefix+name, options)
		if err != nil {
			return s.explain("reading", name, err)
		}
		defer body.Close()
		if _, err = io.ReadFull(body, window); errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		return s.explain("reading", name, err)
	}}, nil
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

// contentMD5 is the checksum by which S3 refuses a body that changed on the way.
func contentMD5(body []byte) string {
	sum := md5.Sum(body) //nolint:gosec // S3 prescribes it
	return base64.StdEncoding.EncodeToString(sum[:])
}
