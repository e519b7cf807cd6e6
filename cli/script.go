package cli

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rung/rung/internal/lazy"
	"github.com/rung/rung/internal/shebang"
)

// directive matches a comment that another batch system would obey: Slurm's, PBS's, LSF's or Grid Engine's.
// Text that was copied from a document may have any kind of space or dash, and must not pass for a plain comment.
var directive = lazy.Regexp(`^#(SBATCH|PBS|BSUB|\$)[\s\p{Zs}]+\p{Pd}`)

// checkDirectives reports whether a script is Slurm's. It refuses one for the others, since that would run without
// what it asks for. Like those systems, it looks only above the first command.
func checkDirectives(command, path string) (slurm bool, err error) {
	const longestHeader = 1 << 20
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return false, nil // Sending it will say why it cannot be read.
	}
	defer file.Close()
	lines := bufio.NewScanner(io.LimitReader(file, longestHeader))
	for number := 1; lines.Scan(); number++ {
		line := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\uFEFF"))
		if found := directive().FindStringSubmatch(line); found != nil && found[1] == "SBATCH" {
			return true, nil
		} else if found != nil && err == nil {
			err = fmt.Errorf("%s:%d: Rung does not read #%s lines, so the script would run without what they ask for; "+
				"give that as flags, such as --count, --cpu, --memory and --time, and then remove the lines or write: %s FLAGS --file %[1]s -- bash %[5]s",
				path, number, found[1], command, filepath.Base(path))
		}
		if line != "" && line[0] != '#' {
			break
		}
	}
	return false, err
}

// checkSaved refuses a script that its interpreter would misread. Python and the like take any line ends, but a shell
// takes a CR for part of a word, and so of a file's name.
func checkSaved(path string) error {
	err := shebang.Check(path)
	isShell := slices.ContainsFunc(strings.Fields(strings.Join(shebang.Interpreter(path), " ")), shell().MatchString)
	if err == nil || errors.Is(err, shebang.ErrCR) && !isShell {
		return nil
	}
	return fmt.Errorf("%s: %w", path, err)
}
