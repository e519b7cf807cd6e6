package streaming

import (
	"fmt"
	"maps"
	"os"
	"strconv"

	"github.com/rung/rung/internal/lazy"
)

// newNames has the names of Hadoop 1, and today's for each. Hadoop takes either, and gives commands both.
var newNames = map[string]string{
	"map.input.file":                      "mapreduce.map.input.file",
	"map.input.length":                    "mapreduce.map.input.length",
	"map.input.start":                     "mapreduce.map.input.start",
	"map.output.key.field.separator":      "mapreduce.map.output.key.field.separator",
	"job.local.dir":                       "mapreduce.job.local.dir",
	"mapred.input.dir.recursive":          "mapreduce.input.fileinputformat.input.dir.recursive",
	"mapred.job.id":                       "mapreduce.job.id",
	"mapred.job.map.memory.mb":            "mapreduce.map.memory.mb",
	"mapred.job.name":                     "mapreduce.job.name",
	"mapred.job.priority":                 "mapreduce.job.priority",
	"mapred.job.queue.name":               "mapreduce.job.queuename",
	"mapred.job.reduce.memory.mb":         "mapreduce.reduce.memory.mb",
	"mapred.map.child.env":                "mapreduce.map.env",
	"mapred.map.max.attempts":             "mapreduce.map.maxattempts",
	"mapred.map.tasks":                    "mapreduce.job.maps",
	"mapred.max.split.size":               "mapreduce.input.fileinputformat.split.maxsize",
	"mapred.min.split.size":               "mapreduce.input.fileinputformat.split.minsize",
	"mapred.output.compress":              "mapreduce.output.fileoutputformat.compress",
	"mapred.output.dir":                   "mapreduce.output.fileoutputformat.outputdir",
	"mapred.output.key.comparator.class":  "mapreduce.job.output.key.comparator.class",
	"mapred.reduce.child.env":             "mapreduce.reduce.env",
	"mapred.reduce.max.attempts":          "mapreduce.reduce.maxattempts",
	"mapred.reduce.tasks":                 "mapreduce.job.reduces",
	"mapred.task.id":                      "mapreduce.task.attempt.id",
	"mapred.task.is.map":                  "mapreduce.task.ismap",
	"mapred.task.partition":               "mapreduce.task.partition",
	"mapred.text.key.comparator.options":  "mapreduce.partition.keycomparator.options",
	"mapred.text.key.partitioner.options": "mapreduce.partition.keypartitioner.options",
	"mapred.textoutputformat.separator":   "mapreduce.output.textoutputformat.separator",
	"mapred.tip.id":                       "mapreduce.task.id",
}

var notInVariable = lazy.Regexp(`[^A-Za-z0-9]`)

// variables returns properties as commands find them: under their old names too, and with _ for each dot.
func variables(properties map[string]string) map[string]string {
	properties = maps.Clone(properties)
	for old, name := range newNames {
		if value, set := properties[name]; set {
			properties[old] = value
		}
	}
	named := map[string]string{}
	for name, value := range properties {
		named[notInVariable().ReplaceAllString(name, "_")] = value
	}
	return named
}

// environment is that of the user's commands. It adds what Hadoop says of a task, which only the task can know.
func (t task) environment() []string {
	number := func(variable string) int {
		n, _ := strconv.Atoi(os.Getenv(variable)) // The agent wrote it.
		return n
	}
	job, index, isMap := fmt.Sprintf("%d_%04d", t.Submitted, number("RUNG_JOB")), number("RUNG_INDEX"), t.Reducer.Text == ""
	id := fmt.Sprintf("%s_r_%06d", job, index)
	properties := map[string]string{}
	if isMap {
		id = fmt.Sprintf("%s_m_%06d", job, index)
		properties["mapreduce.map.input.file"] = os.Getenv(nameVariable)
		properties["mapreduce.map.input.start"] = os.Getenv(startVariable)
		properties["mapreduce.map.input.length"] = os.Getenv(lengthVariable)
	}
	maps.Copy(properties, map[string]string{
		"mapreduce.job.id":          "job_" + job,
		"mapreduce.job.local.dir":   os.TempDir(),
		"mapreduce.task.id":         "task_" + id,
		"mapreduce.task.attempt.id": fmt.Sprintf("attempt_%s_%d", id, number("RUNG_ATTEMPT")-1),
		"mapreduce.task.ismap":      strconv.FormatBool(isMap),
		"mapreduce.task.partition":  strconv.Itoa(index),
	})
	env := append(os.Environ(), "PATH="+os.Getenv("PATH")+":.")
	for name, value := range t.Variables {
		env = append(env, name+"="+os.ExpandEnv(value))
	}
	for name, value := range variables(properties) {
		env = append(env, name+"="+value)
	}
	return env
}
