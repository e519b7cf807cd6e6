package yamlfile

import (
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v4"
)

// A slip is good YAML that means something else than its writer did. Quotes always say that it was meant.

type position struct{ line, column int }

// findMarks finds each "! " and each ":", of which the parser leaves no trace. A colon is marked where the
// text before it ends, since spaces may lie between a key and its colon.
func findMarks(text string) map[position]rune {
	marks, at := map[position]rune{}, position{1, 0}
	textEnd := position{1, 1}
	for i, r := range text {
		at.column++
		switch {
		case r == '\n' || r == '\r' && !strings.HasPrefix(text[i:], "\r\n"):
			at = position{at.line + 1, 0}
		case r == ':':
			marks[textEnd] = r
		case strings.HasPrefix(text[i:], "! "):
			marks[at] = r
		}
		if !strings.ContainsRune(" \t\r\n", r) {
			textEnd = position{at.line, at.column + 1}
		}
	}
	return marks
}

func isQuoted(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Style != 0 }

// valueSlip refuses "command: ! grep x log", which would mean its opposite, and a word processor's quotes, which would
// become part of the value.
func (f *filler) valueSlip(node *yaml.Node) error {
	switch {
	case !strings.HasPrefix(node.ShortTag(), "!!") || f.marks[position{node.Line, node.Column}] == '!':
		return errors.New(`YAML drops a leading "!" as a tag; put the value in quotes`)
	case !isQuoted(node) && (isBetween(node.Value, "“", "”") || isBetween(node.Value, "‘", "’")):
		return fmt.Errorf("%s is in curly quotes, as text copied from a document may be; type plain ones", quote(node.Value))
	}
	return nil
}

func isBetween(text, first, last string) bool {
	return strings.HasPrefix(text, first) && strings.HasSuffix(text, last)
}

// listSlip refuses "hosts: a, b", which would be a list of one.
func listSlip(node *yaml.Node) error {
	if isQuoted(node) || !strings.Contains(node.Value, ", ") {
		return nil
	}
	return fmt.Errorf("%s is one item; put [ and ] around a list, or quotes around an item that contains a comma", quote(node.Value))
}

// lacksColon finds the keys in {disk:ssd} and {NO_PROXY: a,b} that would have empty values. It passes {name: }.
func (f *filler) lacksColon(keys, key, value *yaml.Node) bool {
	after := position{key.Line, key.Column + utf8.RuneCountInString(key.Value)}
	return keys.Style&yaml.FlowStyle != 0 && !isQuoted(key) && isNull(value) && value.Value == "" && f.marks[after] != ':'
}
