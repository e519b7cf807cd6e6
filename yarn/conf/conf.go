// Package conf reads and writes Hadoop's XML configuration, and lays Rung's settings over a user's own.
package conf

import (
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rung/rung/internal/textfile"
)

// Limits on one configuration file, and on how many files it may take in with xi:include.
const (
	maxFile     = 16 << 20
	maxIncludes = 100
)

// A Property is one setting. A later file cannot change one that is final.
type Property struct {
	Name  string `xml:"name"`
	Value string `xml:"value"`
	Final bool   `xml:"final,omitempty"`
}

// Properties are settings in the order of their file.
type Properties []Property

// Get returns the value that Hadoop would use: the first that is final, or else the last. It expands no ${variable}.
func (ps Properties) Get(name string) (value string, ok bool) {
	for _, p := range ps {
		if p.Name == name {
			value, ok = p.Value, true
			if p.Final {
				break
			}
		}
	}
	return value, ok
}

// With returns the properties with others in place of any that have their names, final or not.
func (ps Properties) With(others Properties) Properties {
	kept := slices.DeleteFunc(slices.Clone(ps), func(p Property) bool {
		_, replaced := others.Get(p.Name)
		return replaced
	})
	return append(kept, others...)
}

// Encode returns the properties as a file.
func (ps Properties) Encode() []byte {
	// Strings and booleans always encode.
	body, _ := xml.MarshalIndent(struct {
		XMLName    xml.Name   `xml:"configuration"`
		Properties Properties `xml:"property"`
	}{Properties: ps}, "", "  ")
	return []byte(xml.Header + string(body) + "\n")
}

// An Element is any element of a file. A property's parts are children, or since Hadoop 3 attributes.
type Element struct {
	XMLName    xml.Name
	Attributes []xml.Attr `xml:",any,attr"`
	Children   []Element  `xml:",any"`
	Text       string     `xml:",chardata"`
}

// Attribute returns the value of an attribute.
func (e Element) Attribute(name string) (text string, ok bool) {
	for _, attribute := range e.Attributes {
		if attribute.Name.Local == name {
			text, ok = attribute.Value, true
		}
	}
	return text, ok
}

func (e Element) part(name string) (text string, ok bool) {
	text, ok = e.Attribute(name)
	for _, child := range e.Children {
		if child.XMLName.Local == name {
			text, ok = child.Text, true
		}
	}
	return text, ok
}

// Read returns the properties of a file and of those that it includes.
func Read(path string) (Properties, error) {
	var r reader
	err := r.file(path, "configuration")
	return r.properties, err
}

type reader struct {
	properties Properties
	includes   int
}

func (r *reader) file(path string, tops ...string) error {
	top, err := ReadElement(path, tops...)
	if err != nil {
		return err
	}
	return r.elements(path, top)
}

// ReadElement reads an XML file whose top element has one of some names.
func ReadElement(path string, tops ...string) (top Element, err error) {
	text, err := textfile.Read(path, maxFile)
	if err != nil {
		return top, err
	}
	decoder := xml.NewDecoder(strings.NewReader(text))
	// The text is already decoded, whatever its first line declares.
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	if err := decoder.Decode(&top); errors.Is(err, io.EOF) {
		return top, fmt.Errorf("%s has no <%s> element; add one, or remove the file", path, tops[0])
	} else if err != nil {
		return top, fmt.Errorf("%s: %w", path, err)
	}
	if !slices.Contains(tops, top.XMLName.Local) {
		return top, fmt.Errorf("%s starts with <%s>, and not with <%s>", path, top.XMLName.Local, tops[0])
	}
	return top, nil
}

func (r *reader) elements(path string, elements ...Element) (err error) {
	for _, e := range elements {
		switch e.XMLName.Local {
		case "configuration":
			err = r.elements(path, e.Children...)
		case "include":
			err = r.include(path, e)
		case "property":
			name, _ := e.part("name")
			final, _ := e.part("final")
			if value, ok := e.part("value"); ok && name != "" {
				r.properties = append(r.properties, Property{Name: strings.TrimSpace(name), Value: value, Final: final == "true"})
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) include(path string, e Element) error {
	r.includes++
	if r.includes > maxIncludes {
		return fmt.Errorf("%s: more than %d files are included; see whether one includes itself", path, maxIncludes)
	}
	href, _ := e.part("href")
	address, err := url.Parse(href)
	if err != nil || (address.Scheme != "" && address.Scheme != "file") {
		return fmt.Errorf("%s includes %q, which is not a local file; copy it beside this one", path, href)
	}
	target := address.Path
	if !filepath.IsAbs(target) {
		target = filepath.Join(filepath.Dir(path), target)
	}
	for _, child := range e.Children {
		if child.XMLName.Local == "fallback" && absent(target) {
			return r.elements(path, child.Children...)
		}
	}
	return r.file(target, "configuration", "property")
}
