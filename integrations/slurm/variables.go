package slurm

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/rung/rung/api"
	"github.com/rung/rung/integrations/slurm/step"
	"github.com/rung/rung/internal/resource"
)

// describesJob reports whether a variable says which job or step a process is in. A job that is submitted from inside
// another does not inherit those.
func describesJob(name string) bool {
	const beginnings = `JOB ARRAY_ STEP NTASKS NPROCS NNODES NODE TASK PROCID LOCALID GTIDS CPUS_ MEM_PER_ GPUS SUBMIT_
		RESTART_COUNT OVERCOMMIT CLUSTER_NAME LAUNCH_ SRUN_`
	rest, ours := strings.CutPrefix(name, "SLURM_")
	return name == "SLURMD_NODENAME" ||
		ours && slices.ContainsFunc(strings.Fields(beginnings), func(start string) bool { return strings.HasPrefix(rest, start) })
}

// threadsVariable repeats an OMP_NUM_THREADS that the shepherd chose.
const threadsVariable = "RUNG_SLURM_THREADS"

// isCoresOfJob reports whether a variable only gives the cores of the job that this process is in. A job that it submits
// must get its own count, or one of 32 cores would run a single thread because a job of one core submitted it.
func isCoresOfJob(name, value string) bool {
	return insideJob() && slices.Contains(resource.CoreVariables, name) &&
		(value == os.Getenv("SLURM_CPUS_ON_NODE") || value == os.Getenv(threadsVariable))
}

// exported returns the variables of an environment that the value of --export passes on. kept always are.
func exported(env []string, export string, kept func(name string) bool) map[string]string {
	passed := map[string]string{}
	pass := func(wanted func(name string) bool) {
		for _, entry := range env {
			if name, value, valid := strings.Cut(entry, "="); valid && name != "" && wanted(name) {
				passed[name] = value
			}
		}
	}
	pass(kept)
	if export == "" {
		export = "ALL"
	}
	for _, item := range outsideQuotes(export) {
		if name, value, given := strings.Cut(item, "="); given {
			passed[name] = value
		} else {
			pass(func(name string) bool { return name == item || strings.EqualFold(item, "ALL") })
		}
	}
	return passed
}

// outsideQuotes splits a list at its commas, but keeps a value in quotes whole, as in A='1,2'.
func outsideQuotes(text string) (items []string) {
	for text != "" {
		item, rest, _ := strings.Cut(text, ",")
		if name, value, given := strings.Cut(item, "="); given && value != "" && strings.Contains(`'"`, value[:1]) {
			if inner, after, closed := strings.Cut(text[len(name)+2:], value[:1]); closed && (after == "" || after[0] == ',') {
				item, rest = name+"="+inner, strings.TrimPrefix(after, ",")
			}
		}
		items, text = append(items, item), rest
	}
	return items
}

// jobEnvironment is what a job gets of its submitter's.
func (r *request) jobEnvironment() (map[string]string, error) {
	env := exported(os.Environ(), r.export, func(name string) bool {
		return strings.HasPrefix(name, "SLURM_") || slices.Contains([]string{"HOME", "USER", "LOGNAME", "SHELL"}, name)
	})
	for name, value := range env {
		if step.OfTheNode(name) || describesJob(name) || isCoresOfJob(name, value) && !strings.Contains(r.export, name) {
			delete(env, name)
		} else if !utf8.ValidString(name + "=" + value) {
			return nil, fmt.Errorf("the variable %.60q is not UTF-8 text; unset it, or name the others in --export", name)
		}
	}
	return env, nil
}

// variables are those of a job's that its options decide. As in Slurm, some are set only if their option was given.
func (r *request) variables(l layout, room *api.Room, submitDir string) map[string]string {
	host, _ := os.Hostname() // It is only for people.
	var tasks []int
	for node := range l.Nodes {
		tasks = append(tasks, l.tasksOn(node))
	}
	v := map[string]string{
		"SLURM_SUBMIT_DIR": submitDir, "SLURM_SUBMIT_HOST": host, "SLURM_CLUSTER_NAME": clusterName,
		"SLURM_JOB_NUM_NODES": itoa(l.Nodes), "SLURM_NNODES": itoa(l.Nodes), "SLURM_TASKS_PER_NODE": perNode(tasks),
		"SLURM_CPUS_ON_NODE": itoa(l.CPUs), "SLURM_JOB_CPUS_PER_NODE": perNode(slices.Repeat([]int{l.CPUs}, l.Nodes)),
		"SLURM_JOB_ACCOUNT": r.account, "SLURM_JOB_DEPENDENCY": r.dependency, "SLURM_JOB_QOS": r.flags["qos"],
		"SLURM_GPUS": r.flags["gpus"], "SLURM_GPUS_PER_NODE": r.flags["gpus-per-node"], "SLURM_GPUS_PER_TASK": r.flags["gpus-per-task"],
	}
	counts := map[string]int{
		"SLURM_CPUS_PER_TASK": r.cpusPerTask, "SLURM_NTASKS_PER_NODE": r.tasksPerNode, "SLURM_GPUS_ON_NODE": l.GPUs,
		"SLURM_CPUS_PER_GPU": r.cpusPerGPU, "SLURM_NTASKS_PER_GPU": r.tasksPerGPU,
	}
	if r.tasks+r.tasksPerNode+r.tasksPerGPU+r.gpusPerTask > 0 {
		counts["SLURM_NTASKS"], counts["SLURM_NPROCS"] = l.Tasks, l.Tasks
	}
	switch r.memoryOption {
	case "mem-per-cpu":
		counts["SLURM_MEM_PER_CPU"] = int(r.memory / resource.MiB)
	case "mem-per-gpu":
		counts["SLURM_MEM_PER_GPU"] = int(r.memory / resource.MiB)
	default:
		counts["SLURM_MEM_PER_NODE"] = int(room.Value().Memory / resource.MiB)
	}
	if r.overcommit {
		counts["SLURM_OVERCOMMIT"] = 1
	}
	if r.array != nil {
		v["SLURM_ARRAY_TASK_MIN"], v["SLURM_ARRAY_TASK_MAX"] = itoa(r.array[0].first), itoa(r.array[len(r.array)-1].last)
		v["SLURM_ARRAY_TASK_COUNT"], v["SLURM_ARRAY_TASK_STEP"] = itoa(r.array.count()), itoa(r.array[0].step)
	}
	for name, count := range counts {
		if count > 0 {
			v[name] = itoa(count)
		}
	}
	for name, value := range v {
		if value == "" {
			delete(v, name)
		}
	}
	return v
}

const clusterName = "rung"

// perNode writes a count for each node, as in 4(x2),3.
func perNode(counts []int) string {
	var parts []string
	for len(counts) > 0 {
		n := 1
		for n < len(counts) && counts[n] == counts[0] {
			n++
		}
		part := itoa(counts[0])
		if n > 1 {
			part += "(x" + itoa(n) + ")"
		}
		parts, counts = append(parts, part), counts[n:]
	}
	return strings.Join(parts, ",")
}

// ranks lists the numbers from first on.
func ranks(first, count int) string {
	numbers := make([]string, count)
	for i := range numbers {
		numbers[i] = itoa(first + i)
	}
	return strings.Join(numbers, ",")
}

// with returns an environment in which each variable stands once.
func with(env []string, variables map[string]string) []string {
	env = slices.DeleteFunc(slices.Clone(env), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		_, replaced := variables[name]
		return replaced
	})
	for name, value := range variables {
		env = append(env, name+"="+value)
	}
	return env
}
