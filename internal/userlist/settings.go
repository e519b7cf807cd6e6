package userlist

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/rung/rung/internal/yamlfile"
)

// A Mention is a group's name in a configuration, and the path of its key.
type Mention struct{ Group, Path string }

// Mentions finds the groups in a configuration. It looks at the fields that have the tag people:"users", each of which
// is an entry, a list of them, or a map whose keys are entries.
func Mentions[T any](config T) (found []Mention) {
	for _, e := range entriesIn(reflect.ValueOf(config), nil, false) {
		if group, ok := Group(e.text); ok {
			found = append(found, Mention{group, e.path})
		}
	}
	return found
}

// CheckSpelling refuses the first entry that seems to be several names run together, since it would match nobody.
// It looks where Mentions does. A user's name may hold a space only if the file has it in quotes.
func CheckSpelling[T any](config T, source *yamlfile.Source) error {
	for _, e := range entriesIn(reflect.ValueOf(config), nil, false) {
		_, isGroup := Group(e.text)
		spaced := strings.ContainsFunc(e.text, unicode.IsSpace) && !isGroup && !source.Quoted(e.path)
		if spaced || e.text == "" || strings.ContainsAny(e.text, ",;\u00a0") || e.text[0] == '%' {
			return &yamlfile.Invalid{Path: e.path, Reason: fmt.Sprintf(
				`%.70q is not one user or group; write a list such as [ann, bob, "@staff"], with quotes around a name that has a space`, e.text)}
		}
	}
	return nil
}

type entry struct{ text, path string }

func entriesIn(value reflect.Value, path []string, listsUsers bool) (found []entry) {
	under := func(key string) []string { return append(slices.Clip(path), key) }
	switch value.Kind() {
	case reflect.String:
		if listsUsers {
			found = append(found, entry{value.String(), strings.Join(path, ".")})
		}
	case reflect.Pointer:
		found = entriesIn(value.Elem(), path, listsUsers)
	case reflect.Slice:
		for i := range value.Len() {
			found = append(found, entriesIn(value.Index(i), under(strconv.Itoa(i)), listsUsers)...)
		}
	case reflect.Map:
		keys := value.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
		for _, key := range keys {
			at := under(key.String())
			found = slices.Concat(found, entriesIn(key, at, listsUsers), entriesIn(value.MapIndex(key), at, false))
		}
	case reflect.Struct:
		for field, part := range value.Fields() {
			at := path
			if key, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); key == "-" || !field.IsExported() {
				continue
			} else if key != "" {
				at = under(key)
			}
			found = append(found, entriesIn(part, at, field.Tag.Get("people") == "users")...)
		}
	}
	return found
}

// Check refuses the first mention of a group that does not exist. unknown picks such groups out of a list.
func Check(mentions []Mention, unknown func(groups []string) ([]string, error)) error {
	if len(mentions) == 0 {
		return nil
	}
	var groups []string
	for _, mention := range mentions {
		groups = append(groups, mention.Group)
	}
	slices.Sort(groups)
	missing, err := unknown(slices.Compact(groups))
	if err != nil {
		return err
	}
	for _, mention := range mentions {
		if slices.Contains(missing, mention.Group) {
			return &yamlfile.Invalid{Path: mention.Path, Reason: fmt.Sprintf(
				"the RM's host has no group %.70q; spell it as `getent group` does there", mention.Group)}
		}
	}
	return nil
}
