package streaming

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// TaskCommand is the command of `rung` that calls RunTask with its one argument.
const TaskCommand = "streaming-task"

// A map task's item. All but the path have Hadoop's names, which mappers read.
const (
	pathVariable   = "STREAMING_INPUT"
	nameVariable   = "mapreduce_map_input_file"
	startVariable  = "mapreduce_map_input_start"
	lengthVariable = "mapreduce_map_input_length"
)

// task is what every task of a stage does. Exactly one of Mapper and Reducer is set.
type task struct {
	Mapper          string `json:"mapper,omitempty"`
	Combiner        string `json:"combiner,omitempty"`
	Reducer         string `json:"reducer,omitempty"`
	Parts           int    `json:"parts"`
	KeyFields       int    `json:"key_fields"`
	PartitionFields int    `json:"partition_fields"`
	SortBytes       int64  `json:"sort_bytes"`
}

// RunTask is a map or a reduce task. If a command fails, the error holds its *exec.ExitError.
func RunTask(description string) error {
	var t task
	if err := json.Unmarshal([]byte(description), &t); err != nil {
		return fmt.Errorf("this node's rung cannot read the task; use the same version as the nodes: %w", err)
	}
	if t.Reducer != "" {
		return t.reduce()
	}
	s := split{name: os.Getenv(nameVariable)}
	s.start, _ = strconv.ParseInt(os.Getenv(startVariable), 10, 64) // Plan wrote both.
	s.length, _ = strconv.ParseInt(os.Getenv(lengthVariable), 10, 64)
	file, err := os.Open(os.Getenv(pathVariable))
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size() < s.start+s.length {
		return fmt.Errorf("%s has shrunk since the job was submitted; run it again when nothing writes to it", s.name)
	}
	text, err := s.open(file, info.Size())
	if err == nil {
		err = t.mapText(text)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

func (t task) mapText(text io.Reader) error {
	steps := []step{shell("the mapper", t.Mapper)}
	if t.Parts == 0 {
		return pipe(text, steps, writePart)
	}
	if steps = append(steps, t.sort()); t.Combiner != "" {
		steps = append(steps, shell("the combiner", t.Combiner), t.sort())
	}
	return pipe(text, steps, func(sorted io.Reader) error {
		return partition(sorted, os.Getenv("RUNG_OUT"), t.Parts, t.PartitionFields)
	})
}

func (t task) reduce() error {
	parts, err := filepath.Glob(filepath.Join(os.Getenv("RUNG_IN"), mapStage, "*", "part-*"))
	if err != nil {
		return err
	}
	steps := []step{t.sort("--merge", "--files0-from=-"), shell("the reducer", t.Reducer)}
	return pipe(strings.NewReader(strings.Join(parts, "\x00")), steps, writePart)
}

func writePart(text io.Reader) error {
	index, err := strconv.Atoi(os.Getenv("RUNG_INDEX"))
	if err != nil {
		return fmt.Errorf("this is not a task: %w", err)
	}
	file, err := os.Create(filepath.Join(os.Getenv("RUNG_OUT"), fmt.Sprintf("part-%05d", index)))
	if err != nil {
		return err
	}
	_, err = io.Copy(file, text)
	return errors.Join(err, file.Close())
}

// A step is one command of a pipeline.
type step struct {
	name string
	*exec.Cmd
	// mayBeCut is set if the next step need not read all that this one writes.
	mayBeCut bool
}

func shell(name, command string) step {
	cmd := exec.Command("/bin/sh", "-c", command)
	cmd.Env = append(os.Environ(), "PATH="+os.Getenv("PATH")+":.", "mapreduce_task_partition="+os.Getenv("RUNG_INDEX"))
	return step{name: name, Cmd: cmd}
}

// sort orders lines by the bytes of their keys. What does not fit its memory goes to $TMPDIR.
func (t task) sort(options ...string) step {
	cmd := exec.Command("sort", append(options, "-t", "\t", fmt.Sprint("-k1,", t.KeyFields), fmt.Sprintf("-S%db", t.SortBytes))...)
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	return step{name: "sort", Cmd: cmd, mayBeCut: true}
}

// pipe runs steps as a shell's pipeline. Of several failures it gives the last, which is what breaks the pipes before it.
func pipe(input io.Reader, steps []step, consume func(io.Reader) error) error {
	var output *os.File
	for _, s := range steps {
		next, end, err := os.Pipe()
		if err != nil {
			return err
		}
		s.Stdin, s.Stdout, s.Stderr = input, end, os.Stderr
		if err := s.Start(); err != nil {
			return fmt.Errorf("%s: %w", s.name, err) // The end of the task stops the others.
		}
		_, _ = end.Close(), output.Close() // The step has its own copies.
		input, output = next, next
	}
	failure := consume(output)
	_ = output.Close()
	for _, s := range slices.Backward(steps) {
		if err := s.Wait(); err != nil && !(s.mayBeCut && cut(err)) {
			failure = cmp.Or(failure, fmt.Errorf("%s: %w", s.name, err))
		}
	}
	return failure
}

func cut(err error) bool {
	exit, exited := errors.AsType[*exec.ExitError](err)
	if !exited {
		return false
	}
	status, _ := exit.Sys().(syscall.WaitStatus)
	return status.Signal() == syscall.SIGPIPE
}
