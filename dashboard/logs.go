package dashboard

import (
	"context"
	"encoding/json"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
)

const (
	// logTail is how much of each stream's end a page is sent, and longTail how much if it asks for all that it can hold.
	logTail  = 128 << 10
	longTail = 8 << 20
	// logPage is about the most that one reply holds.
	logPage = 1 << 20
)

// logRequest asks for what an attempt has written beyond two offsets.
type logRequest struct {
	Attempt        json.RawMessage
	Stdout, Stderr int64
	All            bool
}

func (r logRequest) attempt() (*api.AttemptID, error) {
	id := &api.AttemptID{}
	return id, protojson.Unmarshal(r.Attempt, id)
}

type logReply struct {
	// Runs are in the order of writing.
	Runs []logRun `json:"runs"`
	More bool     `json:"more"`
}

type logRun struct {
	Stream string `json:"stream"`
	Offset int64  `json:"offset"`
	Bytes  []byte `json:"bytes"`
}

// log does not follow: a browser allows six connections to a server, and six open tabs would hold them all.
func (s *Server) log(ctx context.Context, request logRequest) (logReply, error) {
	reply := logReply{Runs: []logRun{}}
	id, err := request.attempt()
	if err != nil {
		return reply, err
	}
	asked := &api.LogRequest{Attempt: id, StdoutOffset: request.Stdout, StderrOffset: request.Stderr, Interleaved: true, TailBytes: logTail}
	if request.All {
		asked.TailBytes = longTail
	}
	stream, err := s.client.ReadLog(ctx, asked)
	if err != nil {
		return reply, err
	}
	for size := 0; size < logPage; {
		frame, err := stream.Recv()
		if err != nil || frame.GetEnd() != nil {
			return reply, err
		}
		if data := frame.GetData(); data != nil {
			name := "stdout"
			if data.Stream == api.Stream_STREAM_STDERR {
				name = "stderr"
			}
			reply.Runs = append(reply.Runs, logRun{name, data.Offset, data.Bytes})
			size += len(data.Bytes)
		}
	}
	reply.More = true
	return reply, nil
}

// offerLog offers both streams as one file, as the task wrote them.
func (s *Server) offerLog(ctx context.Context, request logRequest) (string, error) {
	id, err := request.attempt()
	if err != nil {
		return "", err
	}
	if _, err := s.log(ctx, request); err != nil {
		return "", err
	}
	name := fmt.Sprintf("job-%d-task-%d.log", id.Job, id.Index)
	return s.offer(name, func(ctx context.Context, w io.Writer) error {
		return s.client.Logs(ctx, id, &client.Outputs{Stdout: client.Output{To: w}, Stderr: client.Output{To: w}, Interleaved: true}, false)
	}), nil
}
