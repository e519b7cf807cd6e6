package userlist

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/rung/rung/internal/yamlfile"
)

// A Mention is a group's name in a configuration, and the path of its key.
type Mention struct{ Group, Path string }

// Mentions finds the groups in a configuration. It looks at the fields that have the tag people:"users", each of which
// is an entry, a list of them, or a map whose keys are entries.
func Mentions[T any](config T) []Mention { return mentionsIn(reflect.ValueOf(config), nil, false) }

func mentionsIn(value reflect.Value, path []string, listsUsers bool) (found []Mention) {
	under := func(key string) []string { return append(slices.Clip(path), key) }
	switch value.Kind() {
	case reflect.String:
		if group, ok := Group(value.String()); ok && listsUsers {
			found = append(found, Mention{group, strings.Join(path, ".")})
		}
	case reflect.Pointer:
		found = mentionsIn(value.Elem(), path, listsUsers)
	case reflect.Slice:
		for i := range value.Len() {
			found = append(found, mentionsIn(value.Index(i), under(strconv.Itoa(i)), listsUsers)...)
		}
	case reflect.Map:
		keys := value.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
		for _, key := range keys {
			at := under(key.String())
			found = slices.Concat(found, mentionsIn(key, at, listsUsers), mentionsIn(value.MapIndex(key), at, false))
		}
	case reflect.Struct:
		for field, part := range value.Fields() {
			at := path
			if key, _, _ := strings.Cut(field.Tag.Get("yaml"), ","); key == "-" || !field.IsExported() {
				continue
			} else if key != "" {
				at = under(key)
			}
			found = append(found, mentionsIn(part, at, field.Tag.Get("people") == "users")...)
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
