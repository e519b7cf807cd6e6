// Package streaming runs mappers and reducers that read and write lines, as Hadoop Streaming does.
// Plan writes an ordinary job of two stages, RunTask is what its tasks do, and Collect fetches the result.
package streaming

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/rung/rung/api"
	"github.com/rung/rung/client"
	"github.com/rung/rung/internal/resource"
)

// Limits and defaults of a job.
const (
	DefaultSplit = 64 * resource.MiB
	MaxReducers  = 4096
	maxSplits    = 100_000
)

const (
	mapStage, reduceStage = "map", "reduce"
	// rungInTask is where every task finds the CLI.
	rungInTask = "/run/rung/bin/rung"
	// sortShare is the part of a task's memory that one sort takes. A map task may have two, beside the user's commands.
	sortShare = 4
)

// Job is a streaming job as its user describes it.
type Job struct {
	// Inputs are files, folders and globs.
	Inputs                    []string
	Output                    string
	Mapper, Combiner, Reducer string
	Reducers                  int
	Split                     resource.Bytes
	// Lines are sorted by their first KeyFields, and sent to a reducer by their first PartitionFields. Both may be 0.
	KeyFields, PartitionFields int
	// Properties are given to the commands as variables.
	Properties map[string]string
}

// Plan replaces the submission's one stage, which gives the tasks' size and surroundings, with the job's stages.
// It uses scratch, an empty directory that must last until the files are uploaded.
func (j *Job) Plan(s *client.Submission, scratch string) error {
	if err := j.check(); err != nil {
		return err
	}
	template := s.Spec.Stages[0]
	client.Inherit(template, j.Properties, nil)
	stage := func(name string, t task) *api.StageSpec {
		stage := proto.CloneOf(template)
		t.Parts, t.KeyFields, t.PartitionFields = j.Reducers, j.KeyFields, j.PartitionFields
		t.SortBytes = template.Size.MemoryBytes / sortShare
		description, _ := json.Marshal(t) // Strings and numbers cannot fail.
		stage.Name, stage.Command = name, []string{rungInTask, TaskCommand, string(description)}
		return stage
	}
	mapping := stage(mapStage, task{Mapper: j.Mapper, Combiner: j.Combiner})
	if s.Spec.Stages = []*api.StageSpec{mapping}; j.Reducers > 0 {
		reducing := stage(reduceStage, task{Reducer: j.Reducer})
		reducing.Count, reducing.Inputs = uint32(j.Reducers), []string{mapStage + "/*/part-{index}"}
		s.Spec.Stages = append(s.Spec.Stages, reducing)
	}
	items, err := j.splits(s, template.Mounts, scratch)
	if err != nil {
		return err
	}
	return s.SetItems(mapping, items)
}

// check also fills in the defaults, and replaces the Java classes that have a counterpart.
func (j *Job) check() error {
	if j.Reducer == "NONE" {
		j.Reducers = 0
	}
	j.Output, j.Reducer = filepath.Clean(j.Output), cmp.Or(j.Reducer, "cat")
	j.KeyFields = cmp.Or(j.KeyFields, 1)
	j.PartitionFields = cmp.Or(j.PartitionFields, j.KeyFields)
	for _, command := range []*string{&j.Mapper, &j.Combiner, &j.Reducer} {
		switch class, java := strings.CutPrefix(*command, "org.apache.hadoop."); {
		case class == "mapred.lib.IdentityReducer" && java:
			*command = "cat"
		case java || *command == "aggregate":
			return fmt.Errorf("%.100q is Java code in Hadoop, which Rung does not run; give a command", *command)
		}
	}
	switch _, err := os.Lstat(j.Output); {
	case j.Reducers < 0 || j.Reducers > MaxReducers:
		return fmt.Errorf("the number of reducers must be from 0 to %d", MaxReducers)
	case j.Split <= 0:
		return errors.New("the size of a split must be more than 0")
	case j.PartitionFields > j.KeyFields:
		return fmt.Errorf("lines cannot be partitioned by %d fields when their keys have %d; set %s", j.PartitionFields, j.KeyFields, keyFieldsProperty)
	case strings.Contains(j.Output, ":/"):
		return notAPath(j.Output)
	case err == nil:
		return fmt.Errorf("the output %q already exists; remove it, or name another", j.Output)
	}
	// A place that cannot be written should be known before the work is done.
	staging, err := j.staging()
	if err != nil {
		return fmt.Errorf("cannot write the output %q: %w", j.Output, err)
	}
	return os.Remove(staging)
}

func notAPath(text string) error {
	return fmt.Errorf("%.200q is a URL; give a path on this host or on a shared file system", text)
}

// staging makes a directory from which the result can be renamed into place.
func (j *Job) staging() (string, error) {
	if err := os.MkdirAll(filepath.Dir(j.Output), 0o777); err != nil {
		return "", err
	}
	return os.MkdirTemp(filepath.Dir(j.Output), ".rung-streaming-")
}

// Collect makes the output directory, whole or not at all, from a job that has succeeded.
func (j *Job) Collect(ctx context.Context, c *client.Client, job uint64) (err error) {
	staging, err := j.staging()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(staging)) }()
	last, result := reduceStage, filepath.Join(staging, "result")
	if j.Reducers == 0 {
		last = mapStage
	}
	if err := cmp.Or(os.Mkdir(result, 0o777), c.Get(ctx, job, staging, last+"/*/part-*")); err != nil {
		return err
	}
	tasks, err := os.ReadDir(filepath.Join(staging, last))
	if err != nil {
		return err
	}
	for _, task := range tasks {
		name := fmt.Sprintf("part-%05s", task.Name())
		if err := os.Rename(filepath.Join(staging, last, task.Name(), name), filepath.Join(result, name)); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(result, "_SUCCESS"), nil, 0o666); err != nil {
		return err
	}
	return os.Rename(result, j.Output)
}
