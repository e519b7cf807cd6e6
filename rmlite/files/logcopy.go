package files

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/rmlite/errs"
	"github.com/rung/rung/rmlite/flow"
	"github.com/rung/rung/rmlite/record"
	"github.com/rung/rung/rmlite/store"
)

const maxLogsAtOnce = 10_000

// StoreLogs keeps a copy of finished attempts' logs, so that they outlive their node.
func (f *Files) StoreLogs(ctx context.Context, node string, ids []*api.AttemptID, from io.Reader) error {
	if len(ids) == 0 || len(ids) > maxLogsAtOnce {
		return errs.Invalid.Errorf("a bundle of logs names 1 to %d attempts", maxLogsAtOnce)
	}
	attempts, err := f.Catalog.Attempts(ctx, ids...)
	if err != nil {
		return err
	}
	job := ids[0].GetJob()
	name := record.JobBlobs(job) + "logs-" + rand.Text()
	var ops []store.Op
	for _, attempt := range attempts {
		if attempt.Node != node || attempt.Id.Job != job {
			return errs.Denied.Errorf("attempt %s is not one of job %d on node %q", attempt.Id.Key(), job, node)
		}
		ops = append(ops, store.Op{Key: record.JobLogs(job) + record.Number(attempt.Id.Serial), Value: []byte(name)})
	}
	// The logs of attempts that are no longer on record are of no use to anyone.
	if len(ops) == 0 {
		return nil
	}
	return f.keepLogs(ctx, job, name, from, ops)
}

func (f *Files) keepLogs(ctx context.Context, job uint64, name string, content io.Reader, keys []store.Op) error {
	summary, err := f.Catalog.Summary(ctx, job)
	if err != nil {
		return err
	}
	err = f.putForJob(ctx, job, &record.Blob{Name: name, User: summary.User}, content, keys...)
	if errs.Exhausted.Has(err) {
		// With this class the node does not try again, which would hold up other users' logs. It may then prune them.
		return cmp.Or(f.Catalog.Lose(ctx, job, api.Loss_LOSS_LOG_COPIES), errs.Precondition.New(err.Error()))
	}
	return err
}

// EndFrame ends a stream of logs.
var EndFrame = &api.Frame{Kind: &api.Frame_End{End: &api.End{}}}

// SendLogs serves an attempt's logs from the blob store, if they are there. sent says that the client may have some of them.
func (f *Files) SendLogs(ctx context.Context, request *api.LogRequest, send func(*api.Frame) error, window *flow.Window) (sent bool, err error) {
	id := request.Attempt
	name, err := f.History.Store.Get(ctx, record.JobLogs(id.Job)+record.Number(id.Serial))
	if name == nil {
		return false, err
	}
	err = f.withLogs(ctx, string(name), func(b *bundle.Bundle) error {
		runs := append(runsOf(b, id.Serial, api.Stream_STREAM_STDOUT, request.StdoutOffset, request.TailBytes),
			runsOf(b, id.Serial, api.Stream_STREAM_STDERR, request.StderrOffset, request.TailBytes)...)
		// All are checked before any is sent, so that the node can still stand in for a damaged copy.
		direct := f.Blobs.addresses(request.Direct)
		for _, r := range runs {
			if err := r.open(ctx, b, string(name), direct); err != nil {
				return err
			}
		}
		sent = true
		for _, r := range runs {
			if err := r.send(send, window); err != nil {
				return err
			}
		}
		return send(EndFrame)
	})
	return sent, err
}

// run is a stretch of a stream that the log cap kept. A long one comes as several, each with its own checksum.
type run struct {
	entry  string
	stream api.Stream
	// offset is where in the stream it begins, and skip how much of it is not wanted.
	offset, size, skip int64
	// open sets one of these.
	content io.ReaderAt
	stored  *api.Extent
}

// runsOf gives a stream from an offset on, or at most its tail. A negative offset wants none of it.
func runsOf(b *bundle.Bundle, serial uint64, stream api.Stream, from, tail int64) (runs []*run) {
	dir := fmt.Sprintf("%d/%s", serial, strings.ToLower(strings.TrimPrefix(stream.String(), "STREAM_")))
	for _, name := range b.List(dir) {
		if offset, err := strconv.ParseInt(path.Base(name), 10, 64); err == nil && from >= 0 {
			runs = append(runs, &run{entry: name, stream: stream, offset: offset, size: b.Size(name)})
		}
	}
	slices.SortFunc(runs, func(a, b *run) int { return cmp.Compare(a.offset, b.offset) })
	if last := len(runs) - 1; last >= 0 && tail > 0 {
		from = max(from, runs[last].offset+runs[last].size-tail)
	}
	for _, r := range runs {
		r.skip = max(0, from-r.offset)
	}
	return slices.DeleteFunc(runs, func(r *run) bool { return r.skip >= r.size })
}

// open checks a run, or leaves that to a caller who can read it directly. One who wants only a part is spared the rest.
func (r *run) open(ctx context.Context, b *bundle.Bundle, blobName string, direct *addresses) (err error) {
	if direct == nil || r.size < leastDirect || r.skip > 0 {
		r.content, err = b.Entry(r.entry)
		return err
	}
	at, err := b.Extent(r.entry)
	if err == nil {
		r.stored, err = direct.extent(ctx, blobName, at)
	}
	return err
}

func (r *run) send(send func(*api.Frame) error, window *flow.Window) error {
	if r.stored != nil {
		return send(&api.Frame{Kind: &api.Frame_Data{Data: &api.Data{Stream: r.stream, Offset: r.offset, Stored: r.stored}}})
	}
	var buffer []byte
	for at := r.skip; at < r.size; at += int64(len(buffer)) {
		// Half, because a frame that waits is in memory twice: here, and encoded.
		length := int(min(window.Fit(2*(r.size-at))/2, r.size-at, api.ChunkSize))
		if length != len(buffer) {
			buffer = make([]byte, length)
		}
		if n, err := r.content.ReadAt(buffer, at); n < length {
			return cmp.Or(err, io.ErrUnexpectedEOF)
		}
		if err := send(&api.Frame{Kind: &api.Frame_Data{Data: &api.Data{Stream: r.stream, Offset: r.offset + at, Bytes: buffer}}}); err != nil {
			return err
		}
	}
	return nil
}
