package agent

import (
	"slices"
	"strconv"
	"strings"

	"github.com/rung/rung/internal/resource"
)

// Many libraries start a worker for each core of the host, and are then throttled. These variables tell them the count.
var (
	coreVariables = []string{
		"OMP_NUM_THREADS", "GOMAXPROCS", "PYTHON_CPU_COUNT", "LOKY_MAX_CPU_COUNT", "NUMBA_NUM_THREADS", "NUMEXPR_MAX_THREADS",
		"RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "TF_NUM_INTRAOP_THREADS", "JULIA_CPU_THREADS",
	}
	// These outrank OMP_NUM_THREADS in their libraries, so they must not contradict a value that the job gives it.
	openMPVariables = []string{"OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS", "NUMEXPR_NUM_THREADS"}
)

// withThreads puts the variables for a task's CPU before the others, which therefore win.
func (e environment) withThreads(cpu resource.Millicores) environment {
	count := strconv.FormatInt(int64(max(1, (cpu+resource.Core-1)/resource.Core)), 10)
	all := make(environment, 0, len(coreVariables)+len(openMPVariables)+len(e)+16)
	for _, name := range coreVariables {
		all.set(name, count)
	}
	if !slices.ContainsFunc(e, func(entry string) bool { return strings.HasPrefix(entry, "OMP_NUM_THREADS=") }) {
		for _, name := range openMPVariables {
			all.set(name, count)
		}
	}
	return append(all, e...)
}
