package client

import (
	"fmt"
	"os"
	"strings"

	"github.com/rung/rung/api"
)

// AddSecret gives every task of a job this process's variable of a name. Nothing shows it, and the RM stores it encrypted.
func AddSecret(spec *api.JobSpec, name string) error {
	if name, _, found := strings.Cut(name, "="); found {
		return fmt.Errorf("a secret's value does not belong in a command line or a job file, where others can read it; export %.60s, and give only its name", name)
	}
	value, set := os.LookupEnv(name)
	if !set {
		return fmt.Errorf("the secret %.60q is not set here; export it first", name)
	}
	for _, stage := range append([]*api.StageSpec{spec.Setup, spec.Cleanup}, spec.Stages...) {
		if _, plain := stage.GetEnv()[name]; plain {
			return fmt.Errorf("%.60s is both a secret and a plain variable of the job; keep one", name)
		}
	}
	if spec.SecretEnv == nil {
		spec.SecretEnv = map[string]string{}
	}
	spec.SecretEnv[name] = value
	return nil
}
