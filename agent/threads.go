package agent

import (
	"strconv"

	"github.com/rung/rung/internal/resource"
)

// withThreads puts the variables for a task's CPU before the others, which therefore win.
func (e environment) withThreads(cpu resource.Millicores) environment {
	count := strconv.FormatInt(int64(max(1, (cpu+resource.Core-1)/resource.Core)), 10)
	all := make(environment, 0, len(resource.CoreVariables)+len(e)+16)
	for _, name := range resource.CoreVariables {
		all.set(name, count)
	}
	return append(all, e...)
}
