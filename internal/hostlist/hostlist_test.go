package hostlist

import (
	"strings"
	"testing"
)

func TestExpand(t *testing.T) {
	for list, want := range map[string]string{
		"n1":               "n1",
		"n[08-10,3],gpu1":  "n08 n09 n10 n3 gpu1",
		"n[9-10].example":  "n9.example n10.example",
		"r[1-2]n[1-2], x":  "r1n1 r1n2 r2n1 r2n2 x",
		"":                 "",
		"n1,,n2":           "",
		"n[1-":             "",
		"n1]":              "",
		"n[]":              "",
		"n[3-1]":           "",
		"n[a-c]":           "",
		"n[0-4000000000]":  "",
		"n[0-999]m[0-999]": "",
	} {
		names, err := Expand(list)
		if got := strings.Join(names, " "); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gives %.100q and %v, want %q", list, got, err, want)
		}
	}
}
