package client

import (
	"bytes"
	"context"
	"io"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/internal/direct"
	"github.com/rung/rung/internal/tasklog"
)

// Output is where one of an attempt's streams goes.
type Output struct {
	// To is nil to leave the stream out.
	To io.Writer
	// Offset is how much of the stream has been delivered or is to be skipped. Reading moves it on.
	Offset int64
	// Dropped counts the bytes that the log cap took before they could be delivered.
	Dropped int64
}

func (o *Output) from() int64 {
	if o.To == nil {
		return -1
	}
	return o.Offset
}

// deliver writes what is new of data, and marks what the log cap dropped before it.
func (o *Output) deliver(data *api.Data) error {
	if o.To == nil {
		return nil
	}
	if dropped := data.Offset - o.Offset; dropped > 0 {
		if _, err := io.WriteString(o.To, tasklog.GapMark(dropped)); err != nil {
			return err
		}
		o.Offset, o.Dropped = data.Offset, o.Dropped+dropped
	}
	fresh := data.Bytes[min(o.Offset-data.Offset, int64(len(data.Bytes))):]
	if len(fresh) == 0 {
		return nil
	}
	n, err := o.To.Write(fresh)
	o.Offset += int64(n)
	return err
}

// Outputs is where both of an attempt's streams go.
type Outputs struct {
	Stdout, Stderr Output
	// Interleaved delivers them in the order in which the task wrote them, for streams that go to one place.
	Interleaved bool
}

// Of returns the output of one stream.
func (o *Outputs) Of(stream api.Stream) *Output {
	if stream == api.Stream_STREAM_STDERR {
		return &o.Stderr
	}
	return &o.Stdout
}

func (o *Outputs) request(attempt *api.AttemptID, follow bool) *api.LogRequest {
	return &api.LogRequest{Attempt: attempt, StdoutOffset: o.Stdout.from(), StderrOffset: o.Stderr.from(), Follow: follow, Interleaved: o.Interleaved}
}

// Logs copies an attempt's logs, and with follow goes on until it ends. A broken stream is resumed
// with no gap and no repeated bytes.
func (c *Client) Logs(ctx context.Context, attempt *api.AttemptID, out *Outputs, follow bool) error {
	patience := shortPatience
	if follow {
		patience = longPatience
	}
	return c.readLog(ctx, patience,
		func() *api.LogRequest { return out.request(attempt, follow) },
		func(data *api.Data) error { return out.Of(data.Stream).deliver(data) })
}

// readLog gives take data whose bytes it must not keep.
func (c *Client) readLog(ctx context.Context, patience time.Duration, request func() *api.LogRequest, take func(*api.Data) error) error {
	return c.retry(ctx, patience, func(heard func()) error {
		return c.store.Try(ctx, func(ctx context.Context, directly bool) error {
			asked := request()
			asked.Direct = directly
			stream, err := c.ReadLog(ctx, asked)
			if err != nil {
				return err
			}
			for recv := api.Borrowing[api.Frame](stream); ; {
				frame, err := recv()
				if err != nil || frame.GetEnd() != nil {
					return cut(err)
				}
				if data := frame.GetData(); data != nil {
					if err := direct.Log(ctx, data, take); err != nil {
						return err
					}
					heard()
				}
			}
		}, nil)
	})
}

// Tail returns the last lines of one of an attempt's streams, from at most its last most bytes,
// and the offset at which they end.
func (c *Client) Tail(ctx context.Context, attempt *api.AttemptID, stream api.Stream, lines int, most int64) ([]byte, int64, error) {
	var text bytes.Buffer
	to := &Output{To: &text}
	err := c.CopyTail(ctx, attempt, stream, to, lines, most)
	return text.Bytes(), to.Offset, err
}

// CopyTail is Tail into an output. If the lines reach into a gap, or beyond most, Dropped counts what is missing.
func (c *Client) CopyTail(ctx context.Context, attempt *api.AttemptID, stream api.Stream, to *Output, lines int, most int64) error {
	for span := min(most, 16<<10); ; span = min(most, span*16) {
		var (
			text     bytes.Buffer
			out      Outputs
			start    int64
			afterGap int // Where in text the last gap ends.
		)
		output := out.Of(stream)
		begin := func() *api.LogRequest {
			text.Reset()
			*output, afterGap = Output{To: &text}, 0
			request := out.request(attempt, false)
			request.TailBytes = span
			return request
		}
		if err := c.readLog(ctx, shortPatience, begin, func(data *api.Data) error {
			if text.Len() == 0 {
				start, output.Offset = data.Offset, data.Offset
			}
			dropped := output.Dropped
			err := output.deliver(data)
			if output.Dropped > dropped {
				afterGap = text.Len() - len(data.Bytes)
			}
			return err
		}); err != nil {
			return err
		}
		last, enough := lastLines(text.Bytes(), lines)
		if !enough && start > 0 && span < most {
			continue
		}
		// The line that follows a gap may lack its beginning.
		if lines > 0 && text.Len()-len(last) <= afterGap {
			to.Dropped += output.Dropped
		}
		if !enough {
			to.Dropped += start
		}
		to.Offset = output.Offset
		_, err := to.To.Write(last)
		return err
	}
}

// lastLines also reports whether text reaches back beyond those lines.
func lastLines(text []byte, lines int) ([]byte, bool) {
	if lines == 0 {
		return nil, true
	}
	start := len(bytes.TrimSuffix(text, []byte("\n")))
	for range lines {
		start = bytes.LastIndexByte(text[:start], '\n')
		if start < 0 {
			return text, false
		}
	}
	return text[start+1:], true
}
