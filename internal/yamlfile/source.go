package yamlfile

import (
	"errors"
	"fmt"
	"strings"
)

// Source remembers where each key of a file stood, so that later validation can cite lines.
// A path joins keys, spelled as in their tags, and list indexes with dots: "stages.0.cpu".
// A nil Source stands for settings that came from no file.
type Source struct {
	// Notices name the retired keys that the file has.
	Notices []string

	name   string
	lines  map[string]int
	quoted map[string]bool
}

// Has reports whether the file gave the key at path.
func (s *Source) Has(path string) bool { return s != nil && s.lines[path] > 0 }

// Line returns the line of the key at path or else of the nearest key above it, and 0 if there is none.
func (s *Source) Line(path string) int {
	for s != nil && path != "" {
		if s.Has(path) {
			return s.lines[path]
		}
		path = path[:max(0, strings.LastIndex(path, "."))]
	}
	return 0
}

// Cite begins err with the file and the line of the key at path. It returns nil for nil.
func (s *Source) Cite(path string, err error) error {
	if s == nil || err == nil {
		return err
	}
	return s.at(s.Line(path), err)
}

// Locate begins err with the file, and with the line if err is an Invalid. It returns nil for nil.
func (s *Source) Locate(err error) error {
	if invalid, ok := errors.AsType[*Invalid](err); ok {
		return s.Cite(invalid.Path, err)
	}
	return s.Cite("", err)
}

func (s *Source) at(line int, err error) error {
	if line == 0 {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return fmt.Errorf("%s:%d: %w", s.name, line, err)
}

// Invalid is how a Validate method, which knows no file, says which key is wrong.
type Invalid struct {
	Path   string
	Reason string
}

func (e *Invalid) Error() string { return e.Path + ": " + e.Reason }

// Require returns an Invalid at path, unless ok.
func Require(ok bool, path, reason string) error {
	if ok {
		return nil
	}
	return &Invalid{Path: path, Reason: reason}
}

// Under moves an Invalid beneath the key at path, for a struct that validates its parts.
// Any other error becomes an Invalid at path. It returns nil for nil.
func Under(path string, err error) error {
	if err == nil {
		return nil
	}
	if invalid, ok := errors.AsType[*Invalid](err); ok {
		return &Invalid{join(path, invalid.Path), invalid.Reason}
	}
	return &Invalid{path, err.Error()}
}

func join(path, key string) string {
	if path == "" || key == "" {
		return path + key
	}
	return path + "." + key
}

// Quoted reports whether the file has the value at a path in quotes.
func (s *Source) Quoted(path string) bool { return s.quoted[path] }
