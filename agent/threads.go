package agent

import (
	"strconv"

	"github.com/rung/rung/internal/resource"
)

// Many libraries start a worker for each core of the host, and are then throttled. These variables tell them the count.
// OpenBLAS, MKL, BLIS and NumExpr follow OMP_NUM_THREADS. Their own variables are left unset, because those would
// outrank a value that a script gives it.
var coreVariables = []string{
	"OMP_NUM_THREADS", "GOMAXPROCS", "PYTHON_CPU_COUNT", "LOKY_MAX_CPU_COUNT", "NUMBA_NUM_THREADS",
	"RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "TF_NUM_INTRAOP_THREADS", "JULIA_CPU_THREADS",
}

// withThreads puts the variables for a task's CPU before the others, which therefore win.
func (e environment) withThreads(cpu resource.Millicores) environment {
	count := strconv.FormatInt(int64(max(1, (cpu+resource.Core-1)/resource.Core)), 10)
	all := make(environment, 0, len(coreVariables)+len(e)+16)
	for _, name := range coreVariables {
		all.set(name, count)
	}
	return append(all, e...)
}
