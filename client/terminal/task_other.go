//go:build !linux

package terminal

import "errors"

// Run is the task's end, and tasks run only on Linux.
func Run(string, []string) (int, error) { return 0, errors.ErrUnsupported }
