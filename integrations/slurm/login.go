package slurm

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/rung/rung/internal/lazy"
	"github.com/rung/rung/internal/shebang"
)

var (
	bourneShell = lazy.Regexp(`^(ba|da|z|k)?sh$`)
	loginOption = lazy.Regexp(`^(--login|-[a-z]*l[a-z]*)$`)
)

// scriptCommand returns the command that runs a batch script. A login shell's profile may set a new PATH, so such a
// shell is told to put Slurm's commands back on it before it reads the script.
func scriptCommand(script string) []string {
	words := strings.Fields(strings.Join(shebang.Interpreter(script), " "))
	shell := slices.IndexFunc(words, func(word string) bool { return bourneShell().MatchString(filepath.Base(word)) })
	if shell < 0 || !slices.ContainsFunc(words[shell+1:], loginOption().MatchString) {
		return []string{script}
	}
	return append(words, "-c", `PATH=$`+dirVariable+`:$PATH; . "$0"`, script)
}
