// Package paths compares paths by their text, without asking a file system.
package paths

import "strings"

// Within reports whether name is dir or lies beneath it. Both must be clean.
func Within(name, dir string) bool {
	rest, found := strings.CutPrefix(name, dir)
	return found && (rest == "" || rest[0] == '/' || dir == "/")
}
