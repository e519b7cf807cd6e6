package streaming

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"syscall"
)

// A step is one command of a pipeline.
type step struct {
	name string
	*exec.Cmd
	// mayBeCut is set if the next step need not read all that this one writes.
	mayBeCut bool
	// anyLineEnd is set if the step's lines may also end in CR or CRLF, or the last in nothing.
	anyLineEnd bool
}

// A consumer reads what a pipeline writes.
type consumer func(io.Reader) error

// pipe runs steps as a shell's pipeline. Of several failures it gives the last, which is what breaks the pipes before it.
func pipe(input io.Reader, steps []step, consume consumer) error {
	outputs := make([]*os.File, len(steps))
	for i, s := range steps {
		output, end, err := os.Pipe()
		if err != nil {
			return err
		}
		s.Stdin, s.Stdout, s.Stderr = input, end, os.Stderr
		if err := s.Start(); err != nil {
			return fmt.Errorf("%s: %w", s.name, err) // The end of the task stops the others.
		}
		_ = end.Close() // The step has its own copy.
		outputs[i], input = output, output
		if s.anyLineEnd {
			input = newPlainLines(output)
		}
	}
	failure := consume(input)
	for i, s := range slices.Backward(steps) {
		_ = outputs[i].Close() // Its reader has ended, so a step that still writes must end too.
		if err := s.Wait(); err != nil && !(s.mayBeCut && cut(err)) {
			failure = cmp.Or(failure, fmt.Errorf("%s: %w", s.name, err))
		}
	}
	return failure
}

// unlessEmpty returns a consumer that pipes its input through steps, and starts them only if there is any.
// Reducers are written to expect a key, and Hadoop keeps nothing from one that got none.
func unlessEmpty(steps []step, consume consumer) consumer {
	return func(input io.Reader) error {
		buffered := bufio.NewReaderSize(input, bufferSize)
		if _, err := buffered.Peek(1); errors.Is(err, io.EOF) {
			return consume(buffered)
		} else if err != nil {
			return err
		}
		return pipe(struct{ io.Reader }{buffered}, steps, consume)
	}
}

func cut(err error) bool {
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited {
		return false
	}
	status, _ := exit.Sys().(syscall.WaitStatus)
	return status.Signal() == syscall.SIGPIPE
}
