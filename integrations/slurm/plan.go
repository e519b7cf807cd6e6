package slurm

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/rung/rung/api"
	"github.com/rung/rung/integrations/slurm/step"
)

// scriptFile is the name under which a batch script travels with its job.
const scriptFile = "slurm_script"

// A plan is what the shepherd is told, as the last word of the job's command.
type plan struct {
	Layout layout
	Dir    string
	// Script is where the batch script came from, and Args are its arguments.
	Script string   `json:",omitempty"`
	Args   []string `json:",omitempty"`
	// Step, in the place of a script, has the arguments of an srun that made the job.
	Step    []string `json:",omitempty"`
	Streams streams
	Limits  step.Limits
	Array   string        `json:",omitempty"`
	Limit   time.Duration `json:",omitempty"`
	Warning warning       `json:",omitzero"`
	// Variables are the SLURM_ variables that are known when the job is submitted.
	Variables map[string]string
}

func (p *plan) command() ([]string, error) {
	text, err := json.Marshal(p)
	return []string{api.RungInTask, api.SlurmTask, string(text)}, err
}

// planIn returns the plan of a job, which is empty if no Slurm command made it.
func planIn(spec *api.JobSpec) (p plan) {
	if stages := spec.GetStages(); len(stages) > 0 {
		if words := stages[0].Command; len(words) == 3 && words[1] == api.SlurmTask && json.Unmarshal([]byte(words[2]), &p) != nil {
			return plan{}
		}
	}
	return p
}

// fileNames has what the patterns of --output and its kin stand for, by letter.
type fileNames map[byte]string

// namesOf reads them from the variables of a script or a step's task.
func namesOf(env []string) fileNames {
	get := func(name, otherwise string) string {
		if value := step.Lookup(env, name); value != "" {
			return value
		}
		return otherwise
	}
	job := get("SLURM_JOB_ID", "")
	names := fileNames{
		'j': job, 'J': job, 'A': get("SLURM_ARRAY_JOB_ID", job), 'a': get("SLURM_ARRAY_TASK_ID", "4294967294"),
		's': get("SLURM_STEP_ID", "batch"), 'n': get("SLURM_NODEID", "0"), 't': get("SLURM_PROCID", "0"),
		'r': get("SLURM_RESTART_COUNT", "0"), 'u': get("SLURM_JOB_USER", ""), 'x': get("SLURM_JOB_NAME", ""),
	}
	names['N'], _, _ = strings.Cut(get("SLURMD_NODENAME", ""), ".")
	names['b'] = names['a'][len(names['a'])-1:]
	if names['s'] != "batch" {
		names['J'] += "." + names['s']
	}
	return names
}

// path fills in a pattern, and finds it from a directory.
func (names fileNames) path(dir, pattern string) string {
	return within(dir, names.fill(pattern))
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return strings.TrimSuffix(dir, "/") + "/" + path
}

func (names fileNames) fill(pattern string) string {
	const widest = 10
	if strings.Contains(pattern, `\`) {
		return strings.ReplaceAll(pattern, `\`, "")
	}
	var name strings.Builder
	for {
		before, rest, found := strings.Cut(pattern, "%")
		name.WriteString(before)
		if !found {
			return name.String()
		}
		letters := strings.TrimLeft(rest, "0123456789")
		width, _ := strconv.Atoi(rest[:len(rest)-len(letters)])
		value, known := names[(letters + " ")[0]]
		switch {
		case !known:
			name.WriteByte('%')
			pattern = strings.TrimPrefix(rest, "%")
			continue
		case strings.Contains("AabJjnrt", letters[:1]):
			number, _, _ := strings.Cut(value, ".")
			name.WriteString(strings.Repeat("0", max(0, min(width, widest)-len(number))))
		case letters[0] == 's' && value != "batch":
			name.WriteString(strings.Repeat("0", max(0, min(width, widest)-len(value))))
		}
		name.WriteString(value)
		pattern = letters[1:]
	}
}

// An opener opens each output file once, however many streams go to it.
type opener struct {
	keep  bool
	files map[string]*os.File
}

func newOpener(s streams) *opener { return &opener{s.Append, map[string]*os.File{}} }

// open makes the file's directory too, as Slurm does. Every write appends, since other tasks may share the file.
func (o *opener) open(path string) (*os.File, error) {
	key := filepath.Clean(path)
	if file := o.files[key]; file != nil {
		return file, nil
	}
	flags := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if !o.keep {
		flags |= os.O_TRUNC
	}
	_ = os.MkdirAll(filepath.Dir(path), 0o777) // If it matters, the open says so.
	file, err := os.OpenFile(path, flags, 0o666)
	if err != nil {
		return nil, fmt.Errorf("cannot write the output file: %w", err)
	}
	o.files[key] = file
	return file, nil
}

// close reports what a network file system may say only now.
func (o *opener) close() (err error) {
	for _, file := range o.files {
		if failure := file.Close(); failure != nil {
			err = failure
		}
	}
	return err
}
