package pid1

import (
	"os"
	"sync"

	"github.com/rung/rung/isolation/internal/wire"
)

// input is an attached task's standard input. It counts what the task was given, so that an agent
// may send the same bytes again after a restart.
type input struct {
	pipe   *os.File
	mu     sync.Mutex
	offset int64
}

func newInput(fd int) *input { return &input{pipe: os.NewFile(uintptr(fd), "input")} }

func (s *server) feed(conn *wire.Conn, key string) {
	if a := s.running(key); a != nil && a.input != nil {
		go a.input.serve(conn)
	} else {
		conn.Close()
	}
}

func (in *input) serve(conn *wire.Conn) {
	defer conn.Close()
	for {
		part, err := wire.Receive[wire.Input](conn)
		if err != nil || wire.Send(conn, wire.Taken{Offset: in.take(part)}) != nil {
			return
		}
	}
}

// take blocks until the pipe holds the new bytes. If the task has closed its end they are discarded.
func (in *input) take(part wire.Input) int64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	if had := in.offset - part.Offset; had >= 0 && had < int64(len(part.Data)) {
		_, _ = in.pipe.Write(part.Data[had:])
		in.offset = part.Offset + int64(len(part.Data))
	}
	if part.Close {
		in.close()
	}
	return in.offset
}

func (in *input) close() { in.pipe.Close() }
