// Package textfile reads the files that people write, as editors and spreadsheets save them.
package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/rung/rung/internal/resource"
)

// Read returns the text of the file at path, as Decode does. Its errors begin with the path.
func Read(path string, limit resource.Bytes) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", named(path, err)
	}
	defer file.Close()
	text, err := Decode(file, limit)
	if err != nil {
		return "", named(path, err)
	}
	return text, nil
}

// Decode returns the text in r, which is UTF-8 unless a byte order mark says UTF-16.
// It reads at most one byte past the limit.
func Decode(r io.Reader, limit resource.Bytes) (string, error) {
	raw, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return "", err
	}
	if resource.Bytes(len(raw)) > limit {
		return "", fmt.Errorf("the file is larger than the limit of %s", limit)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), raw)
	if err != nil {
		return "", err
	}
	// The decoder puts U+FFFD for what it cannot read. Going on would silently change a name or a command.
	if bytes.Contains(text, []byte("\uFFFD")) || bytes.Contains(text, []byte{0}) {
		at := bytes.IndexAny(text, "\uFFFD\x00") // This is too slow to ask of every file.
		return "", fmt.Errorf("line %d is not UTF-8 text; save the file as UTF-8", 1+bytes.Count(text[:at], []byte("\n")))
	}
	return string(text), nil
}

func named(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		err = cause.Err
	}
	return fmt.Errorf("%s: %w", path, err)
}
