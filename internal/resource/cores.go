package resource

// CoreVariables tell libraries how many cores a task has. Many start a worker for each core of the host, and are then
// throttled. OpenBLAS, MKL, BLIS and NumExpr follow OMP_NUM_THREADS. Their own variables are left unset, because those
// would outrank a value that a script gives it.
var CoreVariables = []string{
	"OMP_NUM_THREADS", "GOMAXPROCS", "PYTHON_CPU_COUNT", "LOKY_MAX_CPU_COUNT", "NUMBA_NUM_THREADS",
	"RAYON_NUM_THREADS", "POLARS_MAX_THREADS", "TF_NUM_INTRAOP_THREADS", "JULIA_CPU_THREADS",
}
