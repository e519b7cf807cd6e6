package yamlfile

import (
	"fmt"
	"strings"
	"testing"
)

type slipFile struct {
	Hosts []string          `yaml:"hosts"`
	Env   map[string]string `yaml:"env"`
}

func TestGoodYAMLThatMeansSomethingElseIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"hosts: a, b":                     `f:1: hosts: "a, b" is one item; put [ and ]`,
		"env: {disk:ssd}":                 `f:1: env: "disk:ssd" has no value`,
		"env: {gpu=a100 }":                `f:1: env: "gpu=a100" has no value`,
		"\nenv: {NO_PROXY: a,b}":          `f:2: env: "b" has no value`,
		"env: {A , B : }":                 `f:1: env: "A" has no value`,
		"env: {A: “b”}":                   `f:1: env.A: "“b”" is in curly quotes`,
		"hosts: [‘a’]":                    `f:1: hosts.0: "‘a’" is in curly quotes`,
		"env:\r  A: b\r  B: ! grep x y\r": `f:3: env.B: YAML drops`,
	} {
		if _, err := Parse("f", text, new(slipFile)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func TestWhatOnlyLooksLikeASlipIsRead(t *testing.T) {
	for text, want := range map[string]string{
		`hosts: "a, b"`:                      `["a, b"] map[]`,
		"hosts: n[1,2]":                      `["n[1,2]"] map[]`,
		`env: {A: "a,b", B: "“c”"}`:          `[] map["A":"a,b" "B":"“c”"]`,
		"env: {é: , B: }":                    `[] map["B":"" "é":""]`,
		"# c\r\nenv: {\r\n  A:\r\n }\r\n":    `[] map["A":""]`,
		"env: {A : , B\t: , C  :}":           `[] map["A":"" "B":"" "C":""]`,
		"# c\renv: {A: }\r":                  `[] map["A":""]`,
		"env:\n  A:\n  B: say “so”, then go": `[] map["A":"" "B":"say “so”, then go"]`,
	} {
		var file slipFile
		_, err := Parse("f", text, &file)
		if got := fmt.Sprintf("%q %q", file.Hosts, file.Env); err != nil || got != want {
			t.Errorf("%q: got %s and %v, want %s", text, got, err, want)
		}
	}
}
