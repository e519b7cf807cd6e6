// Package forward carries TCP connections to a task's own ports. Each travels through the RM, as `rung exec` does, to a
// hidden command of rung inside the task. So the node needs no open port, and the server may listen on its loopback.
package forward

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
)

// Command is the hidden command of rung that calls Connect, or List if it is given no port.
const Command = "forward-task"

// Ports returns the ports on which an attempt listens.
func Ports(ctx context.Context, c *client.Client, attempt *api.AttemptID) (ports []uint16, err error) {
	var listed bytes.Buffer
	if err := run(ctx, c, attempt, client.Streams{Stdout: &listed}); err != nil {
		return nil, err
	}
	for word := range strings.FieldsSeq(listed.String()) {
		port, err := strconv.ParseUint(word, 10, 16)
		if err != nil {
			return nil, fmt.Errorf("the task's list of ports: %w", err)
		}
		ports = append(ports, uint16(port))
	}
	return ports, nil
}

// Carry joins a connection to a port of an attempt, until the server has closed its end.
func Carry(ctx context.Context, c *client.Client, attempt *api.AttemptID, port uint16, conn net.Conn) error {
	return run(ctx, c, attempt, client.Streams{Stdin: conn, Stdout: conn}, strconv.Itoa(int(port)))
}

func run(ctx context.Context, c *client.Client, attempt *api.AttemptID, streams client.Streams, args ...string) error {
	var said client.LastWords
	streams.Stderr = &said
	code, err := c.Exec(ctx, &api.ExecRequest{Attempt: attempt, Command: append([]string{api.RungInTask, Command}, args...)}, streams)
	const unknownCommand = 2
	switch {
	case err != nil || code == 0:
		return err
	case code == unknownCommand:
		return fmt.Errorf("the task's node may need an upgrade, or the task more of --pids: %s", said)
	case len(said) == 0:
		return fmt.Errorf("the connection's process in the task ended with code %d", code)
	default:
		return errors.New(strings.TrimPrefix(said.String(), "rung: "))
	}
}
