package cli

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/rung/rung/api"
)

// hintActiveEnvironment notices a command that the user's shell would find in an activated Python environment.
// A task would run the node's program of that name instead, with other packages.
func hintActiveEnvironment(stage *api.StageSpec) string {
	if stage.Image != "" || stage.Env["PATH"] != "" || len(stage.Command) == 0 || strings.Contains(stage.Command[0], "/") {
		return ""
	}
	program, err := exec.LookPath(stage.Command[0])
	if err != nil {
		return ""
	}
	for _, variable := range []string{"VIRTUAL_ENV", "CONDA_PREFIX"} {
		if root := os.Getenv(variable); root != "" && filepath.Dir(program) == filepath.Join(root, "bin") {
			return fmt.Sprintf("a task does not get the Python environment that you have activated; to use it, write: --file %s -- %s/bin/python ...",
				root, filepath.Base(root))
		}
	}
	return ""
}
