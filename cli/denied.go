package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rung/rung/internal/lazy"
)

var absolutePath = lazy.Regexp(`(?:^|[\s'"‘(=])(/[^\s'"’:)]+)`)

// hintDenied explains a task's "Permission denied". If the line names a path that this host has too, the directory
// that is the cause can be named.
func hintDenied(stderr string) string {
	const shared = "Tasks run under a shared account, and as you only with a mount for which an admin has set `as_user`."
	for line := range strings.Lines(stderr) {
		if !strings.Contains(line, "Permission denied") {
			continue
		}
		for _, match := range absolutePath().FindAllStringSubmatch(line, -1) {
			if dir, mode := closedToOthers(match[1]); dir != "" {
				return fmt.Sprintf("The directory %s has mode %04o, so other accounts cannot enter it. %s", safe(dir), mode, shared)
			}
		}
	}
	return shared + " Send files with --file, or open them to that account."
}

// closedToOthers returns the first directory on a path that only its owner or its group may enter.
func closedToOthers(path string) (dir string, mode os.FileMode) {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	for step := range strings.SplitSeq(path, "/") {
		dir = filepath.Join("/", dir, step)
		if info, err := os.Stat(dir); err != nil || !info.IsDir() {
			break
		} else if mode = info.Mode().Perm(); mode&0o001 == 0 {
			return dir, mode
		}
	}
	return "", 0
}
