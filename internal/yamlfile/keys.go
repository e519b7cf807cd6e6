package yamlfile

import (
	"cmp"
	"fmt"
	"reflect"
	"strings"

	"github.com/agnivade/levenshtein"
)

type field struct {
	key   string
	value reflect.Value
}

// fieldsOf lists the keys that a struct takes, with those of its ",inline" parts.
func fieldsOf(value reflect.Value) []field {
	var fields []field
	for about, part := range value.Fields() {
		key, options, _ := strings.Cut(about.Tag.Get("yaml"), ",")
		switch {
		case strings.Contains(options, "inline"):
			fields = append(fields, fieldsOf(part)...)
		case key != "-" && about.IsExported():
			fields = append(fields, field{cmp.Or(key, strings.ToLower(about.Name)), part})
		}
	}
	return fields
}

var separators = strings.NewReplacer("-", "", "_", "", " ", "")

// normalize makes max_age, max-age and maxAge one key.
func normalize(key string) string { return separators.Replace(strings.ToLower(key)) }

func lookUp(fields []field, written string) (field, error) {
	const longestKey = 64
	key := normalize(written)
	for _, field := range fields {
		if normalize(field.key) == key {
			return field, nil
		}
	}
	keys := make([]string, len(fields))
	nearest, least := "", 2+min(len(key)/5, 2)
	for i, field := range fields {
		keys[i] = field.key
		if distance := levenshtein.ComputeDistance(key[:min(len(key), longestKey)], normalize(field.key)); distance < least {
			nearest, least = field.key, distance
		}
	}
	if nearest != "" {
		return field{}, fmt.Errorf("unknown key %s; did you mean %q?", quote(written), nearest)
	}
	return field{}, fmt.Errorf("unknown key %s; the keys here are %s", quote(written), strings.Join(keys, ", "))
}
