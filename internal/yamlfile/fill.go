package yamlfile

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v4"

	"github.com/rung/rung/internal/resource"
)

// filler copies parsed YAML into Go values, and counts what it has copied so that aliases cannot multiply it.
type filler struct {
	source *Source
	marks  map[position]rune
	values int
	text   resource.Bytes
	depth  int
}

func (f *filler) fault(node *yaml.Node, path string, err error) error {
	if path != "" {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return f.source.at(node.Line, err)
}

// enter follows an alias and charges the node to the limits. The caller lowers depth when it is done.
func (f *filler) enter(node *yaml.Node) (*yaml.Node, error) {
	line := node.Line
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	f.depth++
	f.values += 1 + len(node.Content)
	f.text += resource.Bytes(len(node.Value))
	for _, child := range node.Content {
		if child.Kind == yaml.AliasNode {
			f.text += resource.Bytes(len(child.Alias.Value))
		}
		f.text += resource.Bytes(len(child.Value))
	}
	if f.depth > maxDepth || f.values > maxValues || f.text > maxText {
		return nil, f.source.at(line, fmt.Errorf("with any aliases written out, the file passes the limit of %d levels, %d values or %s",
			maxDepth, maxValues, maxText))
	}
	return node, nil
}

func (f *filler) fill(node *yaml.Node, into reflect.Value, path string) error {
	node, err := f.enter(node)
	defer func() { f.depth-- }()
	if err != nil || isNull(node) {
		return err
	}
	if err := f.valueSlip(node); err != nil {
		return f.fault(node, path, err)
	}
	f.source.quoted[path] = isQuoted(node)
	for into.Kind() == reflect.Pointer {
		fresh := reflect.New(into.Type().Elem()) // A default may be shared, so it is copied and never written through.
		if !into.IsNil() {
			fresh.Elem().Set(into.Elem())
		}
		into.Set(fresh)
		into = fresh.Elem()
	}
	if custom, ok := reflect.TypeAssert[yaml.Unmarshaler](into.Addr()); ok {
		if err := custom.UnmarshalYAML(node); err != nil {
			return f.fault(node, path, err)
		}
		return nil
	}
	if counts, ok := reflect.TypeAssert[*resource.Counts](into.Addr()); ok {
		return f.fillCounts(node, counts, path)
	}
	_, isText := reflect.TypeAssert[encoding.TextUnmarshaler](into.Addr())
	switch kind := into.Kind(); {
	case !isText && kind == reflect.Slice:
		return f.fillList(node, into, path)
	case !isText && (kind == reflect.Struct || kind == reflect.Map):
		return f.fillKeys(node, into, path)
	case node.Kind != yaml.ScalarNode:
		return f.fault(node, path, fmt.Errorf("expected a single value but found %s; put text that starts with [ or {, "+
			`or contains ": ", in quotes`, describe(node)))
	}
	if err := setScalar(into, node.Value); err != nil {
		return f.fault(node, path, err)
	}
	return nil
}

func (f *filler) fillCounts(node *yaml.Node, into *resource.Counts, path string) error {
	amounts := into.Map()
	if err := f.fillKeys(node, reflect.ValueOf(&amounts).Elem(), path); err != nil {
		return err
	}
	if err := resource.CheckCounts(amounts); err != nil {
		return f.fault(node, path, err)
	}
	*into = resource.NewCounts(amounts)
	return nil
}

func (f *filler) fillList(node *yaml.Node, into reflect.Value, path string) error {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		if node.Kind == yaml.MappingNode {
			return f.fault(node, path, errors.New(`expected a list but found keys; start each item with "- "`))
		}
		if err := listSlip(node); err != nil {
			return f.fault(node, path, err)
		}
		items = []*yaml.Node{node}
	}
	into.Set(reflect.MakeSlice(into.Type(), len(items), len(items)))
	for i, item := range items {
		itemPath := join(path, strconv.Itoa(i))
		f.source.lines[itemPath] = item.Line
		if isNull(item) {
			return f.fault(item, itemPath, errors.New("the item is empty; remove it, or put it in quotes"))
		}
		if err := f.fill(item, into.Index(i), itemPath); err != nil {
			return err
		}
	}
	return nil
}

func (f *filler) fillKeys(node *yaml.Node, into reflect.Value, path string) error {
	spell := func(key string) string { return key }
	if into.Kind() == reflect.Struct {
		spell = normalize
	}
	pairs, err := f.pairs(node, path, spell)
	if err != nil {
		return err
	}
	if into.Kind() == reflect.Map {
		return f.fillMap(pairs, into, path)
	}
	fields := fieldsOf(into)
	for _, pair := range pairs {
		if isRetired(into, pair.key.Value) {
			notice := fmt.Errorf("%s no longer means anything and is ignored; remove it", quote(pair.key.Value))
			f.source.Notices = append(f.source.Notices, f.fault(pair.key, path, notice).Error())
			continue
		}
		field, err := lookUp(fields, pair.key.Value)
		if err != nil {
			return f.fault(pair.key, path, err)
		}
		f.source.lines[join(path, field.key)] = pair.key.Line
		if err := f.fill(pair.value, field.value, join(path, field.key)); err != nil {
			return err
		}
	}
	return nil
}

// isRetired reports whether a struct lists the key among those that an earlier release had.
func isRetired(into reflect.Value, key string) bool {
	settings, ok := reflect.TypeAssert[interface{ RetiredKeys() []string }](into)
	return ok && slices.ContainsFunc(settings.RetiredKeys(), func(retired string) bool { return normalize(retired) == normalize(key) })
}

func (f *filler) fillMap(pairs []pair, into reflect.Value, path string) error {
	filled := reflect.MakeMap(into.Type())
	for key, value := range into.Seq2() {
		filled.SetMapIndex(key, value)
	}
	into.Set(filled)
	for _, pair := range pairs {
		key, value := reflect.New(into.Type().Key()).Elem(), reflect.New(into.Type().Elem()).Elem()
		if err := setScalar(key, pair.key.Value); err != nil {
			return f.fault(pair.key, path, err)
		}
		f.source.lines[join(path, pair.key.Value)] = pair.key.Line
		if err := f.fill(pair.value, value, join(path, pair.key.Value)); err != nil {
			return err
		}
		filled.SetMapIndex(key, value)
	}
	return nil
}

type pair struct{ key, value *yaml.Node }

// pairs returns a mapping's own keys, and then those that "<<" merges in and it does not have.
func (f *filler) pairs(node *yaml.Node, path string, spell func(string) string) ([]pair, error) {
	if noBreakSpace.MatchString(node.Value) {
		return nil, f.fault(node, path, errNoBreakSpace)
	}
	if node.Kind != yaml.MappingNode {
		return nil, f.fault(node, path, fmt.Errorf(`expected "key: value" lines but found %s`, describe(node)))
	}
	var pairs []pair
	var merges []*yaml.Node
	seen := map[string]int{}
	for i := 0; i+1 < len(node.Content); i += 2 {
		key, value := node.Content[i], node.Content[i+1]
		switch first := seen[spell(key.Value)]; {
		case key.Kind != yaml.ScalarNode:
			return nil, f.fault(key, path, errors.New("a key must be a plain word; put a value that starts with { in quotes"))
		case noBreakSpace.MatchString(key.Value):
			return nil, f.fault(key, path, errNoBreakSpace)
		case f.lacksColon(node, key, value):
			return nil, f.fault(key, path, fmt.Errorf(`%s has no value; write "key: value" with a space after the colon, `+
				"and put a value that contains a comma in quotes", quote(key.Value)))
		case first > 0:
			return nil, f.fault(key, path, fmt.Errorf("%s was already given on line %d; remove one of them", quote(key.Value), first))
		case key.ShortTag() != "!!merge":
			pairs = append(pairs, pair{key, value})
		case value.Kind == yaml.SequenceNode:
			merges = value.Content
		default:
			merges = []*yaml.Node{value}
		}
		seen[spell(key.Value)] = key.Line
	}
	for _, merge := range merges {
		merged, err := f.merged(merge, path, spell)
		if err != nil {
			return nil, err
		}
		for _, pair := range merged {
			if key := spell(pair.key.Value); seen[key] == 0 {
				seen[key], pairs = pair.key.Line, append(pairs, pair)
			}
		}
	}
	return pairs, nil
}

func (f *filler) merged(node *yaml.Node, path string, spell func(string) string) ([]pair, error) {
	node, err := f.enter(node)
	defer func() { f.depth-- }()
	if err != nil {
		return nil, err
	}
	return f.pairs(node, path, spell)
}

func describe(node *yaml.Node) string {
	switch node.Kind {
	case yaml.MappingNode:
		return "keys"
	case yaml.SequenceNode:
		return "a list"
	default:
		return quote(node.Value)
	}
}

// quote shows a user's text in an error, cut short.
func quote(text string) string { return fmt.Sprintf("%.60q", text) }
