// Package yamlfile reads job files and configuration strictly, and words each fault as "file:line: what to do".
//
// The YAML library parses the text. This package fills the struct, because the library's own errors speak of
// Go types and it has no notion of a key that is nearly right.
package yamlfile

import (
	"errors"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"go.yaml.in/yaml/v4/plugin/loaderlimits"

	"github.com/rung/rung/internal/resource"
	"github.com/rung/rung/internal/textfile"
)

// Limits on what is read.
const (
	MaxSize  = resource.MiB
	maxDepth = 32
	// maxValues and maxText bound what a file can grow to through aliases.
	maxValues = 1 << 18
	maxText   = 16 * MaxSize
)

// Load reads the file at path into a struct, as Parse does.
func Load[T any](path string, into *T) (*Source, error) {
	text, err := textfile.Read(path, MaxSize)
	if err != nil {
		return nil, err
	}
	return Parse(path, text, into)
}

// Parse reads text into a struct whose fields have yaml tags, and begins each error with name.
// Whatever the text leaves out or leaves empty keeps the value that it had, so fill in defaults first.
// Keys match in any letter case and with - for _, though the keys of a map are kept as written.
// A single value stands for a list of one. Fields may be TextUnmarshalers or yaml.Unmarshalers.
func Parse[T any](name, text string, into *T) (*Source, error) {
	source := &Source{name: name, lines: map[string]int{}, quoted: map[string]bool{}}
	root, err := source.parse(text)
	if err != nil || root == nil {
		return source, err
	}
	filler := filler{source: source, marks: findMarks(text)}
	return source, filler.fill(root, reflect.ValueOf(into).Elem(), "")
}

// parse returns the one document in text, or nil if there is none.
func (s *Source) parse(text string) (*yaml.Node, error) {
	loader, err := yaml.NewLoader(strings.NewReader(text), yaml.WithPlugin(loaderlimits.New(loaderlimits.DepthValue(maxDepth))))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.name, err)
	}
	var root *yaml.Node
	for {
		var document yaml.Node
		switch err := loader.Load(&document); {
		case errors.Is(err, io.EOF):
			return root, nil
		case err != nil:
			return nil, s.syntaxError(err, text)
		case len(document.Content) == 0 || isNull(document.Content[0]):
		case root != nil:
			return nil, s.at(document.Line, errors.New("a second document starts here; remove the --- or use a file for each"))
		default:
			root = document.Content[0]
		}
	}
}

// noBreakSpace finds one where YAML needs a plain space: in the indentation or after a key.
var noBreakSpace = regexp.MustCompile(`^[ -]*(\S+:)?\x{A0}`)

var errNoBreakSpace = errors.New("the line has a no-break space, as text copied from a web page may; type a plain space")

func (s *Source) syntaxError(err error, text string) error {
	fault, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	line, message := fault.Mark.Line, fault.Message
	lines := strings.Split(text, "\n")
	lines = lines[:min(max(line, 1), len(lines))]
	faulty := strings.TrimLeft(lines[len(lines)-1], " ")
	switch pasted := slices.IndexFunc(lines, noBreakSpace.MatchString); {
	case pasted >= 0:
		line, message = pasted+1, errNoBreakSpace.Error()
	case strings.HasPrefix(faulty, "\t"):
		message = "the line is indented with a tab; YAML needs spaces"
	case strings.HasPrefix(faulty, "```"):
		message = "the line is a Markdown fence; remove it"
	case strings.Contains(message, "mapping values are not allowed"):
		message = `a ":" is out of place; check the indentation, and put a value that contains ": " in quotes`
	case strings.Contains(message, "max depth"):
		message = fmt.Sprintf("the file is nested more than %d levels deep", maxDepth)
	case fault.ContextMark.Line > 0 && fault.ContextMark.Line != line:
		message = fmt.Sprintf("%s, %s that starts on line %d; check the indentation, quotes and brackets",
			message, fault.ContextMsg, fault.ContextMark.Line)
	default:
		message += "; check the indentation, and put a value with special characters in quotes"
	}
	return s.at(line, errors.New(message))
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }
