package jobspec

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rung/rung/internal/resource"
)

// checkSecrets allows any name that the kernel does, since a whole environment has such as BASH_FUNC_module%%.
// No fault shows a value.
func checkSecrets(c checker, env map[string]string) {
	size := 0
	for _, name := range slices.Sorted(maps.Keys(env)) {
		switch {
		case name == "" || strings.Contains(name, "="):
			c.at("secrets").fail(`a secret's name is empty or holds "="; give only the name of a variable that is set`)
		case strings.HasPrefix(name, "RUNG_"):
			c.at("secrets").fail(fmt.Sprintf("variables that begin with RUNG_ are Rung's own; rename %.70s", name))
		default:
			c.at("secrets").text(fmt.Sprintf("the secret %.70q", name), name+"="+env[name], MaxWordBytes)
		}
		size += len(name) + len(env[name]) + 2
	}
	c.refuse(resource.Bytes(size) > MaxEnvBytes, "secrets", fmt.Sprintf("the secret variables take %s; the limit is %s", resource.Bytes(size), MaxEnvBytes))
}

// CheckSecrets checks secret variables that come without their job, as for a retry.
func CheckSecrets(env map[string]string) error {
	c := newChecker()
	checkSecrets(c, env)
	return c.err()
}
