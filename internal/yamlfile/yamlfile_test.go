package yamlfile

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/rung/rung/internal/resource"
)

type size struct {
	Memory resource.Bytes `yaml:"memory"`
	MaxAge time.Duration  `yaml:"max_age"`
}

type stage struct {
	Size    size              `yaml:",inline"`
	Name    string            `yaml:"name"`
	Count   int32             `yaml:"count"`
	Rerun   *bool             `yaml:"rerun"`
	Command Command           `yaml:"command"`
	Env     map[string]string `yaml:"env"`
	Files   []string          `yaml:"files"`
	Stages  []stage           `yaml:"stages"`
}

func TestValuesAreReadByTheirFieldsType(t *testing.T) {
	got := stage{Count: 3}
	source, err := Parse("job.yaml", strings.ReplaceAll(`---
Name: 1.10
count:
files: corpus
stages:
  - &first {Max-Age: 1d12h, memory: 2g, count: 010, command: a | b}
  - <<: *first
    maxAge: 5m
    rerun: No
    command: [sleep, 1.50]
    env: {Path: no, PATH: 007, EMPTY: }
---
`, "\n", "\r\n"), &got)
	want := stage{Name: "1.10", Count: 3, Files: []string{"corpus"}, Stages: []stage{
		{Size: size{2 * resource.GiB, 36 * time.Hour}, Count: 10, Command: Command{"/bin/sh", "-c", "a | b"}},
		{
			Size: size{2 * resource.GiB, 5 * time.Minute}, Count: 10, Command: Command{"sleep", "1.50"}, Rerun: new(false),
			Env: map[string]string{"Path": "no", "PATH": "007", "EMPTY": ""},
		},
	}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for path, line := range map[string]int{"name": 2, "stages.1.max_age": 8, "stages.1.name": 7, "rerun": 0} {
		if got := source.Line(path); got != line {
			t.Errorf("%s is on line %d, want %d", path, got, line)
		}
	}
	err = source.Locate(Under("stages.1", Under("rerun", errors.New("no good"))))
	if err.Error() != "job.yaml:9: stages.1.rerun: no good" {
		t.Errorf("got %v", err)
	}
}

func TestFaultsNameTheLineAndTheWayOut(t *testing.T) {
	for text, want := range map[string]string{
		"name: a\nmemroy: 1g":            `f:2: unknown key "memroy"; did you mean "memory"?`,
		"walltime: 1":                    `f:1: unknown key "walltime"; the keys here are memory, max_age, name`,
		"name: a\nName: b":               `f:2: "Name" was already given on line 1`,
		"env:\n  A: b\n  A: c":           `f:3: env: "A" was already given on line 2`,
		"stages:\n- count: 1.5":          `f:2: stages.0.count: expected a whole number but found "1.5"`,
		"count: 3000000000":              `f:1: count: the number "3000000000" is out of range`,
		"\nmemory: 512":                  `f:2: memory: the size 512 is ambiguous without a unit`,
		"max_age: 30":                    `f:1: max_age: the time 30 is ambiguous without a unit`,
		"max_age: 1d5":                   `f:1: max_age: cannot read "1d5" as a time`,
		"max_age: -1s":                   `f:1: max_age: cannot read "-1s" as a time`,
		"rerun: maybe":                   `f:1: rerun: expected true or false`,
		"name: [a]":                      `f:1: name: expected a single value but found a list`,
		"stages:\n  name: a":             `f:2: stages: expected a list but found keys`,
		"files:\n- a\n-\n":               `f:3: files.1: the item is empty`,
		"name:\u00a0a\ncount: 1":         `f:1: the line has a no-break space`,
		"stages:\n- name:\u00a0a":        `f:2: stages.0: the line has a no-break space`,
		"env: {A:\u00a0b}":               `f:1: env: the line has a no-break space`,
		"```yaml\nname: a":               `f:1: the line is a Markdown fence`,
		"just text":                      `f:1: expected "key: value" lines but found "just text"`,
		"command:\n- echo a: b":          `f:2: command: expected a string or a list of words`,
		"command: ! grep x y":            `f:1: command: YAML drops a leading "!"`,
		"name: a\n---\nname: b":          `f:2: a second document starts here`,
		"env:\n\tA: b":                   `f:2: the line is indented with a tab`,
		"name: a\ncommand: echo a: b":    `f:2: a ":" is out of place`,
		"name: \"a\ncount: 1\n":          `that starts on line 1`,
		"stages: &s [{stages: *s}]":      `passes the limit`,
		"env: &e {<<: *e}":               `passes the limit`,
		strings.Repeat("[", 1_000_000):   `f:1: the file is nested more than 32 levels deep`,
		"stages:\n- &s0 {}\n" + laughs(): `passes the limit`,
	} {
		if _, err := Parse("f", text, &stage{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

// laughs is a few lines whose aliases stand for a thousand million stages.
func laughs() string {
	var text strings.Builder
	for level := range 9 {
		fmt.Fprintf(&text, "- &s%d {stages: [%s]}\n", level+1, strings.Repeat(fmt.Sprintf("*s%d,", level), 10))
	}
	return text.String()
}

func TestAnEmptyFileKeepsTheDefaults(t *testing.T) {
	for _, text := range []string{"", "# nothing\n", "---\n"} {
		got := stage{Count: 3}
		if _, err := Parse("f", text, &got); err != nil || got.Count != 3 {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
}

func TestSharedDefaultsAreNotWrittenThrough(t *testing.T) {
	defaults := stage{Rerun: new(true), Env: map[string]string{"A": "1"}, Files: []string{"x"}}
	got := defaults
	if _, err := Parse("f", "rerun: false\nenv: {A: 2}\nfiles: [y]", &got); err != nil {
		t.Fatal(err)
	}
	if !*defaults.Rerun || defaults.Env["A"] != "1" || defaults.Files[0] != "x" {
		t.Errorf("the defaults became %+v", defaults)
	}
}
