package files

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"iter"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/tasklog"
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
		streams := [...]runs{
			tasklog.Stdout: runsOf(b, id.Serial, api.Stream_STREAM_STDOUT, request.StdoutOffset, request.TailBytes),
			tasklog.Stderr: runsOf(b, id.Serial, api.Stream_STREAM_STDERR, request.StderrOffset, request.TailBytes),
		}
		// All are checked before any is sent, so that the node can still stand in for a damaged copy.
		direct := f.Blobs.addresses(request.Direct && !request.WantsInterleaved())
		for _, r := range slices.Concat(streams[:]...) {
			if err := r.open(ctx, b, string(name), direct); err != nil {
				return err
			}
		}
		marks, err := marksOf(b, request)
		if err != nil {
			return err
		}
		sent = true
		for mark := range marks {
			for stream := range streams {
				if err := streams[stream].sendUpTo(mark[stream], send, window); err != nil {
					return err
				}
			}
		}
		return send(EndFrame)
	})
	return sent, err
}

// marksOf yields the sizes up to which the streams are sent in turn. The last takes all that is left.
func marksOf(b *bundle.Bundle, request *api.LogRequest) (iter.Seq[tasklog.Sizes], error) {
	var order io.Reader = strings.NewReader("")
	if name := fmt.Sprintf("%d/order", request.Attempt.Serial); request.WantsInterleaved() && b.Size(name) > 0 {
		var err error
		if order, err = b.Entry(name); err != nil {
			return nil, err
		}
	}
	return func(yield func(tasklog.Sizes) bool) {
		for mark := range tasklog.Marks(order) {
			if !yield(mark) {
				return
			}
		}
		yield(tasklog.Sizes{math.MaxInt64, math.MaxInt64})
	}, nil
}

// runs is what is left to send of a stream.
type runs []*run

func (left *runs) sendUpTo(end int64, send func(*api.Frame) error, window *flow.Window) error {
	for len(*left) > 0 {
		r := (*left)[0]
		if err := r.send(min(end-r.offset, r.size), send, window); err != nil || r.skip < r.size {
			return err
		}
		*left = (*left)[1:]
	}
	return nil
}

// run is a stretch of a stream that the log cap kept. A long one comes as several, each with its own checksum.
type run struct {
	entry  string
	stream api.Stream
	// offset is where in the stream it begins, and skip how much of it is not wanted or has been sent.
	offset, size, skip int64
	// open sets one of these.
	content io.ReaderAt
	stored  *api.Extent
	// ahead is the part of buffer that is read and not yet sent. Without it, each turn from one stream to the other
	// would be a request to S3.
	buffer, ahead []byte
}

// runsOf gives a stream from an offset on, or at most its tail. A negative offset wants none of it.
func runsOf(b *bundle.Bundle, serial uint64, stream api.Stream, from, tail int64) (runs runs) {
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

// send sends the run up to a place in it.
func (r *run) send(end int64, send func(*api.Frame) error, window *flow.Window) error {
	if r.stored != nil {
		r.skip = r.size
		return send(&api.Frame{Kind: &api.Frame_Data{Data: &api.Data{Stream: r.stream, Offset: r.offset, Stored: r.stored}}})
	}
	for r.skip < end {
		if len(r.ahead) == 0 {
			if err := r.readAhead(window); err != nil {
				return err
			}
		}
		part := r.ahead[:min(int64(len(r.ahead)), end-r.skip)]
		if err := send(&api.Frame{Kind: &api.Frame_Data{Data: &api.Data{Stream: r.stream, Offset: r.offset + r.skip, Bytes: part}}}); err != nil {
			return err
		}
		r.ahead, r.skip = r.ahead[len(part):], r.skip+int64(len(part))
	}
	if r.skip == r.size {
		r.buffer, r.ahead = nil, nil
	}
	return nil
}

func (r *run) readAhead(window *flow.Window) error {
	left := r.size - r.skip
	// Half, because a frame that waits is in memory twice: here, and encoded.
	length := int(min(window.Fit(2*left)/2, left, api.ChunkSize))
	if length != len(r.buffer) {
		r.buffer = make([]byte, length)
	}
	if n, err := r.content.ReadAt(r.buffer, r.skip); n < length {
		return cmp.Or(err, io.ErrUnexpectedEOF)
	}
	r.ahead = r.buffer
	return nil
}
