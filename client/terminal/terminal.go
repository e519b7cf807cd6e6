// Package terminal gives a task's command a terminal, and joins that to the user's.
//
// The terminal is made inside the task, by the rung program. The keys and the window's sizes travel as events on the
// task's standard input, and the screen comes back on its standard output. So the RM and the agent carry only plain
// streams, and a session outlives a restart of either as any attached task does.
package terminal

import (
	"encoding/binary"
	"io"

	"github.com/rung/rung/api"
)

// Command returns the command of a task that runs argv at a terminal. With no argv, it runs a shell.
func Command(argv []string) []string {
	return append([]string{api.RungInTask, api.TerminalTask}, argv...)
}

// ready is the first byte of the task's output, and is not its command's.
const ready = '\r'

// An event is keys, or else the window's size. The first is a size.
type event struct {
	rows, columns uint16
	keys          []byte
}

const mostKeys = 32 << 10

func (e event) write(to io.Writer) error {
	var encoded []byte
	for _, number := range []uint16{e.rows, e.columns, uint16(len(e.keys))} {
		encoded = binary.BigEndian.AppendUint16(encoded, number)
	}
	_, err := to.Write(append(encoded, e.keys...))
	return err
}

func readEvent(from io.Reader) (event, error) {
	var head [3]uint16
	if err := binary.Read(from, binary.BigEndian, &head); err != nil {
		return event{}, err
	}
	e := event{head[0], head[1], make([]byte, head[2])}
	_, err := io.ReadFull(from, e.keys)
	return e, err
}
