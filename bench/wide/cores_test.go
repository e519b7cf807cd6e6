package wide

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/rung/rung/bench/measure"
	"github.com/rung/rung/e2e/harness"
	"github.com/rung/rung/internal/testenv"
)

// stencil smooths an array that fits a core's cache, and its threads meet after each sweep. It prints its sweeps a second.
const stencil = `#include <omp.h>
#include <stdio.h>
enum { N = 32768 };
double cells[2][N];
int main(void) {
	double began = omp_get_wtime();
	cells[0][N / 2] = 1;
	int sweep = 0;
	for (; omp_get_wtime() - began < 2; sweep++) {
		double *from = cells[sweep % 2], *to = cells[1 - sweep % 2];
		#pragma omp parallel for
		for (int i = 1; i < N - 1; i++) to[i] = (from[i - 1] + from[i] + from[i + 1]) / 3 + 1;
	}
	printf("%f\n", sweep / (omp_get_wtime() - began));
}
`

// BenchmarkPinnedCores gives half of the host to a threaded program, and half to a neighbour with four busy processes for each core.
func BenchmarkPinnedCores(b *testing.B) {
	cores := runtime.NumCPU()
	half := strconv.Itoa(max(1, cores/2))
	for _, config := range []string{"pin_cores: false", "pin_cores: true"} {
		b.Run(config, func(b *testing.B) {
			c := harness.New(b)
			program := filepath.Join(c.Dir, "stencil")
			if out, err := exec.Command(testenv.Need(b, "gcc"), "-O2", "-fopenmp", "-o", program, c.WriteFile("stencil.c", stencil)).CombinedOutput(); err != nil {
				b.Fatalf("%v: %s", err, out)
			}
			c.StartRM("")
			c.StartAgent("n1", config, "--cpu", strconv.Itoa(cores))
			noise := fmt.Sprintf("for i in $(seq %d); do dd if=/dev/zero of=/dev/null bs=16M & done; wait", 4*cores)
			c.WaitRunning(c.Submit("--cpu", half, "--memory", "4GiB", "--time", "5m", "--grace", "0s", "--", "sh", "-c", noise), 1)
			for _, way := range [][2]string{{"a thread for each core that it sees", "unset OMP_NUM_THREADS; "}, {"told the count", ""}} {
				var rates []float64
				for range 3 {
					rate, err := strconv.ParseFloat(strings.TrimSpace(c.Must("run", "--cpu", half, "--file", program, "--", "sh", "-c", way[1]+"./stencil")), 64)
					measure.Check(b, err)
					rates = append(rates, rate)
				}
				measure.Report(config+", "+way[0], measure.Median(rates), "sweeps/s")
			}
		})
	}
}
