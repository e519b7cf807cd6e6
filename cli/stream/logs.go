// Package stream brings tasks' output to the console, and knows whether what it showed is whole.
// Logs shows any number of attempts from their logs, and Attached joins one task to the standard streams.
package stream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/rung/rung/api"
	"github.com/rung/rung/cli/console"
	"github.com/rung/rung/client"
	"github.com/rung/rung/health/report"
	"github.com/rung/rung/internal/jobspec"
)

const (
	// A stream that follows an attempt is mostly idle, and all members of a gang must be heard.
	mostFollowed = jobspec.MaxMembers
	mostRead     = 16
	longestTail  = 64 << 20
)

// Options say what Logs shows, and how.
type Options struct {
	Stdout, Stderr bool
	Follow         bool
	// Label names the task on each line of an array, and LabelAll on every line.
	Label, LabelAll bool
	Raw, JSON       bool
	// Aside sends stdout to stderr.
	Aside bool
	// Tail, if set, is how many lines to show of what an attempt has already written.
	Tail *int
	// OneAtATime names the stages whose tasks run one after another, and so are shown in that order.
	OneAtATime map[string]bool
	// Failed is told when a screen cannot be written to.
	Failed func(error)
}

// Logs shows the logs of many attempts without tearing their lines.
type Logs struct {
	options Options
	console *console.Console
	client  *client.Client
	flaws   flaws

	following, reading chan struct{}
	// readers has those of each stage, by its number.
	readers map[uint32]*sync.WaitGroup
	// queued is closed when all that was queued has been shown.
	queued chan struct{}
}

// NewLogs returns one that shows nothing yet.
func NewLogs(to *console.Console, c *client.Client, options Options) *Logs {
	nothing := make(chan struct{})
	close(nothing)
	return &Logs{
		options: options, console: to, client: c, queued: nothing,
		following: make(chan struct{}, mostFollowed), reading: make(chan struct{}, mostRead), readers: map[uint32]*sync.WaitGroup{},
	}
}

// silent reports whether an attempt is known to have written nothing that is wanted.
// The RM does not learn how much a lost attempt wrote.
func (o *Logs) silent(attempt *api.Attempt) bool {
	result := attempt.Result
	if result == nil || result.Cause == api.Cause_CAUSE_LOST {
		return !o.options.Follow && attempt.StartedAt == nil
	}
	return !result.LogCut && (!o.options.Stdout || result.StdoutBytes == 0) && (!o.options.Stderr || result.StderrBytes == 0)
}

// Start shows an attempt beside the others of its stage, and after those of earlier stages.
func (o *Logs) Start(ctx context.Context, stage *api.Stage, task *api.Task, attempt *api.Attempt) {
	if o.silent(attempt) {
		return
	}
	if o.readers[stage.Number] == nil {
		if stage.Kind != api.StageKind_STAGE_KIND_ADDED { // These run beside their master.
			o.Wait()
		}
		o.readers[stage.Number] = &sync.WaitGroup{}
	}
	readers, slots := o.readers[stage.Number], o.following
	if stage.Count == 1 || o.options.OneAtATime[stage.Name] {
		readers.Wait()
	}
	if attempt.Result != nil {
		slots = o.reading
	}
	slots <- struct{}{}
	readers.Go(func() {
		defer func() { <-slots }()
		o.show(ctx, stage, task, attempt, func() {})
	})
}

// Queue shows an attempt after all that were queued before it. It asks for the logs at once, to hide the round trip.
func (o *Logs) Queue(ctx context.Context, stage *api.Stage, task *api.Task, attempt *api.Attempt) {
	if o.silent(attempt) {
		return
	}
	turn, shown := o.queued, make(chan struct{})
	o.queued = shown
	o.reading <- struct{}{}
	go func() {
		o.show(ctx, stage, task, attempt, func() { <-turn })
		<-turn
		<-o.reading
		close(shown)
	}()
}

// awaiting is a writer that waits before each write.
type awaiting struct {
	to    io.Writer
	await func()
}

func (a awaiting) Write(p []byte) (int, error) {
	a.await()
	return a.to.Write(p)
}

// Wait returns when all that was started or queued has been shown.
func (o *Logs) Wait() {
	<-o.queued
	for number, readers := range o.readers {
		readers.Wait()
		delete(o.readers, number)
	}
}

// show shows one attempt to its end, and writes nothing until await returns.
func (o *Logs) show(ctx context.Context, stage *api.Stage, task *api.Task, attempt *api.Attempt, await func()) {
	out := client.Outputs{Interleaved: o.options.Stdout && o.options.Stderr && !o.options.JSON && (o.console.Joined() || o.options.Aside)}
	name := taskName(task.Stage, task.Index)
	several := stage.Count > 1 || stage.Kind == api.StageKind_STAGE_KIND_ADDED
	open := func(screen *console.Screen, stream string) (io.Writer, func()) {
		// A buffered stream arrives in blocks, and the other must not come into the line at which a block ends.
		s := &console.Speaker{Screen: screen, Whole: several || out.Interleaved && !o.options.Follow, Tame: screen.Terminal && !o.options.Raw}
		if o.options.JSON {
			s = &console.Speaker{Screen: o.console.Stdout, Whole: true, Encode: logLineJSON{task.Stage, task.Index, attempt.Number, stream, ""}.encode}
		} else if o.options.LabelAll || o.options.Label && several {
			s.Label = report.Printable(name) + ": "
		}
		return &draining{to: awaiting{s, await}, failed: o.options.Failed}, func() {
			if err := s.Close(); err != nil {
				o.options.Failed(err)
			}
			if s.Torn() && several && stream == "stdout" {
				o.flaws.noteTorn(name)
			}
		}
	}
	if o.options.Stdout {
		screen := o.console.Stdout
		if o.options.Aside {
			screen = o.console.Stderr
		}
		to, finish := open(screen, "stdout")
		out.Stdout.To = to
		defer finish()
	}
	if o.options.Stderr {
		to, finish := open(o.console.Stderr, "stderr")
		out.Stderr.To = to
		defer finish()
	}
	err := o.copy(ctx, attempt, &out)
	if err == nil && endsEarly(attempt.Result, &out) {
		err = errors.New("they end before all that the task wrote")
	}
	if err != nil && ctx.Err() == nil && !o.neverRan(ctx, task, attempt) {
		o.flaws.noteUnread(unread{task, attempt, out})
		o.console.Note(fmt.Sprintf("cannot read the logs of %s: %v", name, err))
	} else if attempt.Result.GetLogCut() && !o.options.Follow {
		o.flaws.noteCut()
		o.console.Note(name + ": " + attempt.Result.Reason)
	}
	o.flaws.note(stage, task, &out)
}

func endsEarly(result *api.Result, out *client.Outputs) bool {
	return out.Stdout.To != nil && out.Stdout.Offset < result.GetStdoutBytes() || out.Stderr.To != nil && out.Stderr.Offset < result.GetStderrBytes()
}

// neverRan reports whether an attempt that was queued when it was seen has since ended without writing.
func (o *Logs) neverRan(ctx context.Context, task *api.Task, attempt *api.Attempt) bool {
	if attempt.StartedAt != nil {
		return false
	}
	now, err := o.client.Task(ctx, attempt.Id.GetJob(), task.Stage, task.Index)
	for _, other := range now.GetAttempts() {
		if other.Id.GetSerial() == attempt.Id.GetSerial() {
			return other.StartedAt == nil && other.Result != nil
		}
	}
	return err == nil
}

func (o *Logs) copy(ctx context.Context, attempt *api.Attempt, out *client.Outputs) error {
	if o.options.Tail != nil && attempt.StartedAt != nil && !o.skipToTails(ctx, attempt, out) {
		err := errors.Join(o.copyTail(ctx, attempt, out, api.Stream_STREAM_STDOUT), o.copyTail(ctx, attempt, out, api.Stream_STREAM_STDERR))
		if err != nil || !o.options.Follow || attempt.Result != nil {
			return err
		}
	}
	return o.client.Logs(ctx, attempt.Id, out, o.options.Follow)
}

// skipToTails moves interleaved outputs on to their last lines. If those reach into a gap it does not, and copyTail tells of that.
func (o *Logs) skipToTails(ctx context.Context, attempt *api.Attempt, out *client.Outputs) (skipped bool) {
	if !out.Interleaved {
		return false
	}
	var starts [2]int64
	for i, stream := range []api.Stream{api.Stream_STREAM_STDOUT, api.Stream_STREAM_STDERR} {
		var text bytes.Buffer
		tail := &client.Output{To: &text}
		if o.client.CopyTail(ctx, attempt.Id, stream, tail, *o.options.Tail, longestTail) != nil || tail.Dropped > 0 {
			return false
		}
		starts[i] = tail.Offset - int64(text.Len())
	}
	out.Stdout.Offset, out.Stderr.Offset = starts[0], starts[1]
	return true
}

func (o *Logs) copyTail(ctx context.Context, attempt *api.Attempt, out *client.Outputs, stream api.Stream) error {
	to := out.Of(stream)
	if to.To == nil {
		return nil
	}
	return o.client.CopyTail(ctx, attempt.Id, stream, to, *o.options.Tail, longestTail)
}

type logLineJSON struct {
	Stage   string `json:"stage"`
	Index   uint32 `json:"index"`
	Attempt uint32 `json:"attempt"`
	Stream  string `json:"stream"`
	Text    string `json:"text"`
}

// encode gives a line of JSON for each line of text.
func (l logLineJSON) encode(text []byte) []byte {
	var out bytes.Buffer
	encoder := json.NewEncoder(&out)
	for line := range bytes.Lines(text) {
		l.Text = string(bytes.TrimSuffix(line, []byte("\n")))
		_ = encoder.Encode(l) // Strings and numbers into memory cannot fail.
	}
	return out.Bytes()
}

func taskName(stage string, index uint32) string { return fmt.Sprintf("%s/%d", stage, index) }
