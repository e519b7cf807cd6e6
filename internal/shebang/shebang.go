// Package shebang reads the #! line of a script, so that it can be run without its executable bit.
package shebang

import (
	"errors"
	"io"
	"os"
	"strings"
)

// The ways in which an editor on another system spoils a #! line.
var (
	ErrBOM = errors.New("it begins with a byte order mark, which hides its #! line; save it as UTF-8 without one")
	ErrCR  = errors.New(`it has DOS or Mac line breaks (\r); convert it with dos2unix or mac2unix`)
)

// head returns as much of a file as the kernel looks at, and "" for what cannot be read or is no plain file.
func head(path string) string {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 256))
	return string(start)
}

// Interpreter returns the words that go before a script's path, and nil for any other file.
func Interpreter(path string) []string {
	line, isScript := strings.CutPrefix(head(path), "#!")
	if !isScript {
		return nil
	}
	if end := strings.IndexAny(line, "\r\n"); end >= 0 {
		line = line[:end]
	}
	// Like the kernel, this splits once.
	line = strings.TrimSpace(line)
	if at := strings.IndexAny(line, " \t"); at >= 0 {
		return []string{line[:at], strings.TrimSpace(line[at:])}
	}
	return []string{line}
}

// Check returns ErrBOM or ErrCR for a script whose #! line the kernel would misread.
func Check(path string) error {
	switch line, _, _ := strings.Cut(head(path), "\n"); {
	case strings.HasPrefix(line, "\uFEFF#!"):
		return ErrBOM
	case strings.HasPrefix(line, "#!") && strings.Contains(line, "\r"):
		return ErrCR
	}
	return nil
}

// IsBare reports whether a file is executable text with no #! line, which by custom is a script for sh.
func IsBare(path string) bool {
	start := head(path)
	info, err := os.Stat(path)
	return err == nil && info.Mode()&0o111 != 0 && start != "" && !strings.Contains(start, "\x00") &&
		!strings.HasPrefix(strings.TrimPrefix(start, "\uFEFF"), "#!")
}
