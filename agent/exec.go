package agent

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/rung/rung/api"
	"github.com/rung/rung/isolation"
)

// exec runs a command in the attempt's sandbox, and kills it if the client goes away.
func (c *call) exec(request *api.ExecRequest) (exitCode int32, err error) {
	attempt := c.awaitProcess()
	if attempt == nil || isClosed(attempt.Done()) {
		return 0, errors.New("the task is not running, and a command can be run only beside one that is")
	}
	window := request.GetTerminal()
	spec := isolation.ExecSpec{Argv: request.GetCommand(), Terminal: window != nil, Rows: uint16(window.GetRows()), Cols: uint16(window.GetColumns())}
	if term := request.GetTerm(); term != "" {
		spec.Env = []string{"TERM=" + term}
	}
	command, err := attempt.Exec(c.ctx, spec)
	if err != nil {
		return 0, err
	}
	closeCommand := sync.OnceFunc(func() { _ = command.Close() })
	defer closeCommand()
	defer context.AfterFunc(c.ctx, closeCommand)()
	c.listen(func(frame *api.Frame) error {
		// A command may close its input or end at any time, and its exit code tells the rest.
		switch kind := frame.GetKind().(type) {
		case *api.Frame_Data:
			_, _ = command.Stdin.Write(kind.Data.GetBytes())
		case *api.Frame_Close:
			_ = command.Stdin.Close()
		case *api.Frame_Resize:
			_ = command.Resize(uint16(kind.Resize.GetRows()), uint16(kind.Resize.GetColumns()))
		}
		return nil
	})
	var outputs sync.WaitGroup
	outputs.Go(func() { c.sendOutput(api.Stream_STREAM_STDOUT, command.Stdout) })
	if command.Stderr != nil {
		outputs.Go(func() { c.sendOutput(api.Stream_STREAM_STDERR, command.Stderr) })
	}
	outputs.Wait()
	code, err := command.Wait()
	return int32(code), err
}

// sendOutput takes any error for the end, since a terminal gives EIO where a pipe gives EOF.
func (c *call) sendOutput(stream api.Stream, from io.Reader) {
	buf := make([]byte, frameSize)
	for offset := int64(0); ; {
		n, err := from.Read(buf)
		if n > 0 && c.sendData(stream, offset, buf[:n]) != nil || err != nil {
			return
		}
		offset += int64(n)
	}
}
