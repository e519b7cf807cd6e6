package agent

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rung/rung/agent/roster"
	"github.com/rung/rung/api"
	"github.com/rung/rung/health/janitor"
	"github.com/rung/rung/internal/bundle"
	"github.com/rung/rung/internal/tasklog"
)

const (
	// gatherTime lets the logs of many short tasks share a bundle, each of which costs the RM a sync.
	gatherTime = 2 * time.Second
	retryTime  = 30 * time.Second
	// The most that a bundle takes, but for one large log.
	bundleAttempts = 1000
	bundleBytes    = 64 << 20
	// longestRun cuts a log into entries that each have a checksum, so that its tail can be checked without the rest.
	longestRun = 16 * api.ChunkSize
	// jobsAtOnce share the RM's commits, so that the copies of many small jobs keep up with their launches.
	jobsAtOnce = 16
)

// copyPatience is how long an attempt's launch may wait for room in the log directory. A cleanup never waits.
func copyPatience(assignment *api.Assignment) time.Duration {
	if assignment.GetKind() == api.StageKind_STAGE_KIND_CLEANUP {
		return 0
	}
	return janitor.CopyPatience
}

// copier copies finished attempts' logs to the RM, so that they outlive the node.
type copier struct {
	*Agent
	fresh atomic.Int64
	// some is signalled for each new log, and many when the janitor might reach them before gatherTime is over.
	some, many chan struct{}
}

func newCopier(a *Agent) *copier {
	return &copier{Agent: a, some: make(chan struct{}, 1), many: make(chan struct{}, 1)}
}

// more says that the RM has acknowledged an attempt that wrote a log.
func (c *copier) more() {
	signal(c.some)
	if c.fresh.Add(1) >= int64(min(bundleAttempts, c.settings.Load().Logs.MaxEntries/4)) {
		signal(c.many)
	}
}

func (c *copier) run(ctx context.Context) {
	signal(c.some) // An earlier agent may have left logs.
	for failing := false; ; {
		select {
		case <-c.some:
		case <-c.janitor.Hurry():
			signal(c.many)
		case <-ctx.Done():
			return
		}
		pause, many, hurry := gatherTime, c.many, c.janitor.Hurry()
		if failing {
			pause, many, hurry = retryTime, nil, nil
		}
		select {
		case <-time.After(pause):
		case <-many:
		case <-hurry:
		case <-ctx.Done():
			return
		}
		c.fresh.Store(0)
		err := c.copyAll(ctx)
		if err != nil && !failing && ctx.Err() == nil {
			c.log.Warn("cannot copy logs to the RM; they stay on the node, and the agent keeps trying", "error", err)
		}
		failing = err != nil
		if failing {
			signal(c.some)
		}
	}
}

// finishedLog is the log of an attempt that the RM knows to have ended.
type finishedLog struct {
	id    *api.AttemptID
	sizes tasklog.Sizes
}

type jobKey struct {
	cluster uint32
	job     uint64
}

func (c *copier) copyAll(ctx context.Context) error {
	for {
		keys := c.janitor.Uncopied(bundleAttempts)
		jobs, err := c.byJob(ctx, keys)
		var group errgroup.Group
		group.SetLimit(jobsAtOnce)
		for _, ids := range jobs {
			group.Go(func() error { return c.copyJob(ctx, ids) })
		}
		if err = errors.Join(err, group.Wait()); err != nil || len(jobs) == 0 || len(keys) < bundleAttempts {
			return err
		}
	}
}

// byJob leaves out the attempts whose results are not acknowledged yet.
func (c *copier) byJob(ctx context.Context, keys []string) (map[jobKey][]*api.AttemptID, error) {
	var ids []*api.AttemptID
	for _, key := range keys {
		if id, err := api.ParseKey(key); err == nil {
			ids = append(ids, id)
		}
	}
	jobs := map[jobKey][]*api.AttemptID{}
	if err := c.ask(ctx, func(n *node) {
		for _, id := range ids {
			if job := (jobKey{id.GetCluster(), id.GetJob()}); n.attempts[roster.KeyOf(id)] == nil {
				jobs[job] = append(jobs[job], id)
			}
		}
	}); err != nil {
		return nil, err
	}
	return jobs, nil
}

func (c *copier) copyJob(ctx context.Context, ids []*api.AttemptID) error {
	var logs []finishedLog
	var total int64
	for _, id := range ids {
		log, err := c.measure(id)
		if err != nil {
			c.janitor.Refused(id.Key())
			continue
		} else if log.sizes == (tasklog.Sizes{}) {
			c.janitor.Copied(id.Key()) // Nothing is lost if it goes first.
			continue
		}
		logs = append(logs, log)
		total += log.sizes[tasklog.Stdout] + log.sizes[tasklog.Stderr]
		if total >= bundleBytes {
			if err := c.store(ctx, logs); err != nil {
				return err
			}
			logs, total = nil, 0
		}
	}
	if len(logs) == 0 {
		return nil
	}
	return c.store(ctx, logs)
}

func (c *copier) dirOf(id *api.AttemptID) string { return filepath.Join(c.dirs.logs, id.Key()) }

func (c *copier) measure(id *api.AttemptID) (log finishedLog, err error) {
	log.id = id
	log.sizes, err = tasklog.SizesOf(c.dirOf(id))
	return log, err
}

func (c *copier) store(ctx context.Context, logs []finishedLog) error {
	first := &api.LogsPart{}
	for _, log := range logs {
		first.Attempts = append(first.Attempts, log.id)
	}
	err := c.rms.persist(ctx, func(ctx context.Context, rm api.NodesClient) error {
		stream, err := rm.StoreLogs(ctx)
		if err == nil {
			_, err = upload(stream, first,
				func(bytes []byte) *api.LogsPart { return &api.LogsPart{Bytes: bytes} },
				func(w io.Writer) error { return c.pack(w, logs) })
		}
		return err
	})
	if errors.Is(err, errCutShort) {
		// The janitor takes the oldest, so the newer half is out of its way. The rest waits for the next round.
		signal(c.some)
		if len(logs) == 1 {
			c.janitor.Refused(logs[0].id.Key())
			return nil
		}
		return c.store(ctx, logs[len(logs)/2:])
	}
	mark := c.janitor.Copied
	switch status.Code(err) {
	case codes.OK, codes.NotFound: // Nobody can ask for the logs of a job that the RM does not know.
	case codes.FailedPrecondition, codes.PermissionDenied: // Trying these again would hold up all later logs.
		mark = c.janitor.Refused
	default:
		return err
	}
	for _, log := range logs {
		mark(log.id.Key())
	}
	return nil
}

var errCutShort = errors.New("a log was pruned or damaged while it was copied")

func (c *copier) pack(w io.Writer, logs []finishedLog) error {
	var longest int64
	for _, log := range logs {
		longest = max(longest, log.sizes[tasklog.Stdout], log.sizes[tasklog.Stderr])
	}
	buf := make([]byte, min(frameSize, longest))
	packed := bundle.NewWriter(w, bundle.Limits{})
	for _, log := range logs {
		for stream, size := range log.sizes {
			r := &runReader{dir: c.dirOf(log.id), stream: tasklog.Stream(stream), size: size, buf: buf}
			for r.load(); len(r.chunk.Data) > 0; {
				r.chunk.Dropped = 0
				if err := packed.Add(fmt.Sprintf("%d/%s/%d", log.id.GetSerial(), r.stream, r.chunk.Offset), io.LimitReader(r, longestRun)); err != nil {
					return err
				}
			}
			if r.chunk.Next() < size {
				return errCutShort
			}
		}
		if err := c.packOrder(packed, log); err != nil {
			return err
		}
	}
	_, err := packed.Close()
	return err
}

func (c *copier) packOrder(packed *bundle.Writer, log finishedLog) error {
	order := &tasklog.Order{Dir: c.dirOf(log.id)}
	if log.sizes[tasklog.Stdout] == 0 || log.sizes[tasklog.Stderr] == 0 || !order.Refresh() {
		return nil
	}
	// The buffer keeps the reads to whole marks.
	return packed.Add(fmt.Sprintf("%d/order", log.id.GetSerial()), bufio.NewReader(order))
}

// runReader reads a stream up to its next gap. One that is pruned or damaged meanwhile ends early.
type runReader struct {
	dir    string
	stream tasklog.Stream
	size   int64
	buf    []byte
	chunk  tasklog.Chunk
}

func (r *runReader) load() {
	if next := r.chunk.Next(); next < r.size {
		if chunk, err := tasklog.Read(r.dir, r.stream, next, r.buf); err == nil {
			r.chunk = chunk
		}
	}
}

func (r *runReader) Read(p []byte) (int, error) {
	if len(r.chunk.Data) == 0 || r.chunk.Dropped > 0 {
		return 0, io.EOF
	}
	n := copy(p, r.chunk.Data)
	r.chunk.Data, r.chunk.Offset = r.chunk.Data[n:], r.chunk.Offset+int64(n)
	if len(r.chunk.Data) == 0 {
		r.load()
	}
	return n, nil
}
